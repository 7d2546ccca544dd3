#pragma once

#include <bitset>
#include <map>

#include "filters/paths.hpp"

namespace seawall::filters {

using ByteSet = std::bitset<256>;

// A byte of a packet.
struct ByteKey {
  Field::Base base = Field::Base::network;
  std::uint32_t offset = 0;
  // If set, the key is only about packets with this value in the byte before. So a pattern can say "not port
  // 443".
  std::optional<std::uint8_t> after;

  friend auto operator<=>(const ByteKey&, const ByteKey&) = default;
};

// The values that some bytes of a packet must have.
using BytePattern = std::map<ByteKey, ByteSet>;

// A few patterns, of which every matching packet of that IP version fits one. Other packets may fit too.
std::vector<BytePattern> patterns_of(const Bytecode& code, bool is_v4);
// False only if no packet fits both.
bool may_overlap(const BytePattern& one, const BytePattern& other);

}  // namespace seawall::filters
