#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

namespace seawall::app {

// "1 packet", "2 packets".
inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many = {}) {
  if (count == 1) return fmt::format("1 {}", one);
  return many.empty() ? fmt::format("{} {}s", count, one) : fmt::format("{} {}", count, many);
}

std::string joined(const auto& items, std::string_view separator) {
  return fmt::format("{}", fmt::join(items, separator));
}

inline void print_warnings(const std::vector<std::string>& warnings) {
  std::fflush(stdout);  // Keeps the order when both streams go to one place.
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
}

}  // namespace seawall::app
