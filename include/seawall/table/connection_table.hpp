#pragma once

#include "seawall/base/time.hpp"
#include "seawall/table/half_open_table.hpp"
#include "seawall/table/slot_table.hpp"
#include "seawall/wire/flow.hpp"
#include "seawall/wire/http_framer.hpp"
#include "seawall/wire/tls_framer.hpp"

namespace seawall::table {

// What every packet of a proven connection needs, in one cache line.
struct alignas(kCacheLine) Connection {
  enum class State : std::uint8_t {
    open,
    answering,  // The origin is out of it, and the slow path speaks to the client.
    ended,      // Both ends were reset.
  };

  [[no_unique_address]] wire::Flow flow;
  wire::Seq next;         // The client's next byte.
  wire::Seq acked;        // How much of the origin's stream the client has acknowledged.
  wire::Seq request_ack;  // The same when its last request began.
  std::uint32_t last_seen = 0;
  wire::TlsFramer tls;
  wire::HttpFramer http;
  State state = State::open;
  PeerOptions options;
  bool closing : 1 = false;
  bool reopened : 1 = false;  // A SYN has come for the same addresses and ports.
  bool pipelined : 1 = false;
  bool unproven : 1 = false;  // With one-way routing, only the client's side of the handshake was seen.
  bool picked_up : 1 = false;
  bool counted : 1 = false;      // Among its client's open connections.
  bool silent : 1 = false;       // It has sent nothing since its handshake.
  bool unfinished : 1 = false;   // It is in the middle of a request.
  bool collecting : 1 = false;   // A head buffer has the start of that request.
  bool origin_full : 1 = false;  // The origin has shut its window, so the client is not the slow one.
  bool verified : 1 = false;     // Its client was, in the second `last_seen`.
  bool held : 1 = false;         // A rule delays its request, until `held_until`.
  bool outbound : 1 = false;     // The origin opened it, so it is not read whatever its port.
};
static_assert(sizeof(Connection) == kCacheLine);

// What only some packets need.
struct alignas(kCacheLine) ConnectionDetail {
  wire::Link link;
  // Where a TLS stream has bytes that later ones overtook.
  wire::Seq gap_start;
  wire::Seq gap_end;
  std::uint32_t head_buffer = 0;
  Instant deadline;  // While the connection is silent or unfinished.
  Instant held_until;
  std::uint64_t body_size = 0;
  wire::HttpFramer::Spill http;
};

class ConnectionTable : public SlotTable<Connection> {
 public:
  ConnectionTable(std::size_t size, TableStats& stats) : SlotTable(size, stats), details_(capacity()) {}

  Connection* find(Key key, const wire::Flow& flow) {
    return SlotTable::find(key, [&](const Connection& connection) { return connection.flow == flow; });
  }
  ConnectionDetail& detail_of(const Connection& connection) { return details_[index_of(connection)]; }

 private:
  HugeArray<ConnectionDetail> details_;
};

}  // namespace seawall::table
