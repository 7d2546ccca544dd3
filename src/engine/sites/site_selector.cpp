#include "engine/sites/site_selector.hpp"

#include <utility>

#include "engine/requests/slow_attack_guard.hpp"
#include "net/client_hello.hpp"

namespace seawall::engine {
namespace {

// Of two hosts, the origin may take either.
bool names_two_hosts(const http::RequestHead& head) {
  const std::string_view first = config::bare_host(head.host());
  bool differs = false;
  head.for_each_header("host", [&](std::string_view host) {
    differs = differs || !std::ranges::equal(config::bare_host(host), first, {}, to_lower, to_lower);
  });
  return differs;
}

const config::Service& service_for(const config::Destination& destination, const http::RequestHead& head) {
  return names_two_hosts(head) ? *destination.service : destination.shared->service_for(head.host());
}

}  // namespace

config::Destination SiteSelector::destination_of(const net::Flow& flow) const {
  return state_.poll.policy->services->tcp(flow.origin, flow.origin_port);
}

// Any site may be the one that the origin serves an unknown name from.
std::optional<Reason> SiteSelector::exclusion_at_any_site(const PacketContext& context) {
  if (!context.service->is_listener || context.is_fully_exempt()) return state_.exclusion_of(context);
  const PollContext& poll = state_.poll;
  if (poll.policy->lists->is_blocked_at_any_site(context.packet.source, context.service->id, poll.now))
    return Reason::blocklisted;
  return state_.escalations.ban_at_any_site(context.who, *context.service);
}

void SiteSelector::prefetch_connection(const PacketContext& context) const {
  if (const Connection* connection = state_.connections.likely_match(context.flow_key))
    prefetch_lines(&state_.connections.detail_of(*connection), sizeof(ConnectionDetail));
}

void SiteSelector::prefetch_site(const PacketContext& context) const {
  const Connection* connection = state_.connections.likely_match(context.flow_key);
  if (connection == nullptr) return;
  const ServiceId id = state_.connections.detail_of(*connection).site;
  const config::Service* site = state_.poll.policy->services->with_id(id);
  if (site == nullptr) return;
  prefetch_lines(site, sizeof *site);
  state_.prefetch_counters(id);
  state_.proven.prefetch(context.who, id, context.request_unit());
}

std::optional<Reason> SiteSelector::follow(PacketContext& context, const Connection& connection) {
  const config::Service* service = state_.site_of(connection, *context.service);
  if (service == nullptr) return std::nullopt;
  PacketContext site = context;
  state_.switch_service(site, *service);
  if (context.role == config::PortRole::http) {
    apply_to_packet(context, site, connection.flow);
  } else {
    context = site;
  }
  return site.enforce ? state_.exclusion_of(site) : std::nullopt;
}

void SiteSelector::apply_to_packet(PacketContext& packet, const PacketContext& site, const net::Flow& flow) {
  const bool takes_listener = site.forwards_anyway();
  state_.switch_service(packet, takes_listener ? *destination_of(flow).service : *site.service);
  packet.stats = site.stats;
}

bool SiteSelector::is_for_lenient_site(const PacketContext& context, const Connection& connection) {
  return context.shared && context.service->is_listener &&
         state_.site_of(connection, *context.service) != nullptr;
}

tables::Listing SiteSelector::listing_without_name(const PacketContext& context) const {
  const PollContext& poll = state_.poll;
  const tables::PrefixTable& lists = *poll.policy->lists;
  const Address source = context.packet.source;
  const ServiceId listener = context.service->id;
  const tables::Listing for_node = poll.policy->listing_of(source, kNoService, poll.now);
  if (lists.has(source, tables::Listing::allowed, listener, poll.now)) return tables::Listing::allowed;
  const bool is_blocked = context.shared ? lists.is_blocked_at_any_site(source, listener, poll.now)
                                         : lists.has(source, tables::Listing::blocked, listener, poll.now);
  return is_blocked ? std::max(for_node, tables::Listing::blocked) : for_node;
}

std::optional<Refusal> SiteSelector::bind(PacketContext& context, Connection& connection,
                                          const config::Service& service) {
  state_.switch_service(context, service);
  const ServiceId earlier = std::exchange(state_.connections.detail_of(connection).site, service.id);
  if (earlier != service.id) connection.verified = false;
  if (const std::optional<Reason> reason = exclusion_at_any_site(context))
    return Refusal::reset_only(*reason);
  std::optional<Refusal> refusal;
  if (!context.exempt && context.enforce && (earlier == kNoService || !connection.counted))
    refusal = move_open_count(context, connection);
  if (earlier != kNoService || service.is_listener || connection.unproven || connection.picked_up)
    return refusal;
  const std::optional<LimitExcess> excess = state_.proven.charge_out_of_line(context, {Unit::connections});
  if (!excess) return refusal;
  return Refusal::of(*excess, state_.escalate(context, *excess), state_.poll.second);
}

// From the listener to the site. The listener may not have counted it, if another site allows the client.
std::optional<Refusal> SiteSelector::move_open_count(const PacketContext& site, Connection& connection) {
  SlowAttackGuard guard{state_};
  guard.release(connection);
  state_.connections.detail_of(connection).service = site.service->id;
  std::optional<Refusal> refusal = guard.on_open(site, connection);
  connection.silent = false;
  return refusal;
}

std::optional<Refusal> SiteSelector::select_by_server_name(PacketContext& context, Connection& connection,
                                                           std::span<std::uint8_t> hello) {
  const config::SharedPort& port = *destination_of(connection.flow).shared;
  return bind(context, connection, port.service_for(net::server_name_in(hello)));
}

std::optional<Refusal> SiteSelector::select_by_host(PacketContext& context, Connection& connection,
                                                    const http::RequestHead& head) {
  return bind(context, connection, service_for(destination_of(connection.flow), head));
}

// Some origins choose the site by the host, and others by the server name. So a request that names two sites
// goes on only if the second has nothing against it. A browser that has reused a connection for another name
// repeats the request on a new one after a 421 (RFC 9110 15.5.20).
std::optional<Refusal> SiteSelector::select_within_tls(PacketContext& context, const net::Flow& flow,
                                                       const http::RequestHead& head, std::string_view ja4) {
  const config::Destination destination = destination_of(flow);
  const config::Service* service = &service_for(destination, head);
  if (service == context.service && !service->is_listener) return std::nullopt;
  // nginx serves an unknown host from the site of the server name, and not from its default.
  if (service->hosts.empty()) service = destination.service;
  if (!service->is_listener && !context.service->is_listener && objects_to(context, *service, head, ja4))
    return Refusal::with_response(Reason::misdirected, SlowPathRequest::Answer::misdirected);
  state_.switch_service(context, *service);
  const std::optional<Reason> reason = exclusion_at_any_site(context);
  return reason ? std::optional{Refusal::reset_only(*reason)} : std::nullopt;
}

// Whether the site of the server name finds the client over its limit, has a challenge or a rule for the
// request, or lets the inspector pass a larger body than the other site would.
bool SiteSelector::objects_to(const PacketContext& named, const config::Service& other,
                              const http::RequestHead& head, std::string_view ja4) {
  const std::uint64_t largest = named.service->slow.max_body;
  bool objects = other.slow.max_body != 0 && (largest == 0 || other.slow.max_body < largest);
  if (named.forwards_anyway()) return objects;
  if (const std::optional<LimitExcess> excess = state_.proven.charge_out_of_line(named, {Unit::requests})) {
    state_.escalate(named, *excess);
    objects = true;
  }
  const auto has_match = [&](const rules::RuleSet* rules) {
    rules::RuleMatch matched;
    if (rules != nullptr)
      rules->match(head, named.service->id, state_.poll.now, state_.worker, matched, ja4,
                   &named.packet.source);
    return matched.challenged || !matched.limited.empty();
  };
  const rules::Snapshot& policy = *state_.poll.policy;
  return objects || has_match(policy.rules.get()) || has_match(policy.request_signatures.get()) ||
         state_.is_challenging(named);
}

}  // namespace seawall::engine
