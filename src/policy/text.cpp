#include "text.hpp"

#include <fmt/core.h>

namespace seawall::policy {

std::string quote(std::string_view text) {
  constexpr std::size_t kLongest = 80;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace seawall::policy
