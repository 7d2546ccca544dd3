// The path of a client's packet. A burst goes through one stage at a time, and a stage that gives some
// packets their verdicts returns the rest. Each stage prefetches what it will read.

#include <utility>

#include "engine/engine.hpp"
#include "engine/splice/translator.hpp"
#include "filters/filter_set.hpp"

namespace seawall::engine {

using net::Kind;
using tables::Listing;

void Engine::from_outside(std::span<const Frame> frames) {
  state_.poll.out->clear();
  PacketSet packets = admit(frames);
  packets = network_control_.decide(packets);
  packets = check_lists(packets);
  packets = hand_over_to_owners(packets);
  packets = check_bans(packets);
  packets = check_filters(packets, *state_.poll.policy->filters);

  // The remaining stages read tables that are far larger than the cache. They take the burst in slices, each
  // stage one slice behind the stage before, so that the cache misses overlap with work on other packets.
  ByHandler expected;
  for (int slice = 0; slice < packets.slices() + 3; ++slice) {
    hash_flows(packets.slice(slice));
    const ByHandler earlier = std::exchange(expected, prefetch_buckets(packets.slice(slice - 1)));
    prefetch_entries(earlier);
    run_handlers(packets.slice(slice - 3), frames);
  }
  if (!state_.splices.empty()) translate_unhandled(frames, packets);
}

// Parses each frame and finds its service. What is for no service passes, and what is malformed is dropped.
PacketSet Engine::admit(std::span<const Frame> frames) {
  const config::ServiceMap& services = *state_.poll.policy->services;
  const PacketSet all = PacketSet::all_of(contexts_.begin(), frames.size());
  const bool has_many = services.has_many();
  for (PacketContext& context : all) {
    context.packet.parse(frames[context.index].bytes);
    if (has_many) services.prefetch(context.packet.destination);
  }
  std::array<const config::PortMap*, kBurst> port_maps;
  for (const PacketContext& context : all) {
    const net::Packet& packet = context.packet;
    const config::PortMap* ports =
        packet.kind == Kind::not_ip ? nullptr : services.ports_at(packet.destination);
    port_maps[context.index] = ports;
    if (has_many && ports != nullptr) prefetch_lines(&ports->fallback(), config::Service::kBytesForPackets);
  }
  return all.filter([&](PacketContext& context) {
    const Frame& frame = frames[context.index];
    const net::Packet& packet = context.packet;
    const config::PortMap* ports = port_maps[context.index];
    if (ports == nullptr) {
      const Reason reason = state_.poll.policy->is_routed ? Reason::not_routed : Reason::not_protected;
      state_.set_verdict(context.index, state_.stats.services[kNoService], reason, packet, passes(reason));
      return false;
    }

    config::Destination destination{&ports->fallback(), config::PortRole::other};
    if (packet.kind == Kind::tcp) destination = ports->tcp(packet.destination_port());
    if (packet.kind == Kind::udp) destination = ports->udp(packet.destination_port());
    state_.set_service(context, *destination.service);
    if (has_many) state_.prefetch_counters(destination.service->id);
    context.role = destination.role;
    context.shared = destination.shared != nullptr;
    context.proxied = false;
    if (packet.kind == Kind::malformed || frame.bad_checksum) [[unlikely]] {
      const Reason reason = packet.kind == Kind::malformed ? packet.defect : Reason::malformed_checksum;
      state_.set_verdict(context.index, *context.stats, reason, packet, !context.enforce);
      return false;
    }
    context.who = {ClientId{packet.source}, state_.hash};
    context.exempt = context.unproven = context.to_slow_path = context.consumed = false;
    return true;
  });
}

// Drops blocklisted sources, whichever worker owns them, and exempts the allowlisted and trusted proxies.
PacketSet Engine::check_lists(PacketSet packets) {
  const PollContext& poll = state_.poll;
  const tables::PrefixTable& lists = *poll.policy->lists;
  std::array<tables::PrefixFilter::Bit, kBurst> bits;
  for (const PacketContext& context : packets)
    bits[context.index] = lists.prefetch_filter(context.packet.source);
  const PacketSet candidates = packets.filter([&](const PacketContext& context) {
    return lists.may_hold(bits[context.index]) || context.packet.source.is_nat64();
  });
  if (candidates.empty()) return packets;

  queries_.clear();
  for (const PacketContext& context : candidates)
    queries_.push_back({context.packet.source, context.service->id});
  lists.match_all(queries_, poll.now);

  const tables::PrefixTable::Query* query = queries_.begin();
  return packets - candidates.filter([&](PacketContext& context) {
    const auto& [source, service, found, is_final] = *query++;
    Listing listing = source.is_nat64() ? poll.policy->listing_of(source, service, poll.now) : found;
    if (context.service->is_listener && !context.names_its_site()) [[unlikely]]
      listing = sites_.listing_without_name(context);
    return listing != Listing::none && drop_or_exempt(context, reason_for(listing));
  });
}

PacketSet Engine::hand_over_to_owners(PacketSet packets) {
  if (state_.workers == 1) return packets;
  return packets.filter([&](const PacketContext& context) {
    return !state_.hand_over(context, owners_.owner_of(context.who.client));
  });
}

// Drops the packets of clients and subnets with an automatic ban. The lists take precedence.
PacketSet Engine::check_bans(PacketSet packets) {
  EscalationTable& escalations = state_.escalations;
  bans_checked_ = escalations.generation();
  if (!escalations.has_bans()) return packets;
  const PacketSet candidates =
      packets.filter([&](const PacketContext& context) { return escalations.prefetch_bans(context.who); });
  for (const PacketContext& context : candidates) escalations.prefetch_ban_entries(context.who);
  return packets - candidates.filter([&](PacketContext& context) { return drop_if_banned(context); });
}

// After the hand-over, so that a filter counts a packet once, and after the bans, so that banned clients
// spend none of a filter's limit.
PacketSet Engine::check_filters(PacketSet packets, const filters::FilterSet& filters) {
  if (filters.empty()) return packets;
  const PollContext& poll = state_.poll;
  const PacketSet candidates = packets.filter([](const PacketContext& context) { return !context.exempt; });
  BoundedVector<filters::FilterSet::Query, filters::FilterSet::kMostQueries> queries;
  static_assert(kBurst <= filters::FilterSet::kMostQueries);
  for (const PacketContext& context : candidates) queries.push_back({&context.packet, context.service->id});
  filters.decide(queries, poll.now, state_.worker);

  const filters::FilterSet::Query* query = queries.begin();
  return packets - candidates.filter([&](PacketContext& context) {
    const auto& [packet, service, entry] = *query++;
    if (entry == nullptr || entry->filter.action == config::FilterAction::pass) return false;
    const Reason reason =
        entry->filter.action == config::FilterAction::drop ? Reason::filtered : Reason::filter_limit;
    if (!state_.offenders.is_contested(context.who, service, poll.second))
      state_.offenders.record_rule(context.who, service, reason, {entry->id});
    return drop_or_exempt(context, reason);
  });
}

[[gnu::always_inline]] inline bool Engine::drop_if_banned(PacketContext& context) {
  const std::optional<Reason> ban =
      context.exempt ? std::nullopt : state_.escalations.ban_on(context.who, context.service->id);
  if (context.shared && !ban && !context.exempt && !context.names_its_site()) [[unlikely]] {
    const std::optional<Reason> at_a_site = state_.escalations.ban_at_any_site(context.who, *context.service);
    return at_a_site && drop_or_exempt(context, *at_a_site);
  }
  if (!ban || !drop_or_exempt(context, *ban)) return false;
  if (state_.poll.policy->escalation.null_routes) null_route_detector_.watch(context, *ban);
  return true;
}

// Applies a list's or a ban's verdict, and returns true if that drops the packet. A packet that is forwarded
// still goes to its handler, so that its connection is in step when the listing or the ban ends.
[[gnu::always_inline]] inline bool Engine::drop_or_exempt(PacketContext& context, Reason reason) {
  context.exempt = context.forwards(reason);
  context.proxied = reason == Reason::trusted_proxy;
  context.exemption = reason;
  if (!context.exempt) state_.conclude(context, reason);
  return !context.exempt;
}

void Engine::hash_flows(PacketSet packets) {
  const bool translating = !state_.translations.empty();
  for (PacketContext& context :
       packets.filter([](const auto& each) { return each.packet.kind == Kind::tcp; })) {
    context.flow_key = context.who.key(context.flow(), state_.hash);
    state_.connections.prefetch(context.flow_key);
    if (translating) state_.translations.prefetch(context.flow_key);
  }
}

// Each packet ends at one handler. A new handler needs a Handler value, a line here that chooses it, a case
// in run_handler(), and a call of its prefetch() below.
Engine::Handler Engine::handler_for(const PacketContext& context, bool has_connection) {
  if (context.packet.kind != Kind::tcp) return context.exempt ? Handler::none : Handler::untracked;
  if (context.packet.is_syn()) return Handler::syn;
  return has_connection ? Handler::tracker : Handler::handshake;
}

// An earlier packet of the burst may yet open or end a connection, so the handlers that this returns are a
// guess. A wrong guess costs only time.
Engine::ByHandler Engine::prefetch_buckets(PacketSet packets) {
  ByHandler expected;
  expected.fill({packets.burst});
  for (const PacketContext& context : packets) {
    const bool found =
        context.packet.kind == Kind::tcp && state_.connections.prefetch_entry(context.flow_key);
    if (found && context.shared) [[unlikely]]
      sites_.prefetch_connection(context);
    expected[handler_for(context, found)].mask.add(context.index);
  }
  untracked_.prefetch(expected[Handler::untracked]);
  syns_.prefetch(expected[Handler::syn]);
  handshakes_.prefetch(expected[Handler::handshake]);
  tracker_.prefetch(expected[Handler::tracker]);
  return expected;
}

// Prefetches what the buckets, now in the cache, point to.
void Engine::prefetch_entries(const ByHandler& expected) {
  handshakes_.prefetch_entries(expected[Handler::handshake]);
  binding_.prefetch(expected[Handler::handshake].filter(
      [&](const PacketContext& context) { return syns_.may_hold_cookie(context); }));
  tracker_.prefetch_entries(expected[Handler::tracker]);
  for (const PacketContext& context : expected[Handler::tracker]) {
    if (context.shared) [[unlikely]]
      sites_.prefetch_site(context);
  }
  if (state_.translations.empty()) return;
  for (const PacketContext& context : expected[Handler::tracker])
    state_.translations.prefetch_entry(context.flow_key);
}

[[gnu::always_inline]] inline Reason Engine::run_handler(PacketContext& context) {
  Connection* connection =
      context.packet.kind == Kind::tcp ? state_.connections.find(context.flow_key, context.flow()) : nullptr;
  switch (handler_for(context, connection != nullptr && !connection->reopened)) {
    case Handler::untracked:
      return untracked_.decide(context);
    case Handler::syn:
      return syns_.decide(context, connection);
    case Handler::handshake:
      return handshakes_.decide(context, connection);
    case Handler::tracker: {
      const Reason reason = binding_.decide(context, *connection);
      sampler_.offer(PacketClass::known, context, reason, connection);
      return reason;
    }
    case Handler::none:
      break;
  }
  return context.exemption;
}

// In the order of arrival, since a packet's verdict depends on those before it.
void Engine::run_handlers(PacketSet packets, std::span<const Frame> frames) {
  for (PacketContext& context : packets) {
    const bool new_bans = state_.escalations.generation() != bans_checked_;
    if (new_bans && drop_if_banned(context)) continue;
    Reason reason = run_handler(context);
    context.consumed = context.consumed || reason == Reason::inspected;
    if (context.exempt && !context.consumed && (passes(reason) || !context.proxied))
      reason = context.exemption;
    if (!state_.translations.empty() && context.packet.kind == Kind::tcp && context.forwards(reason) &&
        !context.consumed) {
      if (Translation* entry = state_.translations.find(context.flow_key))
        reason = translate(context, frames[context.index], *entry, reason);
    }
    if (context.shared) [[unlikely]]
      reason = report_observed(context, reason);
    state_.conclude(context, reason);
  }
}

// The packet is counted as refused at the site that would have refused it, and is forwarded.
Reason Engine::report_observed(PacketContext& context, Reason reason) {
  const auto observed = std::exchange(state_.observed_refusal, std::nullopt);
  if (!observed || (!passes(reason) && reason != Reason::delayed_binding)) return reason;
  state_.set_service(context, *observed->first);
  return observed->second;
}

// For a packet that passes. It is consumed if its connection withholds it, or leads to the inspector.
[[gnu::always_inline]] inline Reason Engine::translate(PacketContext& context, const Frame& frame,
                                                       Translation& entry, Reason reason) {
  const net::Packet& packet = context.packet;
  context.consumed = !translate_to_origin(entry, frame.bytes.data(), packet, state_.poll.second);
  if (context.consumed) return Reason::delayed_binding;
  if (!entry.is_inspected() || packet.is_syn()) return reason;
  state_.reply_writer.send_to_inspector(entry, frame.bytes, packet.link_size);
  context.consumed = true;
  return Reason::inspected;
}

// ICMP errors about spliced connections, and spliced connections whose service a reload has removed.
void Engine::translate_unhandled(std::span<const Frame> frames, PacketSet handled) {
  for (PacketContext& context : PacketSet::all_of(contexts_.begin(), frames.size())) {
    const net::Packet& packet = context.packet;
    const Frame& frame = frames[context.index];
    Verdict& verdict = state_.poll.out->verdicts[context.index];
    if (verdict.action != Action::forward) continue;
    const Translation* quoted =
        packet.is_icmp_error ? translate_quote(packet, frame, net::Toward::origin) : nullptr;
    if (quoted != nullptr && quoted->is_inspected()) {
      state_.reply_writer.send_to_inspector(*quoted, frame.bytes, packet.link_size);
      verdict.action = Action::drop;
    }
    if (packet.kind != Kind::tcp || handled.mask.has(context.index)) continue;
    Translation* entry = translation_of(context.flow());
    if (entry == nullptr) continue;
    translate(context, frame, *entry, verdict.reason);
    if (context.consumed) verdict.action = Action::drop;
  }
}

}  // namespace seawall::engine
