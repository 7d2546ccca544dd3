#pragma once

#include <string_view>
#include <vector>

#include "seawall/table/connection_table.hpp"

namespace seawall::engine {

// Holds the start of a request's head until its end comes. When all are in use they are taken over in
// turn: a real head is whole within a round trip.
class HeadBuffers {
 public:
  static constexpr std::size_t kLongestHead = 16 * 1024;

  HeadBuffers(std::size_t count, table::ConnectionTable& connections, table::TableStats& stats);

  void begin(table::Connection& connection);
  // Whether a connection that is collecting still has its buffer.
  bool has(const table::Connection& connection) { return buffer_of(connection).owner == &connection; }
  // False if the head would be too long.
  bool append(const table::Connection& connection, Bytes bytes);
  // Good until the next begin().
  Bytes bytes_of(const table::Connection& connection);
  void release(table::Connection& connection);

 private:
  struct Buffer {
    const table::Connection* owner = nullptr;
    std::size_t size = 0;
    std::array<std::uint8_t, kLongestHead> bytes{};
  };

  Buffer& buffer_of(const table::Connection& connection) {
    return buffers_[connections_.detail_of(connection).head_buffer];
  }

  HugeArray<Buffer> buffers_;
  std::vector<std::uint32_t> free_;
  std::uint32_t next_victim_ = 0;
  table::ConnectionTable& connections_;
  table::TableStats& stats_;
};

}  // namespace seawall::engine
