#pragma once

#include <cstdint>

#include "seawall/base/bytes.hpp"

namespace seawall::wire {

// Counts the small records in a client's TLS stream, from their cleartext headers (RFC 8446 5.1).
class TlsFramer {
 public:
  static constexpr std::uint32_t kSmallRecord = 4096;

  // Returns how many small records' headers the bytes complete.
  std::uint32_t feed(Bytes bytes);
  // Bytes that were not seen.
  void skip(std::uint32_t bytes);
  // Until something is found that looks like a header of application data.
  void lose_place();

  // The records in bytes from anywhere in a stream.
  static std::uint32_t count_in(Bytes bytes) {
    TlsFramer framer;
    framer.lose_place();
    return framer.feed(bytes);
  }

 private:
  bool take_header_byte(std::uint8_t byte);

  std::uint16_t record_left_ = 0;
  std::uint8_t header_seen_ = 0;
  bool lost_ : 1 = false;
  bool after_full_record_ : 1 = false;
};

}  // namespace seawall::wire
