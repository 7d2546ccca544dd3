#include "seawall/engine/rule_limiter.hpp"

namespace seawall::engine {

std::optional<Refusal> RuleLimiter::charge(const Arrival& requester, table::Connection& connection,
                                           const wire::RequestHead& head, const policy::RuleMatch& match,
                                           bool challengeable) {
  const Turn& turn = state_.turn;
  const bool can_hold = turn.out->holds.size() < turn.out->hold_room;
  const policy::Ruling ruling = turn.policy->rule_book->apply(
      match, {head, requester.who.client, turn.now, state_.worker, challengeable, can_hold});
  if (ruling.refuses()) return refusal_of(ruling);
  if (ruling.hold > Duration::zero() && turn.policy->enforce)
    hold(requester.index, connection, turn.now + ruling.hold);
  return std::nullopt;
}

// A segment with several requests waits for the last of them.
void RuleLimiter::hold(std::uint8_t index, table::Connection& connection, Instant until) {
  Instant& held_until = state_.connections.detail_of(connection).held_until;
  held_until = connection.held ? std::max(held_until, until) : until;
  connection.held = true;

  auto& holds = state_.turn.out->holds;
  const bool is_listed = !holds.empty() && holds[holds.size() - 1].index == index;
  (is_listed ? holds[holds.size() - 1] : holds.extend()) = {held_until, index};
}

Refusal refusal_of(const policy::Ruling& ruling) {
  Refusal refusal = ruling.rule->action == policy::RuleAction::challenge
                        ? Refusal::answering(Reason::challenged, Referral::Answer::challenge)
                        : Refusal::too_many(Reason::rule_limit, ruling.reset_seconds());
  refusal.referral.rule = ruling.rule->id;
  return refusal;
}

bool overtakes_hold(WorkerState& state, const wire::Packet& packet, table::Connection& connection) {
  connection.held = connection.state == table::Connection::State::open &&
                    state.turn.now < state.connections.detail_of(connection).held_until;
  return connection.held && packet.payload_size > 0 && packet.seq().before(connection.next);
}

}  // namespace seawall::engine
