#include "engine/splice/origin_connector.hpp"

#include <utility>

namespace seawall::engine {
namespace {

using net::Toward;
using Binding = Connection::Binding;

// The origin is near, so this is far more than a round trip. It doubles, which makes 16 s in all.
constexpr Duration kFirstRetransmission = std::chrono::milliseconds{250};
constexpr std::uint8_t kMostAttempts = 6;
constexpr std::uint16_t kTimestampsSize = 12;

net::TcpOptions options_of_syn(const PendingSplice::Stream& stream) {
  const Connection& connection = *stream.connection;
  net::TcpOptions options{.mss = connection.options.mss, .sack_permitted = connection.permits_sack};
  if (connection.scales_window) options.window_scale = connection.options.scale();
  if (stream.timestamps) options.timestamps = {stream.timestamps->value, 0};
  return options;
}

// The client's window, with the scale that the origin takes it to have.
std::uint16_t window_of(const PendingSplice::Stream& stream, unsigned scale) {
  const std::uint32_t bytes = std::uint32_t{stream.window} << stream.connection->options.window_scale;
  return static_cast<std::uint16_t>(std::min(bytes >> scale, 0xffffU));
}

}  // namespace

bool OriginConnector::connect(const PacketContext& context, Connection& connection) {
  PendingSplice& pending = state_.pending_splices.of(connection);
  Translation* entry = state_.translation_keeper.add(context, Translation::State::connecting,
                                                     pending.stream.first, connection.acked);
  if (entry == nullptr) return false;
  entry->client_shift.set(Translation::kFirstClientShift);
  entry->has_own_handshake.set(true);
  connection.binding = Binding::connecting;
  tracker_.set_eviction_rank(connection);
  state_.pending_splices.start_timer(pending);
  if (connection.inspected) {
    follow(offers_.begin(context, pending, *entry), pending.stream, *entry);
  } else if (connection.held) {
    pending.stream.due = state_.connections.detail_of(connection).held_until;
  } else {
    send_syn(pending.stream, *entry);
  }
  return true;
}

void OriginConnector::learn(const OfferAnswer& answer) {
  const tables::Key key =
      HashedClient{ClientId{answer.flow.client}, state_.hash}.key(answer.flow, state_.hash);
  Connection* connection = state_.connections.find(key, answer.flow);
  Translation* entry = state_.translations.find(key);
  if (connection == nullptr || !connection->has_pending || entry == nullptr) return;
  PendingSplice& pending = state_.pending_splices.of(*connection);
  if (pending.stream.awaits_inspector && pending.stream.first == answer.first)
    follow(offers_.on_answer(answer, pending, *entry), pending.stream, *entry);
}

void OriginConnector::follow(InspectorOffers::Outcome outcome, PendingSplice::Stream& stream,
                             const Translation& entry) {
  if (outcome == InspectorOffers::Outcome::connect) send_syn(stream, entry);
  if (outcome == InspectorOffers::Outcome::abort) abort(*stream.connection, true);
}

void OriginConnector::send_syn(PendingSplice::Stream& stream, const Translation& entry) {
  state_.reply_writer.send_onward(entry, {.seq = stream.first + (Translation::kFirstClientShift - 1),
                                          .flags = net::kSyn,
                                          .window = window_of(stream, 0),
                                          .options = options_of_syn(stream)});
  count_handshake(*stream.connection, false);
  schedule(stream);
}

// An inspected connection's handshake is with the inspector, and says nothing of the origin.
void OriginConnector::count_handshake(const Connection& connection, bool answered) const {
  const config::Destination destination =
      state_.poll.policy->services->tcp(connection.flow.origin, connection.flow.origin_port);
  if (!connection.inspected && destination.listens_on(connection.flow.origin_port))
    state_.observations.origins[destination.service->id].count_handshake(answered);
}

void OriginConnector::schedule(PendingSplice::Stream& stream) const {
  stream.due = state_.poll.now + kFirstRetransmission * (1 << stream.attempts++);
}

void OriginConnector::learn(const OriginEvent& event, tables::Key key, Connection* connection) {
  Translation* entry = state_.translations.find(key);
  if (entry == nullptr) return;
  const auto reply = [&](const net::Segment& segment) { state_.reply_writer.send_onward(*entry, segment); };
  const bool is_reset = (event.flags & net::kRst) != 0;
  const bool answers_syn = (event.flags & net::kAck) != 0 &&
                           event.client_next == entry->client_first.get() + Translation::kFirstClientShift;
  const bool is_syn_ack = answers_syn && !is_reset && (event.flags & net::kSyn) != 0;

  if (entry->state.get() != Translation::State::connecting) {
    // Our acknowledgement was lost. The client's next segment corrects the window.
    const Translation::Options options = entry->options.get();
    if (is_syn_ack) {
      reply({.seq = event.client_next,
             .ack = event.origin_next,
             .flags = net::kAck,
             .window = static_cast<std::uint16_t>(std::max(0xffff >> options.client_scale_at_origin, 1)),
             .options = {.timestamps = net::reply_to(event.options.timestamps)}});
    }
    return;
  }
  const bool is_awaited = connection != nullptr && connection->binding == Binding::connecting &&
                          connection->has_pending && !entry->is_closed() &&
                          !state_.pending_splices.of(*connection).stream.awaits_inspector;
  if (is_awaited && is_syn_ack) return bind(event, *entry, *connection);
  if (is_awaited && is_reset && answers_syn) {
    state_.stats.splices_refused.add();
    return abort(*connection, true);
  }
  if (is_reset || (event.flags & net::kAck) == 0) return;

  // The client has gone, or the origin still has an earlier connection with these ports (RFC 9293 3.5.1).
  reply({.seq = event.client_next, .flags = net::kRst});
  if (!is_awaited) return;
  PendingSplice::Stream& stream = state_.pending_splices.of(*connection).stream;
  if (stream.attempts == 1) send_syn(stream, *entry);
}

void OriginConnector::bind(const OriginEvent& event, Translation& entry, Connection& connection) {
  PendingSplice& pending = state_.pending_splices.of(connection);
  PendingSplice::Stream& stream = pending.stream;
  const net::TcpOptions& accepted = event.options;
  count_handshake(connection, true);
  if (!connection.inspected) {
    state_.splices.origin_options().learn(connection.flow, accepted,
                                          OriginOptions::has_all(options_of_syn(stream)));
  }

  Translation::Options options{.client_scale = connection.options.scale(),
                               .strip_sack = !accepted.sack_permitted,
                               .strip_timestamps = !accepted.timestamps};
  if (connection.scales_window) options.origin_scale_at_client = ReplyWriter::kWindowScale;
  if (connection.scales_window && accepted.window_scale) {
    options.client_scale_at_origin = options.client_scale;
    options.origin_scale = *accepted.window_scale & 0xfU;
  }
  entry.options.set(options);
  entry.origin_shift.set(connection.acked.value() - event.origin_next.value());
  // The origin's clock goes on from the value that the client has from us.
  if (stream.timestamps && accepted.timestamps) {
    entry.timestamp_shift.set(stream.timestamps->echo - accepted.timestamps->value);
    stream.timestamps->echo = accepted.timestamps->value;
  } else {
    stream.timestamps.reset();
  }
  entry.client_next.set(stream.first + stream.size + (stream.has_fin ? 1U : 0U));
  entry.client_closed.set(stream.has_fin);
  entry.owes_origin.set(stream.acknowledged > 0);
  entry.state.set(Translation::State::open);

  connection.binding = Binding::bound;
  state_.stats.spliced.add();
  stream.origin_mss = std::clamp<std::uint16_t>(accepted.mss.value_or(536), 64, 1460);
  // The client has sized its own segments for the path, which the origin's MSS may not reflect.
  stream.origin_mss = std::min<std::uint16_t>(stream.origin_mss, connection.options.mss);
  stream.attempts = 0;
  send_kept(pending, entry);
}

// The first segment also completes the handshake.
void OriginConnector::send_kept(PendingSplice& pending, Translation& entry) {
  PendingSplice::Stream& stream = pending.stream;
  std::array<std::uint8_t, 1460> buffer;
  const std::size_t most = stream.origin_mss - (stream.timestamps ? kTimestampsSize : 0U);
  do {
    stream.due = state_.poll.now;
    if (!state_.poll.out->has_room_for_data()) return;
    const Bytes payload = state_.pending_splices.read(pending, stream.sent, std::span{buffer}.first(most));
    const bool is_last = stream.sent + payload.size() == stream.size;
    const auto flags = static_cast<std::uint8_t>(net::kAck | (is_last && !payload.empty() ? net::kPsh : 0) |
                                                 (is_last && stream.has_fin ? net::kFin : 0));
    state_.reply_writer.send_onward(entry,
                                    {.seq = stream.first + stream.sent + entry.client_shift.get(),
                                     .ack = stream.connection->acked - entry.origin_shift.get(),
                                     .flags = flags,
                                     .window = window_of(stream, entry.options.get().client_scale_at_origin),
                                     .options = {.timestamps = stream.timestamps},
                                     .payload = payload});
    stream.sent += static_cast<std::uint32_t>(payload.size());
  } while (stream.sent < stream.size);
  stream.acknowledged > 0 ? schedule(stream) : state_.pending_splices.release(*stream.connection);
}

void OriginConnector::run_timers() {
  constexpr int at_once = 16;
  for (int visited = 0; visited < at_once && state_.poll.out->has_room_for_data(); ++visited) {
    PendingSplice* pending = state_.pending_splices.next_with_timer();
    if (pending == nullptr) return;
    on_timer(*pending);
  }
}

void OriginConnector::on_timer(PendingSplice& pending) {
  PendingSplice::Stream& stream = pending.stream;
  Connection& connection = *stream.connection;
  const bool is_due = stream.due <= state_.poll.now;
  if (!is_due && !connection.is_bound()) return;
  Translation* entry = state_.translations.find(stream.key);
  if (entry == nullptr || entry->is_closed()) {
    return connection.is_bound() ? state_.pending_splices.release(connection)
                                 : tracker_.end(connection, Connection::State::ended);
  }

  const auto arrived = static_cast<std::uint32_t>(std::max(entry->origin_ack.get() - stream.first, 0));
  if (connection.is_bound() && stream.sent == stream.size && arrived >= stream.acknowledged) {
    entry->owes_origin.set(false);
    return state_.pending_splices.release(connection);
  }
  if (!is_due) return;
  if (stream.awaits_inspector) return follow(offers_.on_timer(pending, *entry), stream, *entry);
  if (std::exchange(stream.arrived, arrived) != arrived) stream.attempts = 0;
  if (stream.attempts == kMostAttempts) {
    state_.stats.splices_unanswered.add();
    return abort(connection, true);
  }
  if (!connection.is_bound()) return send_syn(stream, *entry);
  if (stream.sent == stream.size) stream.sent = arrived;
  send_kept(pending, *entry);
}

void OriginConnector::abort(Connection& connection, bool reset_client) {
  if (reset_client) {
    state_.reply_writer.send_spliced(state_.connections.detail_of(connection).link, connection.flow,
                                     Toward::client, {.seq = connection.acked, .flags = net::kRst});
  }
  tracker_.reset_origin(connection, connection.next);
  tracker_.end(connection, Connection::State::ended);
}

}  // namespace seawall::engine
