#pragma once

#include <optional>
#include <vector>

#include "filters/bytecode.hpp"

// What a program tests, worked out from its instructions.
namespace seawall::filters {

// A big-endian number in a packet.
struct Field {
  // `transport` is the end of the IPv4 header. `length` stands for `len`, as if it were four bytes somewhere.
  enum class Base : std::uint8_t { network, transport, length };

  Base base = Base::network;
  std::uint32_t offset = 0;
  std::uint32_t size = 1;

  friend auto operator<=>(const Field&, const Field&) = default;
};

// Whether the field's bits under `mask` lie from `low` to `high`.
struct Condition {
  Field field;
  std::uint32_t mask = 0;
  std::uint32_t low = 0;
  std::uint32_t high = 0;
  bool negated = false;

  bool holds(std::uint32_t value) const {
    return ((value & mask) >= low && (value & mask) <= high) != negated;
  }

  friend auto operator<=>(const Condition&, const Condition&) = default;
};

// One way through a program to a match. It has a condition on each field that it reads, if only one that
// always holds, since a packet without that field does not match.
struct Path {
  std::vector<Condition> conditions;
  bool is_exact = true;  // False if it also tests what a Condition cannot say.
};

// Every packet of that IP version that matches takes one of them. Nothing if they are too many.
std::optional<std::vector<Path>> matching_paths(const Bytecode& code, bool is_v4);

}  // namespace seawall::filters
