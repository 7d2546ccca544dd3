#include "bgp/announcer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "api/rpc.hpp"
#include "base/bytes.hpp"
#include "base/log.hpp"

namespace seawall::bgp {
namespace {

constexpr Duration kBetweenPolls = std::chrono::seconds{1};
constexpr Duration kRetryAfterRefusal = std::chrono::seconds{30};

std::string log_fields(const Route& route) {
  std::string fields = "source=" + route.source.to_string();
  if (route.destination) fields += " destination=" + route.destination->to_string();
  if (!route.conditions.empty())
    fields += fmt::format(" conditions={:02x}", fmt::join(as_bytes(route.conditions), ""));
  return fields;
}

}  // namespace

void Announcer::poll(Instant now) {
  if (!is_due(next_poll_, kBetweenPolls, now)) return;
  try {
    const Instant began = Clock::now();
    status_.peers = gobgp_.peers();
    held_ = gobgp_.routes();
    // A GoBGP with a full table takes long to list.
    next_poll_ =
        now + std::clamp<Duration>(10 * (Clock::now() - began), kBetweenPolls, std::chrono::minutes{1});
  } catch (const Error& error) {
    return set_unreachable(error);
  }
  std::erase_if(status_.announced, [&](const Route& route) { return !held_.contains(route); });
  std::erase_if(refused_until_, [&](const auto& refusal) { return refusal.second <= now; });
  if (!status_.reachable) log_info(fmt::format("event=gobgp_connected routes={}", held_.size()));
  if (!status_.reachable || refused_until_.empty()) status_.failure.clear();
  status_.reachable = true;
}

void Announcer::update(const std::vector<Route>& wanted, Instant now) {
  if (!status_.reachable) return;
  if (const std::uint32_t window = updates_.window_at(second_of(now)); window != window_) {
    window_ = window;
    sent_in_window_ = 0;
  }
  try {
    std::set<Route> unwanted = held_;
    for (const Route& route : wanted) unwanted.erase(route);
    for (const Route& route : unwanted) {
      gobgp_.withdraw(route);
      ++sent_in_window_;
      log_info("event=route_withdrawn " + log_fields(route));
      status_.announced.erase(route);
      held_.erase(route);
    }
    for (const Route& route : wanted) {
      if (sent_in_window_ >= updates_.count) return;
      if (!status_.announced.contains(route) && !refused_until_.contains(route)) announce(route, now);
    }
  } catch (const Error& error) {
    set_unreachable(error);
  }
}

// One route that GoBGP refuses must not hold up the others.
void Announcer::announce(const Route& route, Instant now) {
  ++sent_in_window_;
  try {
    gobgp_.announce(route);
  } catch (const api::rpc::Failure& failure) {
    if (!failure.answered()) throw;
    refused_until_[route] = now + kRetryAfterRefusal;
    status_.failure = fmt::format("GoBGP refused the route {}: {}", log_fields(route), failure.what());
    return log_warning(status_.failure);
  }
  log_info("event=route_announced " + log_fields(route));
  held_.insert(route);
  status_.announced.insert(route);
}

void Announcer::set_unreachable(const Error& error) {
  const bool is_first_failure = status_.reachable || status_.failure.empty();
  status_.reachable = false;
  status_.announced.clear();
  status_.failure =
      fmt::format("GoBGP cannot be reached, so no route is announced or withdrawn for now: {}", error.what());
  if (is_first_failure) log_warning(status_.failure);
}

}  // namespace seawall::bgp
