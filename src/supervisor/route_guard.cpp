#include "supervisor/route_guard.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "bgp/diversion_routes.hpp"
#include "seawall/base/error.hpp"
#include "supervisor/reporting.hpp"

namespace seawall::supervisor {
namespace {

constexpr Duration kGuardTick = std::chrono::milliseconds{10};

void try_to_withdraw(const config::Config& config, const FallbackRule& rule, std::string_view cause) {
  constexpr int attempts = 3;
  for (int attempt = 1;; ++attempt) {
    try {
      if (const std::size_t routes = withdraw_diversions(config, rule))
        report("warning", fmt::format("event=diversions_withdrawn routes={} cause={:?}", routes, cause));
      return;
    } catch (const Error& error) {
      if (attempt == attempts)
        return report("error", fmt::format("event=withdrawal_failed cause={:?}", error.what()));
    }
    std::this_thread::sleep_for(5 * kGuardTick);
  }
}

void guard_routes(const config::Config& config, const SupervisorSharedState& shared_state,
                  const SharedFallbackRule& rule, pid_t supervisor) {
  setsid();
  prctl(PR_SET_NAME, "seawall-routes");
  std::uint64_t heartbeats = 0;
  Duration silence{};
  for (bool has_withdrawn = false; shared_state.phase <= Phase::running;) {
    const Instant began = Clock::now();
    std::this_thread::sleep_for(kGuardTick);
    // A long pause of the whole machine counts as a short one, so that it is not taken for a hang.
    silence += std::min<Duration>(Clock::now() - began, 10 * kGuardTick);
    if (const std::uint64_t latest = shared_state.heartbeats; std::exchange(heartbeats, latest) != latest) {
      silence = {};
      has_withdrawn = false;
    }
    if (silence < config.failure.hang_after / 2) continue;
    if (getppid() != supervisor) break;
    if (heartbeats != 0 && !std::exchange(has_withdrawn, true))
      try_to_withdraw(config, rule.load(), "the data plane makes no progress");
  }
  try_to_withdraw(config, rule.load(), "the data plane has ended");
}

}  // namespace

std::size_t withdraw_diversions(const config::Config& config, const FallbackRule& rule) {
  if (!RouteGuard::is_needed(config) || rule.wire == Wire::unknown) return 0;
  return bgp::DiversionRoutes{*config.bgp, *config.ports->routing}.withdraw_unless(
      [&](const Prefix& prefix) { return rule.keeps_route_to(prefix); });
}

// _Exit(), since the supervisor's objects are not this process's to destroy.
RouteGuard::RouteGuard(const config::Config& config, const SupervisorSharedState& shared_state,
                       const SharedFallbackRule& rule)
    : process_([&, supervisor = getpid()]() -> int {
        guard_routes(config, shared_state, rule, supervisor);
        std::_Exit(0);
      }) {}

}  // namespace seawall::supervisor
