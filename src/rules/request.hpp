#pragma once

#include <functional>
#include <optional>

#include "base/reason.hpp"
#include "quota/digest.hpp"
#include "rules/rule_set.hpp"

namespace seawall::rules {

// Whom a request is from.
struct Requester {
  Address address;
  ClientId client{address};
  bool is_known = true;  // If not, a trusted proxy has named no client, and `address` is the proxy's.

  const Address* known_address() const { return is_known ? &address : nullptr; }
};

// Counts a request in Redis and waits for the reply. Nothing if Redis is down.
using AskFleet =
    std::function<std::optional<quota::LimitDecision>(quota::Digest, const quota::Allowance&, Instant)>;

// A request to be decided, with the facts that only the caller of RequestPolicy has.
struct Request {
  const http::RequestHead& head;
  Requester from;
  unsigned worker = RuleSet::kNotAWorker;
  bool challenge_all = false;           // The service takes only verified clients now.
  bool can_hold = true;                 // If not, a request that a rule would delay is refused.
  const AskFleet* ask_fleet = nullptr;  // Only for a caller that may wait.
  std::optional<Reason> ban;            // A ban on the client that the caller has not enforced itself.
  std::string_view ja4;  // Of the client's own ClientHello. Empty if there is none, or if that is a proxy's.
  bool is_regular = false;  // It behaved in calm time, and is spared what a flood brings on all others.
};

}  // namespace seawall::rules
