#pragma once

#include <optional>

#include "seawall/engine/refusal.hpp"
#include "seawall/engine/worker_state.hpp"

namespace seawall::engine {

// Carries out on the wire what the rule book says of a request. Going over a rule's limit is never a strike.
class RuleLimiter {
 public:
  explicit RuleLimiter(WorkerState& state) : state_(state) {}

  // `requester` stands for the client, which behind a proxy is not the peer. A rule that challenges is passed
  // over if `challengeable` is false.
  std::optional<Refusal> charge(const Arrival& requester, table::Connection& connection,
                                const wire::RequestHead& head, const policy::RuleMatch& match,
                                bool challengeable);

 private:
  void hold(std::uint8_t index, table::Connection& connection, Instant until);

  WorkerState& state_;
};

Refusal refusal_of(const policy::Ruling& ruling);

// For a packet of a connection that is marked as held: whether it would bring the held bytes to the origin
// early. Later bytes may pass, since the origin cannot read past the gap. It clears a mark that is stale.
bool overtakes_hold(WorkerState& state, const wire::Packet& packet, table::Connection& connection);

}  // namespace seawall::engine
