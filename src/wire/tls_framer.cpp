#include "seawall/wire/tls_framer.hpp"

#include <algorithm>
#include <string_view>

namespace seawall::wire {
namespace {

constexpr std::uint32_t kFullRecord = 1 << 14;
constexpr std::uint32_t kLargestRecord = kFullRecord + 2048;  // RFC 5246 6.2.3.
constexpr std::string_view kApplicationData = "\x17\x03\x03";

}  // namespace

std::uint32_t TlsFramer::feed(Bytes bytes) {
  std::uint32_t records = 0;
  while (!bytes.empty()) {
    if (lost_) {
      const std::size_t found = as_text(bytes).find(kApplicationData);
      if (found == std::string_view::npos) break;
      bytes = bytes.subspan(found);
      lost_ = false;
    }
    if (header_seen_ == 0 && record_left_ > 0) {
      const auto inside = static_cast<std::uint16_t>(std::min<std::size_t>(record_left_, bytes.size()));
      record_left_ -= inside;
      bytes = bytes.subspan(inside);
      continue;
    }
    if (take_header_byte(bytes[0])) ++records;
    bytes = bytes.subspan(1);
  }
  return records;
}

// True if it completes the header of a record that counts.
bool TlsFramer::take_header_byte(std::uint8_t byte) {
  const std::uint8_t index = header_seen_++;
  if (index >= 3) record_left_ = static_cast<std::uint16_t>(record_left_ << 8 | byte);
  const bool plausible = (index != 0 || (byte >= 20 && byte <= 24)) && (index != 1 || byte == 3) &&
                         (index != 2 || byte <= 4) && record_left_ <= kLargestRecord;
  if (!plausible) lose_place();
  if (!plausible || index < 4) return false;

  header_seen_ = 0;
  // What is left over after a full record is the tail of a large write, not a request.
  const bool counts = record_left_ < kSmallRecord && !after_full_record_;
  after_full_record_ = record_left_ >= kFullRecord;
  return counts;
}

void TlsFramer::skip(std::uint32_t bytes) {
  if (header_seen_ != 0 || bytes > record_left_) return lose_place();
  record_left_ = static_cast<std::uint16_t>(record_left_ - bytes);
}

void TlsFramer::lose_place() {
  *this = {};
  lost_ = true;
}

}  // namespace seawall::wire
