#include "engine/splice/delayed_binding.hpp"

#include "engine/inspection/inspected_requests.hpp"

#include "net/client_hello.hpp"
#include "net/proxy_protocol.hpp"

namespace seawall::engine {
namespace {

using config::PortRole;

// How long a client may take over its first request, even if `header_timeout` is longer or off.
constexpr std::chrono::seconds kLongestWait{60};

std::uint32_t seconds_to_wait(const config::Service& service) {
  const auto timeout = std::chrono::ceil<std::chrono::seconds>(service.slow.header_timeout);
  return static_cast<std::uint32_t>(
      (timeout.count() == 0 ? kLongestWait : std::min(timeout, kLongestWait)).count());
}

// We have sent nothing but the SYN-ACK, so only one acknowledgement number is right.
bool is_from_client(const net::Packet& packet, const Connection& connection) {
  if (packet.has(net::kRst)) return packet.seq() == connection.next;
  return packet.has(net::kAck) && !packet.has(net::kSyn) && packet.ack() == connection.acked;
}

}  // namespace

void DelayedBinding::prefetch(PacketSet packets) const {
  tracker_.prefetch(packets);
  for (const PacketContext& context : packets) {
    const Connection& slot = state_.connections.likely_claim(context.flow_key, state_.poll.second);
    prefetch_line(&state_.connections.detail_of(slot).bind_by);
    const bool is_flooded = context.budget(Flood::syns).is_spent();
    if (is_flooded) state_.unproven.prefetch_internal(context, CounterPurpose::handshakes);
    if (context.packet.payload_size == 0 && context.role != PortRole::other) continue;
    if (is_flooded) state_.ceilings.prefetch(context, Flood::syns);
    state_.clients.prefetch_pass(context.who, context.service->id);
    // A challenge refuses most, and they need no translation.
    if (!state_.is_challenging(context)) state_.translations.prefetch_slot(context.flow_key);
  }
}

Reason DelayedBinding::accept(PacketContext& context, const Accepted& accepted, Connection* previous) {
  const net::TcpOptions& options = accepted.options;
  // Without an entry, a client that has yet to speak still has its cookie for when it does.
  const bool is_silent = context.role != PortRole::other && context.packet.payload_size == 0;
  Connection* connection = tracker_.open(context, context.packet.seq(), previous,
                                         !is_silent && !state_.poll.fails_closed(context));
  if (connection == nullptr && is_silent) return named(Reason::delayed_binding, context, accepted.inspected);
  if (connection == nullptr) {
    state_.reply_writer.reset_client(context);
    return Reason::no_room;
  }
  connection->options = tables::SynOptions::of(options);
  connection->scales_window = options.window_scale.has_value();
  connection->permits_sack = options.sack_permitted;
  connection->binding = Connection::Binding::reading;
  connection->inspected = accepted.inspected;
  ConnectionDetail& detail = state_.connections.detail_of(*connection);
  detail.refused_at_opening = accepted.refused_for;
  detail.bind_by = state_.poll.second + seconds_to_wait(*context.service);
  tracker_.set_eviction_rank(*connection);
  return named(decide_unbound(context, *connection, true), context, accepted.inspected);
}

bool DelayedBinding::has_accepted(const PacketContext& context, const Connection* previous) const {
  const net::Packet& packet = context.packet;
  if (previous != nullptr && !previous->is_bound() && previous->acked == packet.ack()) return true;
  const Translation* entry = state_.translations.find(context.flow_key);
  if (entry == nullptr || entry->state.get() == Translation::State::superseded) return false;
  const std::uint32_t first = entry->client_first.get().value();
  return packet.seq().value() - first <= entry->client_next.get().value() - first;
}

Reason DelayedBinding::decide_unbound(PacketContext& context, Connection& connection, bool is_first) {
  const net::Packet& packet = context.packet;
  context.consumed = true;
  if (!is_from_client(packet, connection) || packet.seq().after(connection.next) || packet.fragmented)
    return Reason::out_of_order;
  if (packet.has(net::kRst)) {
    connector_.abort(connection, false);
    return Reason::connection_ended;
  }

  const net::Seq from = connection.next;
  const Reason reason =
      is_first ? tracker_.decide_first(context, connection) : tracker_.decide(context, connection);
  if (connection.state != Connection::State::open) return reason;
  if (!passes(reason) && connection.next == from) return reason;
  const bool is_silent = context.role != PortRole::other && !connection.has_pending;
  if (is_silent && connection.next == from) return Reason::delayed_binding;

  if (connection.binding == Connection::Binding::connecting) {
    // The client sends again what is not kept: what does not fit, and a request that a rule delays.
    if (reason != Reason::held) keep(context, connection, from);
    return Reason::delayed_binding;
  }
  if (!keep(context, connection, from)) {
    return refuse(context, connection,
                  Refusal::with_response(Reason::head_too_large, SlowPathRequest::Answer::head_too_large));
  }

  Opening opening = opening_of(context, connection);
  if (opening == Opening::incomplete) {
    packet.has(net::kFin) ? connector_.abort(connection, true) : acknowledge(connection);
    return Reason::delayed_binding;
  }
  if (context.shared && context.role == PortRole::tls) {
    if (const std::optional<Refusal> refusal = select_site(context, connection))
      return refuse(context, connection, *refusal);
    if (opening == Opening::for_inspector && !connection.inspected) opening = Opening::opaque;
  }
  if (context.role == PortRole::tls && opening != Opening::for_inspector) {
    const std::optional<Refusal> refusal =
        decide_hello(state_, context, connection, read_hello(context, connection));
    if (refusal && context.enforce) return refuse(context, connection, *refusal);
    if (refusal && context.shared) state_.observed_refusal = {context.service, refusal->reason};
  }
  if (const std::optional<Refusal> refusal = admit(context, opening))
    return refuse(context, connection, *refusal);
  if (!connector_.connect(context, connection))
    return refuse(context, connection, Refusal::reset_only(Reason::no_room));
  return Reason::delayed_binding;
}

// Keeps the packet's bytes from `from` on. False if they are too many.
bool DelayedBinding::keep(const PacketContext& context, Connection& connection, net::Seq from) {
  const net::Packet& packet = context.packet;
  PendingSplices& pool = state_.pending_splices;
  const Bytes fresh = payload_from(packet, from);
  if (connection.has_pending) {
    const PendingSplice::Stream& stream = pool.of(connection).stream;
    if (from != stream.first + stream.size || stream.size + fresh.size() > PendingSplices::kMostBytes)
      return false;
  }
  while (PendingSplice* oldest = pool.next_to_evict(connection, fresh.size()))
    connector_.abort(*oldest->stream.connection, true);

  PendingSplice& pending =
      connection.has_pending ? pool.of(connection) : pool.open(connection, context.flow_key, from);
  pool.append(pending, fresh);
  pending.stream.has_fin = packet.has(net::kFin) && packet.end_seq() == connection.next;
  pending.stream.window = packet.tcp().window.value();
  pending.stream.timestamps = net::TcpOptions::of(packet).timestamps;
  return true;
}

DelayedBinding::Opening DelayedBinding::opening_of(const PacketContext& context,
                                                   const Connection& connection) {
  if (context.role == PortRole::other) return Opening::opaque;
  if (context.role == PortRole::http) {
    const http::HttpFramer& framer = connection.http;
    if (framer.in_head() || (framer.between_requests() && connection.silent)) return Opening::incomplete;
    // An HTTP/2 client may wait for the origin's settings before it sends a request.
    const bool is_decided = !connection.silent && !framer.has_spoken_http2() && !framer.unreadable();
    return is_decided ? Opening::request : Opening::opaque;
  }

  const PendingSplice& pending = state_.pending_splices.of(connection);
  if (connection.inspected || context.shared || guards_hellos(state_, context)) {
    const Bytes bytes = read_hello(context, connection);
    if (bytes.empty() || net::is_partial_client_hello(bytes)) return Opening::incomplete;
    if (connection.inspected) return Opening::for_inspector;
  }
  std::array<std::uint8_t, net::kClientHelloStart> start;
  const std::optional<std::size_t> size =
      net::client_hello_size(state_.pending_splices.read(pending, 0, start));
  return !size ? Opening::not_tls : pending.stream.size < *size ? Opening::incomplete : Opening::opaque;
}

std::span<std::uint8_t> DelayedBinding::read_hello(const PacketContext& context,
                                                   const Connection& connection) {
  const Bytes bytes = state_.pending_splices.read(state_.pending_splices.of(connection), 0, state_.scratch);
  const auto header = context.proxied ? net::read_proxy_header(bytes) : std::nullopt;
  return std::span{state_.scratch}.first(bytes.size()).subspan(header ? header->size : 0);
}

// A site that only observes, or that allows the client, is inspected too: a request may name another site.
std::optional<Refusal> DelayedBinding::select_site(PacketContext& context, Connection& connection) {
  std::optional<Refusal> refusal =
      SiteSelector{state_}.select_by_server_name(context, connection, read_hello(context, connection));
  if (refusal && !context.enforce) state_.observed_refusal = {context.service, refusal->reason};
  if (!context.enforce) refusal.reset();
  Reason& refused_at_opening = state_.connections.detail_of(connection).refused_at_opening;
  if (!context.service->speaks_tls()) {
    connection.inspected = false;
    connection.uninspectable = true;
    if (!context.exempt) context.budget(Flood::requests).spend(1);
    if (!refusal && !passes(refused_at_opening)) refusal = Refusal::reset_only(refused_at_opening);
  }
  if (!connection.inspected || context.forwards_anyway() || (refusal && !refusal->sends_response))
    return refusal;
  if ((refusal || (!context.exempt && state_.needs_challenge(context))) &&
      !may_start_handshake(state_, context))
    return Refusal::reset_only(refusal ? refusal->reason : Reason::tls_handshakes);
  if (refusal && !connection.counted) return refusal;  // It is over the cap of open connections.
  if (refusal) refused_at_opening = refusal->reason;
  return std::nullopt;
}

// A request that was read has been held to the `requests` budget already, and the inspector's will be.
std::optional<Refusal> DelayedBinding::admit(const PacketContext& context, Opening opening) {
  if (context.forwards_anyway() || context.proxied) return std::nullopt;
  const bool is_unread =
      opening != Opening::request && opening != Opening::for_inspector && context.role != PortRole::other;
  const bool over_requests = is_unread && context.budget(Flood::requests).is_spent();
  // Its SYN may have been long ago, or not counted at all for being over the client's limit.
  const bool over_syns = context.budget(Flood::syns).is_spent() ||
                         (opening != Opening::for_inspector && context.budget(Flood::syns).spend(1));
  if ((!over_requests && !over_syns) || state_.is_verified_or_exempt(context)) return std::nullopt;

  if (over_requests && opening == Opening::not_tls) return Refusal::reset_only(Reason::unreadable_request);
  if ((!over_requests || state_.ceilings.admit(context, Flood::requests)) &&
      (!over_syns || state_.ceilings.admit(context, Flood::syns)))
    return std::nullopt;
  Refusal refusal =
      Refusal::over_budget(context, over_syns ? Flood::syns : Flood::requests, state_.poll.second);
  refusal.sends_response = opening == Opening::request;
  if (refusal.sends_response) context.stats->refused_requests.add();
  return refusal;
}

// The slow path continues at this packet, and gets what came before it.
Reason DelayedBinding::refuse(PacketContext& context, Connection& connection, Refusal refusal) {
  const PendingSplice& pending = state_.pending_splices.of(connection);
  const auto before = static_cast<std::size_t>(std::max(context.packet.seq() - pending.stream.first, 0));
  const Bytes earlier = state_.pending_splices.read(
      pending, 0, std::span{state_.scratch}.first(std::min<std::size_t>(before, HeadBuffers::kLongestHead)));
  refusal.slow_request.kind = SlowPathRequest::Kind::adopt;
  refusal.sends_response = refusal.sends_response && context.role == PortRole::http;
  tracker_.answer(context, connection, refusal, earlier);
  return refusal.reason;
}

// Without this, Nagle's algorithm or the congestion window could keep the client from sending the rest.
void DelayedBinding::acknowledge(const Connection& connection) {
  PendingSplice::Stream& stream = state_.pending_splices.of(connection).stream;
  stream.acknowledged = stream.size;
  // The right edge stays where our SYN-ACK put it, as the origin's window may be no larger. Only the longest
  // heads need it moved.
  constexpr std::uint32_t least_room = 8192;
  const std::uint32_t room = 0xffff - std::min(stream.size, 0xffff - least_room);
  const auto window =
      static_cast<std::uint16_t>(room >> (connection.scales_window ? ReplyWriter::kWindowScale : 0));
  state_.reply_writer.send_spliced(state_.connections.detail_of(connection).link, connection.flow,
                                   net::Toward::client,
                                   {.seq = connection.acked,
                                    .ack = connection.next,
                                    .flags = net::kAck,
                                    .window = window,
                                    .options = {.timestamps = net::reply_to(stream.timestamps)}});
}

}  // namespace seawall::engine
