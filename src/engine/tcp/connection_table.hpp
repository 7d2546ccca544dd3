#pragma once

#include "base/reason.hpp"
#include "base/unit.hpp"
#include "http/http_framer.hpp"
#include "http/response_start.hpp"
#include "net/flow.hpp"
#include "net/tls_framer.hpp"
#include "seawall/base/time.hpp"
#include "tables/half_open_table.hpp"
#include "tables/slot_table.hpp"

struct nghttp2_hd_inflater;

namespace seawall::engine {

struct PendingSplice;

// What every packet of a proven connection needs, in one cache line.
struct alignas(kCacheLine) Connection {
  enum class State : std::uint8_t {
    open,
    answering,  // The origin is out of it, and the slow path speaks to the client.
    ended,      // Both ends were reset.
  };

  // Who the client of an open connection is talking to.
  enum class Binding : std::uint8_t {
    bound,       // The origin.
    reading,     // Seawall, which has completed the handshake. The origin has heard nothing.
    connecting,  // Seawall, whose SYN the origin has not answered yet.
    discarding,  // Seawall for one refused request, and then the origin again.
  };

  [[no_unique_address]] net::Flow flow;
  net::Seq next;         // The client's next byte.
  net::Seq acked;        // How much of the origin's stream the client has acknowledged.
  net::Seq request_ack;  // `acked` when its last request began.
  std::uint32_t last_seen = 0;
  net::TlsFramer tls;
  http::HttpFramer http;
  std::uint8_t credit = 0;  // For packets that carry nothing new. More may be saved in the detail.
  Binding binding : 2 = Binding::bound;
  bool has_pending : 1 = false;    // A PendingSplice.
  bool has_discarded : 1 = false;  // A request, not long ago.
  bool scales_window : 1 = false;  // This and the next are known only of a handshake that Seawall completed.
  bool permits_sack : 1 = false;
  bool inspected : 1 = false;      // It is for the inspector, so its records are not counted.
  bool uninspectable : 1 = false;  // The inspector has passed it untouched, and would again.
  tables::SynOptions options;
  State state : 2 = State::open;
  bool closing : 1 = false;
  bool reopened : 1 = false;  // A SYN has come for the same addresses and ports.
  bool pipelined : 1 = false;
  bool unproven : 1 = false;     // With one-way routing, only the client's side of the handshake was seen.
  bool picked_up : 1 = false;    // It was joined in the middle.
  bool counted : 1 = false;      // Among its client's open connections.
  bool silent : 1 = false;       // It has sent nothing since its handshake.
  bool unfinished : 1 = false;   // It is in the middle of a request.
  bool collecting : 1 = false;   // A head buffer has the start of that request.
  bool origin_full : 1 = false;  // The origin has shut its window, so the client is not the slow one.
  bool verified : 1 = false;     // Its client was verified in the second `last_seen`.
  bool held : 1 = false;         // A rule delays its request, until `held_until`.
  bool outbound : 1 = false;     // The origin opened it, so it is not read whatever its port.
  bool asked_head : 1 = false;   // Its last request was a HEAD, whose response has no body.

  // Whether the origin has taken the connection.
  bool is_bound() const { return binding == Binding::bound || binding == Binding::discarding; }
  bool awaits_binding() const { return state == State::open && !is_bound(); }
};
static_assert(sizeof(Connection) == kCacheLine);

// What a trusted proxy has said of its connection by the PROXY protocol.
enum class ProxyHeaderState : std::uint8_t { unread, no_header, own_connection, named_client };

// The part of a connection's state that only some packets need. The first cache line has all that is set when
// a connection opens.
struct alignas(kCacheLine) ConnectionDetail {
  // A refused request on a connection that goes on.
  struct DiscardedRequest {
    net::Seq start;
    net::Seq end;  // Once it is whole.
    net::Seq response_start;
    std::uint16_t first_bytes = 0;  // Of its first segment.
    std::uint32_t retry_after = 0;
    std::uint64_t rule = 0;
  };

  net::Link link;
  http::ResponseEnd response = http::ResponseEnd::sized;  // How the latest response ends.
  net::Seq origin_next;                                   // As last seen, so it may lag by a few segments.
  net::Seq response_end;                                  // The origin's stream goes on at least to here.
  std::uint16_t saved_credit = 0;
  ServiceId service = kNoService;  // When it was opened.
  Instant deadline;                // While it is silent or unfinished.
  std::uint64_t refused_by = 0;    // The id of the rule whose limit ended it.
  ProxyHeaderState proxy = ProxyHeaderState::unread;
  // TLS records that the origin has not answered yet, and large ones that it has answered.
  std::uint8_t unanswered_small = 0;
  std::uint8_t unanswered_large = 0;
  std::uint8_t answered_large = 0;
  Reason refused_at_opening = Reason::within_limits;  // For the inspector to answer its first request with.
  bool awaits_hello = false;                          // See HelloReader.
  ServiceId site = kNoService;                        // On a shared port, the service that it has last named.

  PendingSplice* pending = nullptr;
  std::uint32_t bind_by = 0;  // The second at which a connection that is reading or discarding is reset.
  // Where a TLS stream has bytes that later ones overtook.
  net::Seq gap_start;
  net::Seq gap_end;
  std::uint32_t head_buffer = 0;
  ServiceId unfinished_at = kNoService;
  Instant held_until;
  std::uint64_t body_size = 0;  // So far. In HTTP/2, of the field block.
  Address proxy_client;
  nghttp2_hd_inflater* decoder = nullptr;  // Of cleartext HTTP/2, while its heads are read.
  DiscardedRequest discarded;
  http::HttpFramer::ParserState http;
};

class ConnectionTable : public tables::SlotTable<Connection> {
 public:
  ConnectionTable(std::size_t size, tables::TableStats& stats)
      : SlotTable(size, stats), details_(capacity()) {}

  Connection* find(tables::Key key, const net::Flow& flow) {
    return SlotTable::find(key, [&](const Connection& connection) { return connection.flow == flow; });
  }
  ConnectionDetail& detail_of(const Connection& connection) { return details_[index_of(connection)]; }

 private:
  HugeArray<ConnectionDetail> details_;
};

}  // namespace seawall::engine
