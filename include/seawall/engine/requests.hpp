#pragma once

#include <optional>

#include "seawall/engine/rule_limiter.hpp"
#include "seawall/engine/worker_state.hpp"
#include "seawall/wire/request_head.hpp"

namespace seawall::engine {

// Decides a request by its whole head: whom it is from, whether to challenge it, and which rules it is under.
class Requests {
 public:
  explicit Requests(WorkerState& state) : state_(state), rules_(state) {}

  // If not, a request is only counted, which is much cheaper.
  bool need_heads(const Arrival& arrival, table::Connection& connection) {
    if (arrival.exempt) return arrival.proxied;
    return !state_.turn.policy->rules->empty() || must_challenge(arrival, connection);
  }
  bool must_challenge(const Arrival& arrival, table::Connection& connection) {
    return state_.is_challenging(arrival) && !is_admitted(arrival, connection);
  }

  std::optional<Refusal> judge(Arrival& arrival, table::Connection& connection, std::string_view text);

 private:
  bool is_admitted(const Arrival& arrival, table::Connection& connection);
  std::optional<Refusal> judge_proxied(Arrival& arrival, table::Connection& connection,
                                       const wire::RequestHead& head);
  template <typename Admitted>
  std::optional<Refusal> apply_rules(const Arrival& requester, table::Connection& connection,
                                     const wire::RequestHead& head, Admitted admitted);
  std::optional<std::uint32_t> pass_in(const wire::RequestHead& head, const Arrival& requester) const;

  WorkerState& state_;
  RuleLimiter rules_;
  policy::RuleMatch match_;
};

}  // namespace seawall::engine
