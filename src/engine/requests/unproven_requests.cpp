#include "engine/requests/unproven_requests.hpp"

#include "engine/requests/hello_reader.hpp"
#include "net/client_hello.hpp"

namespace seawall::engine {

bool UnprovenRequests::may_pass(const PacketContext& context) {
  const net::Packet& packet = context.packet;
  // A ClientHello is decided only on a connection that is tracked. A proxy's may follow its header.
  if (context.role == config::PortRole::tls && packet.payload_size > 0 && guards_hellos(state_, context))
    return !packet.is_syn() && !net::begins_client_hello(packet.payload());
  if (context.role != config::PortRole::http || packet.payload_size == 0 || context.is_fully_exempt())
    return true;
  // HttpReader starts after a SYN's data, so that data must be exactly one simple request. A proxy's never
  // passes, because only HttpReader learns who its client is.
  if (packet.is_syn() &&
      (context.proxied || http::simple_request_size(packet.payload()) != packet.payload_size))
    return false;
  const bool challenge_all = state_.is_challenging(context);
  if (!state_.has_rules(context) && !challenge_all && !has_signatures(state_, context)) return true;
  // A proxy's own address verifies none of its clients.
  const bool verified = !context.proxied && state_.is_verified_or_exempt(context);
  if (!state_.has_rules(context) && verified) return true;

  constexpr std::string_view request_mark = " HTTP/";
  const std::string_view text = as_text(packet.payload());
  if (!http::begins_with_request_line(packet.payload())) return !contains(text, request_mark);

  const std::optional<std::size_t> size = http::head_size(text);
  const std::size_t read = size.value_or(text.rfind('\n') + 1);
  const http::RequestHead head{text.substr(0, read)};
  if (context.shared || packet.fragmented || contains(text.substr(read), request_mark) ||
      (!size && head.host().empty()))
    return false;

  rules::RuleLimiter::Charges charges;
  return state_.request_policy(context).preview({head, {packet.source}, state_.worker, challenge_all},
                                                verified, charges) &&
         (charges.empty() || (size && !context.proxied && reserve(context, charges)));
}

// False if the requests that are pending already would use up a rule's allowance.
bool UnprovenRequests::reserve(const PacketContext& context, const rules::RuleLimiter::Charges& charges) {
  const auto count_internal = [&](const rules::RuleLimiter::Charge& charge, CounterPurpose kind,
                                  std::uint32_t amount) {
    return state_.unproven.count_internal(context, kind, charge.rule->allowance().window_seconds, charge.key,
                                          amount);
  };

  Pending pending{context.flow_key.tag, context.packet.seq() + context.packet.payload_size};
  for (const rules::RuleLimiter::Charge& charge : charges) {
    if (pending.charges.full()) return false;
    pending.charges.push_back({charge.rule->id, charge.key});
    if (charge.rule->observe) continue;
    const quota::LimitDecision grant = state_.rule_limiter.peek(charge, state_.poll.now);
    const std::uint64_t room =
        std::uint64_t{grant.remaining} + count_internal(charge, CounterPurpose::settled_requests, 0);
    if (!grant.allowed || grant.wait > Duration::zero() ||
        count_internal(charge, CounterPurpose::unproven_requests, 0) > room)
      return false;
  }
  for (const rules::RuleLimiter::Charge& charge : charges)
    count_internal(charge, CounterPurpose::unproven_requests, 1);
  pending_of(context) = pending;
  return true;
}

void UnprovenRequests::charge_pending(const PacketContext& context, net::Seq next) {
  Pending& pending = pending_of(context);
  if (pending.flow_tag != context.flow_key.tag) return;
  for (const auto& [id, key] : pending.charges) {
    const config::Rule* rule = state_.poll.policy->rules->find(id);
    if (rule == nullptr) continue;
    state_.unproven.count_internal(context, CounterPurpose::settled_requests,
                                   rule->allowance().window_seconds, key);
    // Otherwise the origin has not taken the request, and it is counted when it comes again.
    if (!next.before(pending.request_end))
      state_.rule_limiter.take({rule, key}, state_.poll.now, state_.worker);
  }
  pending.charges.clear();
}

}  // namespace seawall::engine
