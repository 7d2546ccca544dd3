#include "seawall/engine/head_buffers.hpp"

#include <numeric>

namespace seawall::engine {

HeadBuffers::HeadBuffers(std::size_t count, table::ConnectionTable& connections, table::TableStats& stats)
    : buffers_(count), free_(count), connections_(connections), stats_(stats) {
  std::iota(free_.begin(), free_.end(), 0);
  stats_.capacity.set(count);
}

void HeadBuffers::begin(table::Connection& connection) {
  release(connection);
  std::uint32_t& index = connections_.detail_of(connection).head_buffer;
  if (free_.empty()) {
    index = next_victim_;
    next_victim_ = static_cast<std::uint32_t>((next_victim_ + 1) % buffers_.size());
    stats_.evicted.add();
  } else {
    index = free_.back();
    free_.pop_back();
    stats_.used.add();
  }
  buffers_[index].owner = &connection;
  buffers_[index].size = 0;
  connection.collecting = true;
}

bool HeadBuffers::append(const table::Connection& connection, Bytes bytes) {
  Buffer& buffer = buffer_of(connection);
  if (bytes.size() > kLongestHead - buffer.size) return false;
  std::ranges::copy(bytes, buffer.bytes.begin() + buffer.size);
  buffer.size += bytes.size();
  return true;
}

Bytes HeadBuffers::bytes_of(const table::Connection& connection) {
  const Buffer& buffer = buffer_of(connection);
  return {buffer.bytes.data(), buffer.size};
}

void HeadBuffers::release(table::Connection& connection) {
  if (!connection.collecting) return;
  connection.collecting = false;
  if (!has(connection)) return;
  buffer_of(connection).owner = nullptr;
  free_.push_back(connections_.detail_of(connection).head_buffer);
  stats_.used.subtract();
}

}  // namespace seawall::engine
