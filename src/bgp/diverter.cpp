#include "bgp/diverter.hpp"

#include <fmt/core.h>

#include "api/rpc.hpp"
#include "base/log.hpp"

namespace seawall::bgp {

void Diverter::follow(const Diversions::Plan& plan, Instant now) {
  // So that a withdrawal never waits long behind announcements.
  constexpr std::size_t most_at_once = 100;
  try {
    if (status_.reachable) withdraw_unwanted(plan);
    if (is_due(next_poll_, std::chrono::seconds{1}, now)) {
      poll(now);
      withdraw_unwanted(plan);
    }
    if (!status_.reachable || is_dry_run_) return;
    for (std::size_t sent = 0; const Prefix& prefix : plan.announce) {
      if (announced_.contains(prefix) || refused_until_.contains(prefix)) continue;
      announce(prefix, now);
      if (++sent == most_at_once) break;
    }
  } catch (const Error& error) {
    const bool is_first_failure = status_.reachable || status_.failure.empty();
    status_ = {.failure = fmt::format("GoBGP cannot be reached, so no diversion begins or ends for now: {}",
                                      error.what())};
    announced_.clear();
    if (is_first_failure) log_warning(status_.failure);
  }
}

// GoBGP may have restarted, and the route guard may have withdrawn routes during a pause of this process.
void Diverter::poll(Instant now) {
  status_.held = routes_.held();
  status_.reachable = true;
  std::erase_if(announced_, [&](const Prefix& prefix) { return !status_.held.contains(prefix); });
  std::erase_if(refused_until_, [&](const auto& refusal) { return refusal.second <= now; });
  if (refused_until_.empty()) status_.failure.clear();
}

void Diverter::withdraw_unwanted(const Diversions::Plan& plan) {
  for (auto held = status_.held.begin(); held != status_.held.end();) {
    const Prefix prefix = *held++;
    if (!is_dry_run_ && (plan.announce.contains(prefix) || plan.keep.contains(prefix))) continue;
    try {
      routes_.withdraw(prefix);
    } catch (const api::rpc::Failure& failure) {
      // The route guard may have been quicker. If not, the next poll finds the route again.
      if (!failure.answered()) throw;
    }
    status_.held.erase(prefix);
    announced_.erase(prefix);
    log_info("event=diversion_withdrawn prefix=" + prefix.to_string());
  }
}

// One route that GoBGP refuses must not hold up the others.
void Diverter::announce(const Prefix& prefix, Instant now) {
  try {
    routes_.announce(prefix);
  } catch (const api::rpc::Failure& failure) {
    if (!failure.answered()) throw;
    refused_until_[prefix] = now + std::chrono::seconds{30};
    status_.failure = fmt::format("GoBGP refused the route to {}: {}", prefix.to_string(), failure.what());
    return log_warning(status_.failure);
  }
  status_.held.insert(prefix);
  announced_.insert(prefix);
  log_info("event=diversion_announced prefix=" + prefix.to_string());
}

}  // namespace seawall::bgp
