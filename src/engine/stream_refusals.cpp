// How a connection is refused: the origin is reset, and the client is referred to a slow path or reset too.

#include "seawall/engine/streams.hpp"

namespace seawall::engine {

Reason Streams::refuse(Arrival& arrival, table::Connection& connection, const Refusal& refusal,
                       wire::Seq origin_expects, Bytes earlier_head) {
  if (connection.state != table::Connection::State::open) {
    follow_tombstone(arrival, connection);
  } else if (state_.turn.policy->enforce) {
    state_.replier.reset(arrival.packet.link(), connection.flow, wire::Toward::origin, origin_expects);
    Refusal adoption = refusal;
    adoption.referral.kind = Referral::Kind::adopt;
    adoption.speaks =
        refusal.speaks && (!connection.unproven || arrival.proxied || state_.clients.is_proven(arrival.who));
    answer(arrival, connection, adoption, earlier_head);
  }
  return refusal.reason;
}

void Streams::answer(Arrival& arrival, table::Connection& connection, Refusal refusal, Bytes earlier_head) {
  Referral& referral = refusal.referral;
  referral.options = connection.options;
  if (referral.answer == Referral::Answer::challenge && !referral.behind_proxy) {
    referral.not_before = state_.clients.trusted_from(arrival.who);
  }
  const bool answered = refusal.speaks && state_.replier.refer(arrival, referral, earlier_head);
  if (!answered) state_.replier.reset_client(arrival);
  end(connection, answered ? table::Connection::State::answering : table::Connection::State::ended);
}

Reason Streams::follow_tombstone(Arrival& arrival, const table::Connection& connection) {
  if (state_.turn.forwards_anyway(arrival)) return Reason::connection_ended;
  if (connection.state == table::Connection::State::ended) {
    state_.replier.reset_client(arrival);
    return Reason::connection_ended;
  }
  static constexpr Referral follow;
  return state_.replier.refer(arrival, follow) ? Reason::being_answered : Reason::connection_ended;
}

}  // namespace seawall::engine
