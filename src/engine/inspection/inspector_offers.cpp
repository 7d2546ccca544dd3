#include "engine/inspection/inspector_offers.hpp"

#include "engine/requests/hello_reader.hpp"
#include "net/proxy_protocol.hpp"

namespace seawall::engine {
namespace {

constexpr Duration kOfferCheckPeriod = std::chrono::milliseconds{50};
// Longer than the inspector's queue and its probe take together, and than its restart.
constexpr std::uint32_t kSecondsForOffer = 8;

}  // namespace

InspectorOffers::Outcome InspectorOffers::begin(const PacketContext& context, PendingSplice& pending,
                                                Translation& entry) {
  // A subnet's connections meet in one thread, which can then be fair to it. A proxy's are too many for that.
  const std::uint64_t hash = context.proxied ? context.flow_key.tag : context.who.subnet_hash >> 32;
  const std::size_t threads = std::max<std::size_t>(state_.inspector.threads().size(), 1);
  entry.inspector.set(static_cast<std::uint8_t>(1 + hash % threads));
  pending.stream.awaits_inspector = true;
  state_.connections.detail_of(*pending.stream.connection).bind_by = state_.poll.second + kSecondsForOffer;
  return offer(context, pending, entry);
}

InspectorOffers::Outcome InspectorOffers::offer(const PacketContext& context, PendingSplice& pending,
                                                Translation& entry) {
  PendingSplice::Stream& stream = pending.stream;
  stream.due = state_.poll.now + kOfferCheckPeriod;
  const std::uint32_t serving = state_.inspector.serving();
  if (serving != 0 && stream.offered_to == serving) return Outcome::wait;

  const bool has_budget =
      state_.is_challenging(context) && !context.exempt && context.enforce && !context.service->api;
  const Offer offer{.flow = entry.flow,
                    .first = stream.first,
                    .service = context.service->id,
                    .proxied = context.proxied,
                    .one_way = !state_.poll.inspector_reaches_origin(),
                    .names_client = state_.poll.policy->inspector_has_address,
                    .has_rules = state_.guards_requests(context),
                    .has_hosts = context.shared || !context.service->hosts.empty(),
                    .budget = has_budget
                                  ? state_.poll.policy->challenge_of(context.service->id).handshake_budget
                                  : config::Rate{},
                    .slow = context.service->slow};
  if (serving != 0 && state_.inspector.send(entry.inspector_thread(), offer,
                                            state_.pending_splices.read(pending, 0, state_.scratch))) {
    stream.offered_to = serving;
    return Outcome::wait;
  }
  return state_.may_pass_uninspected(context) ? go_without_inspector(context, pending, entry) : Outcome::wait;
}

InspectorOffers::Outcome InspectorOffers::on_timer(PendingSplice& pending, Translation& entry) {
  PacketContext context;
  if (!state_.describe(entry.flow, context)) return Outcome::abort;
  if (state_.poll.second < state_.connections.detail_of(*pending.stream.connection).bind_by)
    return offer(context, pending, entry);
  state_.inspector.send(entry.inspector_thread(), InspectionEnded{entry.flow});
  return go_without_inspector(context, pending, entry);
}

InspectorOffers::Outcome InspectorOffers::on_answer(const OfferAnswer& answer, PendingSplice& pending,
                                                    Translation& entry) {
  PacketContext context;
  if (!state_.describe(entry.flow, context)) return Outcome::abort;
  switch (answer.kind) {
    case OfferAnswer::Kind::inspect:
      pending.stream.awaits_inspector = false;
      return Outcome::connect;
    case OfferAnswer::Kind::no_certificate:
      if (state_.poll.fails_closed(context)) return go_without_inspector(context, pending, entry);
      [[fallthrough]];
    case OfferAnswer::Kind::pass:
      pending.stream.connection->uninspectable = true;
      return pass(context, pending, entry);
    case OfferAnswer::Kind::busy:
      return go_without_inspector(context, pending, entry);
    default:
      return refuse(context,
                    answer.reason == Reason::challenge_ignored || answer.reason == Reason::misdirected
                        ? answer.reason
                        : Reason::unreadable_request);
  }
}

InspectorOffers::Outcome InspectorOffers::go_without_inspector(const PacketContext& context,
                                                               PendingSplice& pending, Translation& entry) {
  if (state_.poll.one_way() || !state_.may_pass_uninspected(context))
    return refuse(context, Reason::inspector_busy);
  state_.stats.uninspected.add();
  return pass(context, pending, entry);
}

InspectorOffers::Outcome InspectorOffers::pass(const PacketContext& context, PendingSplice& pending,
                                               Translation& entry) {
  Connection& connection = *pending.stream.connection;
  if (const Reason reason = state_.connections.detail_of(connection).refused_at_opening; !passes(reason))
    return refuse(context, reason);
  if (state_.poll.one_way()) return refuse(context, Reason::unverified);
  const Bytes bytes = state_.pending_splices.read(pending, 0, state_.scratch);
  const auto header = context.proxied ? net::read_proxy_header(bytes) : std::nullopt;
  PacketContext client = context;
  const std::optional<Refusal> refusal =
      decide_hello(state_, client, connection,
                   std::span{state_.scratch}.first(bytes.size()).subspan(header ? header->size : 0));
  if (refusal && context.enforce) return refuse(client, refusal->reason);
  if (context.budget(Flood::requests).is_spent() && !context.exempt &&
      !state_.is_verified_or_exempt(context) && !state_.ceilings.admit(context, Flood::requests))
    return refuse(context, Reason::over_budget);

  // The inspector's own reset of its probe may come too late.
  if (entry.has_origin_leg.get()) {
    state_.reply_writer.send_spliced(entry.link, entry.flow, net::Toward::origin,
                                     {.seq = entry.origin_leg_next.get(), .flags = net::kRst});
  }
  entry.inspector.set(0);
  connection.inspected = pending.stream.awaits_inspector = false;
  return Outcome::connect;
}

InspectorOffers::Outcome InspectorOffers::refuse(const PacketContext& context, Reason reason) {
  context.stats->violations[reason].add();
  state_.offenders.add(context.who, context.service->id, reason, state_.poll.second);
  return Outcome::abort;
}

}  // namespace seawall::engine
