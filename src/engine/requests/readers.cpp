#include "engine/requests/readers.hpp"

#include <utility>

#include "engine/sites/site_selector.hpp"

namespace seawall::engine {
namespace {

using namespace std::string_view_literals;

// The cap bounds how many of an upload's records later responses can turn into requests.
void add_unanswered(std::uint8_t& unanswered, std::uint32_t records) {
  constexpr std::uint32_t most = 64;
  unanswered = static_cast<std::uint8_t>(std::min(unanswered + records, most));
}

}  // namespace

// False if the segment must wait for what comes before it.
bool HttpReader::skip_gap(const PacketContext& context, Connection& connection, std::uint32_t gap,
                          SlowAttackGuard::Progress& progress) {
  http::HttpFramer& framer = connection.http;
  http::HttpFramer::ParserState& parser_state = state_.connections.detail_of(connection).http;
  if (gap <= framer.body_ahead(parser_state)) {
    framer.skip_body(gap, parser_state);
    progress.body_bytes = gap;
    return true;
  }
  const bool open = connection.state == Connection::State::open;
  if (framer.needs_order() && open && !context.forwards_anyway()) return false;
  framer.lose_sync();
  return true;
}

ReadResult HttpReader::read(PacketContext& context, Connection& connection, std::uint32_t skipped) {
  const net::Packet& packet = context.packet;
  http::HttpFramer& framer = connection.http;
  const bool open = connection.state == Connection::State::open;
  const bool need_heads = open && requests_.need_heads(context, connection);
  requests_.begin_packet();
  // The rest of such a segment is in fragments, which are not read.
  if (packet.fragmented && (need_heads || framer.speaks_http2()) && !context.forwards_anyway())
    return {.unread = true};

  SlowAttackGuard::Progress progress;
  const std::int32_t gap = packet.seq() - connection.next;
  if (gap > 0 && !skip_gap(context, connection, static_cast<std::uint32_t>(gap), progress))
    return {.unread = true};

  Bytes rest = payload_from(packet, connection.next + skipped);
  if (rest.empty()) return {};
  const bool at_head = gap >= 0 && !framer.in_body();
  const std::uint8_t* body_from = rest.data();
  http::HttpFramer::ParserState& parser_state = state_.connections.detail_of(connection).http;
  ReadResult result{.is_counted = context.shared && need_heads};
  unsigned pieces = 0;
  earlier_head_ = {};
  while (const std::optional<http::HeadPiece> piece = framer.next(rest, parser_state)) {
    ++pieces;
    result.count += piece->begins ? 1 : 0;
    progress = {.began = progress.began || piece->begins, .head_ended = piece->ends};
    body_from = rest.data();
    if (piece->compressed) [[unlikely]] {
      if (open) record_refusal(decode(context, connection, *piece, result.count), result);
      continue;
    }
    if (piece->begins) connection.asked_head = as_text(piece->bytes).starts_with("HEAD ");
    if (result.refused || !open) continue;
    need_heads ? record_refusal(decide_piece(context, connection, *piece, result.count), result)
               : sample_piece(context, connection, *piece);
  }
  if (packet.fragmented) [[unlikely]] {
    framer.lose_sync();
    framer.expect_request();
  }

  progress.body_bytes +=
      static_cast<std::uint64_t>(packet.payload().data() + packet.payload_size - body_from);
  if (open && (connection.unfinished || !framer.between_requests() || progress.body_bytes > 0)) [[unlikely]] {
    // What the client has acknowledged meanwhile was a 100 Continue, and not yet the response.
    if (connection.unfinished && framer.between_requests() && parser_state.expects_continue &&
        result.count == 0)
      connection.request_ack = packet.ack();
    const std::optional<Refusal> refusal = guard_.on_progress(context, connection, progress);
    if (framer.in_head() || !SiteSelector{state_}.is_for_lenient_site(context, connection))
      record_refusal(refusal, result);
  }

  if (result.count > 0) {
    if (pieces > 1) connection.pipelined = true;
    record_request(packet, connection);
  }
  result.answerable = at_head && pieces == 1 && !connection.pipelined && !framer.unreadable() &&
                      !packet.fragmented && !framer.speaks_http2();
  return result;
}

std::optional<Refusal> HttpReader::decide_piece(PacketContext& context, Connection& connection,
                                                const http::HeadPiece& piece, std::uint32_t uncounted) {
  if (piece.begins && piece.ends && piece.bytes.size() <= HeadBuffers::kLongestHead) [[likely]] {
    return requests_.decide(context, connection, http::RequestHead{as_text(piece.bytes)}, uncounted);
  }
  if (piece.ends || connection.http.in_head()) return collect(context, connection, piece, uncounted);

  // The head will never be whole: llhttp gave up on it, or it is the preface of HTTP/2.
  state_.heads.release(connection);
  if (connection.http.speaks_http2()) return std::nullopt;
  return requests_.decide_unreadable(context, connection);
}

// A head in several segments is joined here too, or its sample would have another order of headers than it
// has under a defence. Nothing is refused for it.
void HttpReader::sample_piece(const PacketContext& context, Connection& connection,
                              const http::HeadPiece& piece) {
  HeadBuffers& heads = state_.heads;
  if (piece.begins && piece.ends) [[likely]]
    return requests_.sample_unread(context, connection, piece.bytes);
  const bool goes_on = !piece.ends && connection.http.in_head();
  if (piece.begins && goes_on && !connection.unproven) heads.begin(connection);
  if (!connection.collecting) return;
  const bool is_kept = heads.has(connection) &&
                       heads.bytes_of(connection).size() + piece.bytes.size() <= HeadBuffers::kUsualHead &&
                       heads.append(connection, piece.bytes);
  if (is_kept && goes_on) return;
  requests_.sample_unread(context, connection, is_kept && piece.ends ? heads.bytes_of(connection) : Bytes{});
  heads.release(connection);
}

// A decoder must see every block of its connection, or none.
std::optional<Refusal> HttpReader::decode(PacketContext& context, Connection& connection,
                                          const http::HeadPiece& piece, std::uint32_t uncounted) {
  // One stream cannot be refused alone, and a proxy's connection carries many clients' streams.
  if (!context.shared && requests_.carries_many_clients(context, connection)) {
    if (piece.begins || piece.first_block) state_.count_unnamed(context.who.client.subnet());
    return std::nullopt;
  }
  const bool need_heads = requests_.need_heads(context, connection);
  ConnectionDetail& detail = state_.connections.detail_of(connection);
  HpackDecoders::Decoder*& decoder = detail.decoder;
  if (piece.first_block && need_heads && decoder == nullptr) decoder = state_.decoders.open();
  // The second half of the decoders' memory is kept for clients with few connections.
  if (decoder != nullptr && state_.decoders.is_half_full() &&
      state_.clients.holds_more_than(context.who, detail.service, CappedResource::open,
                                     {.client = 8, .subnet = 32})) {
    state_.decoders.close(std::exchange(decoder, nullptr));
    return Refusal::reset_only(Reason::unreadable_request);
  }
  const bool begins = need_heads && (piece.begins || piece.first_block);
  if (piece.begins && !need_heads) requests_.sample_unread(context, connection, {});
  if (decoder == nullptr) return begins ? requests_.decide_unreadable(context, connection) : std::nullopt;

  HeadBuffers& heads = state_.heads;
  if (begins) heads.begin(connection);
  detail.body_size = (begins ? 0 : detail.body_size) + piece.bytes.size();
  // One byte can stand for a field of many thousands, so a long head must also be long on the wire.
  const std::size_t longest = HeadBuffers::kUsualHead + 2 * detail.body_size;
  bool whole = connection.collecting && heads.has(connection);
  using Kind = HpackDecoders::Step::Kind;
  HpackDecoders::Step step;
  Bytes rest = piece.bytes;
  while ((step = HpackDecoders::next(decoder, rest, piece.ends)).kind == Kind::field) {
    for (const std::string_view part : {step.name, ": "sv, step.value, "\r\n"sv})
      whole = whole && heads.append(connection, as_bytes(part));
    whole = whole && heads.bytes_of(connection).size() <= longest;
  }

  std::optional<Refusal> refusal;
  if (step.kind == Kind::failed) state_.decoders.close(std::exchange(decoder, nullptr));
  if (!connection.collecting) return refusal;
  if (!whole || step.kind == Kind::failed) {
    refusal = Refusal::reset_only(Reason::unreadable_request);
  } else if (piece.ends) {
    refusal = requests_.decide(context, connection,
                               http::RequestHead::of_fields(as_text(heads.bytes_of(connection))), uncounted);
  }
  if (refusal || piece.ends) heads.release(connection);
  return refusal;
}

// The origin gets the start of a head as it comes. Only its end is withheld, without which it is no request.
std::optional<Refusal> HttpReader::collect(PacketContext& context, Connection& connection,
                                           const http::HeadPiece& piece, std::uint32_t uncounted) {
  HeadBuffers& heads = state_.heads;
  if (piece.begins) heads.begin(connection);
  // It began before there was reason to read heads.
  if (!connection.collecting) return std::nullopt;
  if (!heads.has(connection)) return Refusal::reset_only(Reason::unreadable_request);

  const Bytes earlier = heads.bytes_of(connection);
  std::optional<Refusal> refusal;
  const bool fits = heads.append(connection, piece.bytes);
  const std::string_view text = as_text(heads.bytes_of(connection));
  if (!fits) {
    // Its whole lines tell which rules apply. But the client that a proxy names may come in a later line.
    const http::RequestHead start{text.substr(0, text.rfind('\n') + 1)};
    refusal = start.host().empty() || context.proxied
                  ? Refusal::with_response(Reason::head_too_large, SlowPathRequest::Answer::head_too_large)
                  : requests_.decide(context, connection, start, uncounted);
  } else if (piece.ends) {
    refusal = requests_.decide(context, connection, http::RequestHead{text}, uncounted);
  }
  if (refusal) earlier_head_ = earlier;
  if (refusal || piece.ends || !fits) heads.release(connection);
  return refusal;
}

ReadResult read_tls(const net::Packet& packet, Connection& connection, ConnectionDetail& detail,
                    std::uint32_t skipped) {
  ReadResult result;
  if (const std::int32_t gap = packet.seq() - connection.next; gap != 0) [[unlikely]] {
    const bool gap_open =
        detail.gap_start != detail.gap_end && detail.gap_end.distance_to(connection.next) <= kWidestWindow;
    if (gap > 0) {
      connection.tls.skip(static_cast<std::uint32_t>(gap));
      if (!gap_open) detail.gap_start = connection.next;
      detail.gap_end = packet.seq();
    } else if (gap_open && packet.seq().before(detail.gap_end)) {
      const Bytes late = payload_from(packet, detail.gap_start);
      const net::Seq from = packet.seq() + static_cast<std::uint32_t>(packet.payload_size - late.size());
      const auto size = std::min(static_cast<std::uint32_t>(late.size()), from.distance_to(detail.gap_end));
      result.count = net::TlsFramer::count_in(late.first(size));
      if (from == detail.gap_start) detail.gap_start += size;
    }
  }
  const net::TlsRecords records = connection.tls.feed(payload_from(packet, connection.next + skipped));
  if (records.small + records.large == 0) return result;
  add_unanswered(detail.unanswered_small, records.small);
  add_unanswered(detail.unanswered_large, records.large);
  result.count += records.small + std::exchange(detail.answered_large, 0);
  return result;
}

// Small records have been counted already, so they take the responses first.
void count_tls_responses(std::uint32_t responses, ConnectionDetail& detail) {
  const auto answer = [&](std::uint8_t& unanswered) {
    const auto answered = static_cast<std::uint8_t>(std::min<std::uint32_t>(responses, unanswered));
    unanswered -= answered;
    responses -= answered;
    return answered;
  };
  answer(detail.unanswered_small);
  detail.answered_large += answer(detail.unanswered_large);
}

}  // namespace seawall::engine
