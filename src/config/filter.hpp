#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/service.hpp"
#include "seawall/base/time.hpp"

namespace seawall::config {

enum class FilterAction : std::uint8_t { drop, pass, limit };

constexpr std::string_view name_of(FilterAction action) {
  constexpr std::array<std::string_view, 3> names{"drop", "pass", "limit"};
  return names[static_cast<std::size_t>(action)];
}

constexpr std::optional<FilterAction> filter_action_named(std::string_view name) {
  for (const FilterAction action : {FilterAction::drop, FilterAction::pass, FilterAction::limit}) {
    if (name == name_of(action)) return action;
  }
  return std::nullopt;
}

// One [[filter]], or one that an operator has added.
struct Filter {
  static constexpr std::size_t kMost = 256;  // In the config, and as many again added.
  static constexpr std::size_t kMostOfCustomer = 16;

  std::string name;
  std::string match;  // A pcap-filter expression.
  FilterAction action = FilterAction::drop;
  Rate limit;                         // Packets, for the whole node.
  std::vector<std::string> services;  // Empty: every service.
  bool observe = false;
  Instant expires = kNever;

  // From an included file or a service's token, and so named SERVICE/NAME.
  bool is_customers() const { return name.find('/') != std::string::npos; }

  friend bool operator==(const Filter&, const Filter&) = default;
};

// A warning if some packets for one of the filter's services escape it, or else empty.
inline std::string coverage_gap(const Filter& filter, const Service& service) {
  if (service.listener.empty() || std::ranges::count(filter.services, service.listener) > 0) return "";
  return "the filter does not see the ports that " + service.name +
         " shares with other sites, since their packets belong to " + service.listener;
}

}  // namespace seawall::config
