#pragma once

#include <array>
#include <span>

#include "filters/byte_pattern.hpp"

namespace seawall::filters {

// Holds a packet against up to 64 patterns at once, with one table look-up for each byte that they test. So
// most packets run no program at all.
class Preselector {
 public:
  static constexpr std::size_t kMostPatterns = 64;
  using Patterns = std::span<const BytePattern* const>;

  Preselector(Patterns patterns, bool is_v4);

  // `candidates` has a bit for each pattern. Clears most of those that the packet does not fit. Which look-up
  // clears the last is hard to predict, so it makes many between two branches.
  [[gnu::always_inline]] std::uint64_t narrow(IpPacket packet, std::uint64_t candidates) const {
    // A pattern that tests a byte past the end cannot match, so any other byte will do in its place.
    const auto byte_at = [&](std::uint32_t offset) { return packet.data[std::min(offset, packet.size - 1)]; };
    const std::uint32_t header_size = (packet.data[0] & 0xfU) * 4;
    const std::uint32_t ports = ports_.offset_in(header_size);
    candidates &= by_length_.at(packet.length() >> 8, packet.length() & 0xff) &
                  by_source_port_.at(byte_at(ports), byte_at(ports + 1)) &
                  by_destination_port_.at(byte_at(ports + 2), byte_at(ports + 3));
    for (const Round& round : rounds_) {
#pragma GCC unroll 10
      for (std::size_t index = 0; index < kBytesInRound; ++index)
        candidates &= round.tables[index][byte_at(round.places[index].offset_in(header_size))];
      if (candidates == 0) break;
    }
    return candidates;
  }

 private:
  static constexpr std::size_t kBytesInRound = 10;
  static constexpr std::size_t kMostRounds = 3;

  // By a byte's value, the patterns that allow it.
  using Table = std::array<std::uint64_t, 256>;

  struct Place {
    static Place of(const ByteKey& byte) {
      return {byte.offset, byte.base == Field::Base::transport ? UINT32_MAX : 0};
    }
    std::uint32_t offset_in(std::uint32_t header_size) const { return offset + (header_size & header_mask); }

    std::uint32_t offset = 0;
    std::uint32_t header_mask = 0;
  };

  struct Round {
    std::array<Place, kBytesInRound> places{};
    std::array<Table, kBytesInRound> tables{};
  };

  // For a number of two bytes.
  class PairTable {
   public:
    PairTable(Patterns patterns, const ByteKey& first);

    std::uint64_t at(std::uint32_t high, std::uint32_t low) const {
      return by_high_[high] & by_low_[choice_[high]][low];
    }

   private:
    Table by_high_;
    std::array<std::uint16_t, 256> choice_{};
    std::vector<Table> by_low_;  // The first is for the high bytes that no key is `after`.
  };

  static Table table_of(Patterns patterns, const ByteKey& byte);

  Place ports_;
  PairTable by_length_;
  PairTable by_source_port_;
  PairTable by_destination_port_;
  std::vector<Round> rounds_;
};

}  // namespace seawall::filters
