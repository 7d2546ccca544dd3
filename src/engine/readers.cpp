#include "seawall/engine/readers.hpp"

namespace seawall::engine {

// False if the segment must wait for what comes before it.
bool HttpReader::cross_gap(const Arrival& arrival, table::Connection& connection, std::uint32_t gap,
                           SlowGuard::Progress& progress) {
  wire::HttpFramer& framer = connection.http;
  wire::HttpFramer::Spill& spill = state_.connections.detail_of(connection).http;
  if (gap <= framer.body_ahead(spill)) {
    framer.skip_body(gap, spill);
    progress.body_bytes = gap;
    return true;
  }
  const bool open = connection.state == table::Connection::State::open;
  if (framer.needs_order() && open && !state_.turn.forwards_anyway(arrival)) return false;
  framer.lose_place();
  return true;
}

Reading HttpReader::read(Arrival& arrival, table::Connection& connection) {
  const wire::Packet& packet = arrival.packet;
  wire::HttpFramer& framer = connection.http;
  const bool open = connection.state == table::Connection::State::open;
  const bool examining = open && requests_.need_heads(arrival, connection);
  // The rest of such a segment is in fragments, which are not read.
  if (packet.fragmented && examining && !state_.turn.forwards_anyway(arrival)) return {.unread = true};

  SlowGuard::Progress progress;
  const std::int32_t gap = packet.seq() - connection.next;
  if (gap > 0 && !cross_gap(arrival, connection, static_cast<std::uint32_t>(gap), progress))
    return {.unread = true};

  Bytes rest = payload_from(packet, connection.next);
  if (rest.empty()) return {};
  const bool at_head = gap >= 0 && !framer.in_body();
  const std::uint8_t* body_from = rest.data();
  wire::HttpFramer::Spill& spill = state_.connections.detail_of(connection).http;
  Reading reading;
  unsigned pieces = 0;
  earlier_head_ = {};
  while (const std::optional<wire::HeadPiece> piece = framer.next(rest, spill)) {
    ++pieces;
    reading.count += piece->begins ? 1 : 0;
    progress = {.began = progress.began || piece->begins, .head_ended = piece->ends};
    body_from = rest.data();
    if ((examining || connection.collecting) && !reading.refused)
      keep(examine(arrival, connection, *piece), reading);
  }
  if (packet.fragmented) [[unlikely]] {
    framer.lose_place();
    framer.expect_request();
  }

  progress.body_bytes +=
      static_cast<std::uint64_t>(packet.payload().data() + packet.payload_size - body_from);
  if (open && (connection.unfinished || !framer.between_requests() || progress.body_bytes > 0)) [[unlikely]] {
    keep(guard_.on_progress(arrival, connection, progress), reading);
  }

  if (reading.count > 0) {
    if (pieces > 1) connection.pipelined = true;
    note_request(packet, connection);
  }
  reading.answerable =
      at_head && pieces == 1 && !connection.pipelined && !framer.unreadable() && !packet.fragmented;
  return reading;
}

std::optional<Refusal> HttpReader::examine(Arrival& arrival, table::Connection& connection,
                                           const wire::HeadPiece& piece) {
  if (piece.begins && piece.ends && piece.bytes.size() <= HeadBuffers::kLongestHead) [[likely]] {
    return requests_.judge(arrival, connection, as_text(piece.bytes));
  }
  if (piece.ends || connection.http.in_head()) return collect(arrival, connection, piece);

  // The head will never be whole: llhttp gave up on it, or it is the preface of HTTP/2.
  state_.heads.release(connection);
  const bool harmless =
      arrival.proxied || (connection.http.tunnelled() && !requests_.must_challenge(arrival, connection));
  return harmless ? std::nullopt : std::optional{Refusal::wordless(Reason::unreadable_request)};
}

// The origin gets the start of a head as it comes. Only its end is withheld, without which it is no request.
std::optional<Refusal> HttpReader::collect(Arrival& arrival, table::Connection& connection,
                                           const wire::HeadPiece& piece) {
  HeadBuffers& heads = state_.heads;
  if (piece.begins) heads.begin(connection);
  // It began before there was reason to read heads.
  if (!connection.collecting) return std::nullopt;
  if (!heads.has(connection)) return Refusal::wordless(Reason::unreadable_request);

  const Bytes earlier = heads.bytes_of(connection);
  std::optional<Refusal> refusal;
  if (!heads.append(connection, piece.bytes)) {
    refusal = Refusal::answering(Reason::head_too_large, Referral::Answer::head_too_large);
  } else if (piece.ends) {
    refusal = requests_.judge(arrival, connection, as_text(heads.bytes_of(connection)));
  }
  if (refusal) earlier_head_ = earlier;
  if (refusal || piece.ends) heads.release(connection);
  return refusal;
}

Reading read_tls(const wire::Packet& packet, table::Connection& connection, table::ConnectionDetail& detail) {
  Reading reading;
  if (const std::int32_t gap = packet.seq() - connection.next; gap != 0) [[unlikely]] {
    const bool gap_open =
        detail.gap_start != detail.gap_end && detail.gap_end.distance_to(connection.next) <= kWidestWindow;
    if (gap > 0) {
      connection.tls.skip(static_cast<std::uint32_t>(gap));
      if (!gap_open) detail.gap_start = connection.next;
      detail.gap_end = packet.seq();
    } else if (gap_open && packet.seq().before(detail.gap_end)) {
      const Bytes late = payload_from(packet, detail.gap_start);
      const wire::Seq from = packet.seq() + static_cast<std::uint32_t>(packet.payload_size - late.size());
      const auto size = std::min(static_cast<std::uint32_t>(late.size()), from.distance_to(detail.gap_end));
      reading.count = wire::TlsFramer::count_in(late.first(size));
      if (from == detail.gap_start) detail.gap_start += size;
    }
  }
  reading.count += connection.tls.feed(payload_from(packet, connection.next));
  return reading;
}

}  // namespace seawall::engine
