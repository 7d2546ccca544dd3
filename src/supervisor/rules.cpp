#include "seawall/supervisor/rules.hpp"

#include <algorithm>

namespace seawall::supervisor {
namespace {

constexpr Duration kFirstPause = std::chrono::milliseconds{100};
constexpr Duration kLongestPause = std::chrono::minutes{1};
constexpr Duration kSteadyUptime = std::chrono::seconds{30};
constexpr unsigned kCrashLoop = 5;

constexpr Duration kLinkFlicker = std::chrono::milliseconds{200};
constexpr Duration kLinkNegotiation = std::chrono::seconds{10};

}  // namespace

Wire fallback_for(const policy::Config& config, const policy::Snapshot& policy, bool maintenance) {
  if (maintenance) return Wire::bypass;
  if (config.failure.action != policy::OnFailure::follow_mode) {
    return config.failure.action == policy::OnFailure::bypass ? Wire::bypass : Wire::shut;
  }
  // The services share the wire, and a bypass would expose one that is fail-closed.
  const bool closed = std::ranges::any_of(config.services, [&](const policy::Service& service) {
    return policy.mode_of(service) == policy::Mode::fail_closed;
  });
  return policy.enforce && (closed || policy.mode == policy::Mode::fail_closed) ? Wire::shut : Wire::bypass;
}

Duration Backoff::after_failure(Duration uptime) {
  if (uptime >= kSteadyUptime) failures_ = 0;
  return std::min(kFirstPause * (1 << std::min(failures_++, 16U)), kLongestPause);
}

bool Backoff::is_crash_loop() const {
  return failures_ >= kCrashLoop;
}

LinkMirror::LinkMirror(Instant now) : lost_at_{now + kLinkNegotiation, now + kLinkNegotiation} {}

std::optional<std::size_t> LinkMirror::update(std::array<bool, 2> up, Instant now) {
  for (const std::size_t port : {0, 1}) {
    if (up[port]) lost_at_[port] = now + kLinkFlicker;
  }
  if (held_ && up[1 - *held_]) {
    lost_at_[*held_] = now + kLinkNegotiation;
    held_.reset();
  }
  for (const std::size_t port : {0, 1}) {
    if (!held_ && up[port] && now >= lost_at_[1 - port]) held_ = port;
  }
  return held_;
}

}  // namespace seawall::supervisor
