#include "seawall/engine/last_rung.hpp"

namespace seawall::engine {
namespace {

void count_drop(Persistence& persistence, std::uint32_t window) {
  if (persistence.window != window) {
    persistence.dropped_before = persistence.window + 1 == window ? persistence.dropped : 0;
    persistence.dropped = 0;
    persistence.window = window;
  }
  if (persistence.dropped < Persistence::kMostCounted) ++persistence.dropped;
}

}  // namespace

void LastRung::watch(const Arrival& arrival, Reason reason) {
  if (reason != Reason::client_banned && reason != Reason::subnet_banned) return;
  const Turn& turn = state_.turn;
  const policy::Escalation& escalation = turn.policy->escalation;
  const auto [ban, persistence] =
      state_.ladder.ban_of(arrival.who, reason == Reason::client_banned ? Scope::client : Scope::subnet);
  if (persistence.reported) return;

  count_drop(persistence, escalation.still_flooding.window_at(turn.second));
  const wire::Packet& packet = arrival.packet;
  if (packet.kind != wire::Kind::tcp || turn.now < ban.since + escalation.null_route_after) return;
  if (persistence.lately() < escalation.still_flooding.count) return;
  if (packet.is_syn()) return sample(arrival, reason, persistence);

  constexpr std::uint32_t seconds_to_answer = 3;
  const bool awaited = turn.second <= persistence.sampled_at + seconds_to_answer;
  if (awaited && packet.has(wire::kAck) && !packet.has(wire::kRst) && syns_.check_cookie(arrival)) {
    report(arrival, ban, persistence);
  }
}

void LastRung::sample(const Arrival& arrival, Reason reason, Persistence& persistence) {
  if (persistence.sampled_at != state_.turn.second) persistence.samples = 0;
  persistence.sampled_at = state_.turn.second;
  if (persistence.samples == kSamplesPerSecond) return;
  ++persistence.samples;
  syns_.send_cookie(arrival, reason);
}

// Without room for the event, the next sample brings it.
void LastRung::report(const Arrival& arrival, const Standing& ban, Persistence& persistence) {
  state_.replier.reset_client(arrival);
  if (state_.turn.out->events.full()) return;
  Standing event = ban;
  event.rung = Rung::null_routed;
  event.service = arrival.service->id;
  event.dropped = persistence.lately();
  event.since = state_.turn.now;
  state_.turn.out->events.push_back(event);
  persistence.reported = true;
}

}  // namespace seawall::engine
