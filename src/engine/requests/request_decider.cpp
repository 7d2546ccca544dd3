#include "engine/requests/request_decider.hpp"

#include "engine/sites/site_selector.hpp"

namespace seawall::engine {

// What RequestPolicy asks of the worker that owns the client.
struct RequestDecider::OwnedClient {
  bool is_over_limit() const {
    const RateLimiter& limiter = connection.unproven ? stage.state_.unproven : stage.state_.proven;
    return uncounted > 0 && limiter.peek(context, {Unit::requests, uncounted});
  }
  bool is_verified() const { return stage.is_verified(context, connection); }
  // The client has shown a pass from before a restart, or from another node.
  bool verify(std::uint32_t solved_at) const {
    return stage.state_.clients.verify(context.who, context.service->id, solved_at);
  }

  RequestDecider& stage;
  const PacketContext& context;
  Connection& connection;
  std::uint32_t uncounted;
};

bool RequestDecider::is_verified(const PacketContext& context, Connection& connection) {
  connection.verified = connection.verified || state_.is_verified_or_exempt(context);
  return connection.verified;
}

inline rules::Request RequestDecider::request_of(const PacketContext& context, const http::RequestHead& head,
                                                 const rules::Requester& from) const {
  const BurstOutput& out = *state_.poll.out;
  const bool is_challenging = state_.is_challenging(context);
  return {.head = head,
          .from = from,
          .worker = state_.worker,
          .challenge_all = is_challenging,
          .can_hold = out.holds.size() < out.delay_room,
          .is_regular = !context.proxied && is_regular(state_, context, context.who, is_challenging)};
}

// As RequestPolicy has it: a listener may be challenging for a site that is fail-closed.
bool RequestDecider::is_spared_as_regular(const PacketContext& context) {
  return !state_.poll.fails_closed(context) && !context.service->is_listener &&
         state_.is_regular(context.who, context.service->id);
}

[[gnu::always_inline]] inline void RequestDecider::sample(const PacketContext& context,
                                                          const Connection& connection,
                                                          const http::RequestHead& head,
                                                          const std::optional<Refusal>& refusal) {
  RequestSample* sample = offer_sample(context, connection);
  if (sample == nullptr) [[likely]]
    return;
  const ClientId client =
      context.proxied ? state_.request_policy(context).requester_of(peer_of(context, connection), head).client
                      : context.who.client;
  fill_sample(*sample, client, refusal ? refusal->reason : reason_of_passing(context), head);
}

std::optional<Refusal> RequestDecider::decide(PacketContext& context, Connection& connection,
                                              const http::RequestHead& head, std::uint32_t uncounted) {
  if (context.shared) [[unlikely]]
    return decide_at_site(context, connection, head);
  std::optional<Refusal> refusal =
      context.proxied ? enforce(decide_proxied(context, connection, head), context, connection)
                      : decide_direct(context, connection, head, uncounted);
  sample(context, connection, head, refusal);
  return refusal;
}

[[gnu::always_inline]] inline std::optional<Refusal> RequestDecider::decide_direct(
    PacketContext& context, Connection& connection, const http::RequestHead& head, std::uint32_t uncounted) {
  const rules::Decision decision = state_.request_policy(context).decide(
      request_of(context, head, {context.packet.source, context.who.client}),
      OwnedClient{*this, context, connection, uncounted});
  if (!decision.refuses() && !decision.exempted && decision.verdict.hold == Duration::zero()) [[likely]]
    return std::nullopt;
  // A request that the client's own limit is about to refuse takes no part of the budget.
  if (decision.exempted && OwnedClient{*this, context, connection, uncounted}.is_over_limit())
    return std::nullopt;
  return enforce(conclude_request(state_, context, decision, !connection.unproven), context, connection);
}

[[gnu::noinline]] std::optional<Refusal> RequestDecider::decide_at_site(PacketContext& context,
                                                                        Connection& connection,
                                                                        const http::RequestHead& head) {
  SiteSelector sites{state_};
  PacketContext site = context;
  site.who = state_.client_of(connection);  // An earlier request of the packet may have named another client.
  RequestOutcome outcome{sites.select_by_host(site, connection, head)};
  if (!outcome.refusal && site.proxied) {
    outcome = decide_proxied(site, connection, head);
  } else if (!outcome.refusal && !site.exempt) {
    const rules::Decision decision =
        state_.request_policy(site).decide(request_of(site, head, {site.packet.source, site.who.client}),
                                           OwnedClient{*this, site, connection, 1});
    outcome = count_request(state_, site, decision, &connection);
  }
  sample(site, connection, head, outcome.refusal);
  site.stats->requests.add();
  if (outcome.refusal) site.stats->refused_requests.add();

  sites.apply_to_packet(context, site, connection.flow);
  if (!site.enforce) {
    if (outcome.refusal) state_.observed_refusal = {site.service, outcome.refusal->reason};
    return std::nullopt;
  }
  if (outcome.refusal) context.who = site.who;
  return enforce(outcome, context, connection);
}

[[gnu::noinline]] RequestOutcome RequestDecider::decide_proxied(PacketContext& context,
                                                                Connection& connection,
                                                                const http::RequestHead& head) {
  const rules::Requester from =
      state_.request_policy(context).requester_of(peer_of(context, connection), head);
  if (!from.is_known && state_.connections.detail_of(connection).proxy == ProxyHeaderState::own_connection)
    return {};
  return decide_proxied_request(state_, context, request_of(context, head, from));
}

std::optional<Refusal> RequestDecider::decide_unreadable(PacketContext& context, Connection& connection) {
  if (!context.proxied || state_.has_rules(context)) return Refusal::reset_only(Reason::unreadable_request);
  if (!carries_many_clients(context, connection))
    return enforce(decide_proxied(context, connection, http::RequestHead{""}), context, connection);
  // No later request could be read either, so the connection goes on only if there is nothing to enforce.
  const http::RequestHead start{as_text(context.packet.payload())};
  const bool names_client =
      state_.request_policy(context).requester_of(peer_of(context, connection), start).is_known;
  if (!names_client && !state_.is_challenging(context)) return std::nullopt;
  return Refusal::reset_only(Reason::unreadable_request);
}

std::optional<Refusal> RequestDecider::decide_proxied_records(PacketContext& context, Connection& connection,
                                                              std::uint32_t records) {
  if (records == 0 || connection.state != Connection::State::open ||
      carries_many_clients(context, connection))
    return std::nullopt;
  const rules::Requester from{peer_of(context, connection)};
  const rules::Decision decision = state_.request_policy(context).decide_tls_records(from, records);
  if (!decision.refuses()) return std::nullopt;
  context.who = {from.client, state_.hash};
  return Refusal{decision.reason, {.behind_proxy = true}, false};
}

// The address that a PROXY protocol header has named, or else the packet's source.
Address RequestDecider::peer_of(const PacketContext& context, const Connection& connection) {
  const ConnectionDetail& detail = state_.connections.detail_of(connection);
  const bool is_named = detail.proxy == ProxyHeaderState::named_client && state_.may_name_client(context);
  return is_named ? detail.proxy_client : context.packet.source;
}

bool RequestDecider::carries_many_clients(const PacketContext& context, const Connection& connection) {
  return context.proxied &&
         state_.poll.policy->lists->has(peer_of(context, connection), tables::Listing::trusted,
                                        context.service->id, state_.poll.now);
}

std::optional<Refusal> RequestDecider::enforce(const RequestOutcome& outcome, const PacketContext& context,
                                               Connection& connection) {
  if (outcome.broken_rule != 0) state_.connections.detail_of(connection).refused_by = outcome.broken_rule;
  if (outcome.hold > Duration::zero() && context.enforce)
    hold(context.index, connection, state_.poll.now + outcome.hold);
  return outcome.refusal;
}

// A segment with several requests waits for the last of them.
void RequestDecider::hold(std::uint8_t index, Connection& connection, Instant until) {
  Instant& held_until = state_.connections.detail_of(connection).held_until;
  held_until = connection.held ? std::max(held_until, until) : until;
  connection.held = true;

  auto& holds = state_.poll.out->holds;
  const bool is_listed = !holds.empty() && holds[holds.size() - 1].index == index;
  (is_listed ? holds[holds.size() - 1] : holds.extend()) = {held_until, index};
}

bool overtakes_hold(WorkerState& state, const net::Packet& packet, Connection& connection) {
  connection.held = connection.state == Connection::State::open &&
                    state.poll.now < state.connections.detail_of(connection).held_until;
  return connection.held && packet.payload_size > 0 && packet.seq().before(connection.next);
}

}  // namespace seawall::engine
