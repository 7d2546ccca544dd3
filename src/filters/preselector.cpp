#include "filters/preselector.hpp"

namespace seawall::filters {
namespace {

using enum Field::Base;

// Where an expression looks for the ports.
ByteKey port_byte(bool is_v4, std::uint32_t index) {
  return is_v4 ? ByteKey{transport, index} : ByteKey{network, std::uint32_t{sizeof(net::Ipv6Header)} + index};
}

// A guess at the share of packets that the pattern's test of a byte lets through. Traffic is far from
// uniform: zeros are common, and the IP header's first bytes have few values.
double share_passing(const BytePattern& pattern, const ByteKey& byte) {
  const auto test = pattern.find(byte);
  if (test == pattern.end()) return 1;
  const bool is_early = byte.base == network && byte.offset < 10;
  const bool allows_usual =
      is_early && byte.offset == 0 ? test->second[0x45] || test->second[0x60] : test->second[0];
  const double least = allows_usual ? (is_early ? 0.99 : 0.5) : is_early && byte.offset > 5 ? 0.3 : 0.02;
  return std::max(least, static_cast<double>(test->second.count()) / 256);
}

// The bytes that the patterns test beside the length and the ports. Those that should rule out the most are
// first.
std::vector<ByteKey> best_bytes(Preselector::Patterns patterns, bool is_v4, std::size_t most) {
  std::vector<double> passing(patterns.size(), 1);
  const auto apply = [&](const ByteKey& byte) {
    for (std::size_t index = 0; index < patterns.size(); ++index)
      passing[index] *= share_passing(*patterns[index], byte);
  };
  // Not the destination port, which is often the one that the traffic goes to.
  for (const ByteKey& byte : {ByteKey{length, 2}, port_byte(is_v4, 0), port_byte(is_v4, 1)}) apply(byte);

  std::vector<ByteKey> chosen;
  const auto is_open = [&](const ByteKey& byte) {
    const bool is_port = byte >= port_byte(is_v4, 0) && byte <= port_byte(is_v4, 3);
    return !byte.after && byte.base != length && !is_port && std::ranges::count(chosen, byte) == 0;
  };
  while (chosen.size() < most) {
    std::map<ByteKey, double> gains;
    for (std::size_t index = 0; index < patterns.size(); ++index) {
      for (const auto& [byte, values] : *patterns[index]) {
        if (is_open(byte)) gains[byte] += passing[index] * (1 - share_passing(*patterns[index], byte));
      }
    }
    if (gains.empty()) break;
    chosen.push_back(
        std::ranges::max_element(gains, {}, [](const auto& gain) { return gain.second; })->first);
    apply(chosen.back());
  }
  return chosen;
}

}  // namespace

Preselector::Table Preselector::table_of(Patterns patterns, const ByteKey& byte) {
  Table table;
  table.fill(~0ULL);
  for (std::size_t index = 0; index < patterns.size(); ++index) {
    const auto test = patterns[index]->find(byte);
    if (test == patterns[index]->end()) continue;
    for (std::size_t value = 0; value < table.size(); ++value)
      table[value] &= ~(std::uint64_t{!test->second[value]} << index);
  }
  return table;
}

Preselector::PairTable::PairTable(Patterns patterns, const ByteKey& first)
    : by_high_(table_of(patterns, first)), by_low_{table_of(patterns, {first.base, first.offset + 1})} {
  for (const BytePattern* pattern : patterns) {
    for (const auto& [byte, values] : *pattern) {
      if (byte.base != first.base || byte.offset != first.offset + 1 || !byte.after ||
          choice_[*byte.after] != 0)
        continue;
      choice_[*byte.after] = static_cast<std::uint16_t>(by_low_.size());
      Table& table = by_low_.emplace_back(table_of(patterns, byte));
      for (std::size_t value = 0; value < table.size(); ++value) table[value] &= by_low_[0][value];
    }
  }
}

Preselector::Preselector(Patterns patterns, bool is_v4)
    : ports_(Place::of(port_byte(is_v4, 0))),
      by_length_(patterns, {length, 2}),
      by_source_port_(patterns, port_byte(is_v4, 0)),
      by_destination_port_(patterns, port_byte(is_v4, 2)) {
  const std::vector<ByteKey> bytes = best_bytes(patterns, is_v4, kMostRounds * kBytesInRound);
  rounds_.resize((bytes.size() + kBytesInRound - 1) / kBytesInRound);
  for (std::size_t place = 0; place < rounds_.size() * kBytesInRound; ++place) {
    const ByteKey& byte = bytes[std::min(place, bytes.size() - 1)];  // The last fills up its round.
    Round& round = rounds_[place / kBytesInRound];
    round.places[place % kBytesInRound] = Place::of(byte);
    round.tables[place % kBytesInRound] = table_of(patterns, byte);
  }
}

}  // namespace seawall::filters
