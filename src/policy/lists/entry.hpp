#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "seawall/base/address.hpp"

namespace seawall::policy {

// One address, prefix or range of a list.
struct Entry {
  enum class Form : std::uint8_t { address, prefix, prefix_with_host_bits, range };

  Address first;
  Address last;
  Form form = Form::address;

  // Also reads 192.0.2.1:80, [2001:db8::1]:443, 192.000.002.001, 192.0.2.0/255.255.255.0 and FIRST - LAST.
  static std::optional<Entry> parse(std::string_view text);
  // Empty unless the two are of one family and in order.
  static std::optional<Entry> range(Address first, Address last);
  // Empty unless `mask` is an IPv4 netmask that no sender could have as its address.
  static std::optional<Entry> masked(Address network, Address mask);

  // The fewest prefixes that cover exactly this entry.
  void append_prefixes(std::vector<Prefix>& prefixes) const;
};

// For text that Entry::parse refused: whether it was surely meant as an entry, and whether it may have been.
bool is_broken_entry(std::string_view text);
bool resembles_entry(std::string_view text);

// Whether a column or key of this name holds the first or the last address of a range.
bool names_range_start(std::string_view name);
bool names_range_end(std::string_view name);

}  // namespace seawall::policy
