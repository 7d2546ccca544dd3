#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

// Packets and requests as rows of numbers, which is all that the search for a signature knows of them.
namespace seawall::learning {

inline constexpr std::size_t kMostFields = 19;

struct Features {
  void set(std::size_t field, std::uint32_t value) {
    present |= 1U << field;
    values[field] = value;
  }
  bool has(std::size_t field) const { return (present >> field & 1) != 0; }

  std::uint32_t present = 0;  // A bit for each field.
  std::array<std::uint32_t, kMostFields> values{};
};

// A field is within a range, both ends included.
struct Term {
  std::size_t field = 0;
  std::uint32_t low = 0;
  std::uint32_t high = 0;

  bool matches(const Features& row) const {
    return row.has(field) && low <= row.values[field] && row.values[field] <= high;
  }
  friend auto operator<=>(const Term&, const Term&) = default;
};

using Conjunction = std::vector<Term>;

inline bool matches(const Conjunction& terms, const Features& row) {
  return std::ranges::all_of(terms, [&](const Term& term) { return term.matches(row); });
}

// How the search may use a field. Field 0 is a row's kind, on which the other fields' meanings depend, and
// is in every conjunction.
struct FieldInfo {
  // The search prefers the cheapest. 1 is for what FlowSpec can express, and 2 or more for what varies most
  // by chance.
  double cost = 1;
  std::uint32_t largest = 0;  // Of a field in which ranges make sense. Otherwise 0.
};

}  // namespace seawall::learning
