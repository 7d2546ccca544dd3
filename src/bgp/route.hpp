#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/peers_config.hpp"

// A route, and its form in a BGP UPDATE. GoBGP 3 and 4 both take that, while their own messages differ.
namespace seawall::bgp {

// One BGP route: a FlowSpec rule if it has a destination, and otherwise a source-based black hole.
struct Route {
  Prefix source;  // A /0 is left out of a FlowSpec rule.
  std::optional<Prefix> destination;
  std::string conditions;  // The FlowSpec components that follow the prefixes, encoded.

  friend auto operator<=>(const Route&, const Route&) = default;
};

struct RouteFamily {
  bool is_v4 = true;
  bool is_flowspec = false;

  static RouteFamily of(const Route& route) { return {route.source.is_v4(), route.destination.has_value()}; }
  std::uint16_t afi() const { return is_v4 ? 1 : 2; }
  std::uint8_t safi() const { return is_flowspec ? 133 : 1; }
};

std::string encode_nlri(const Route& route);
// Returns nothing for a route of a shape that Seawall does not make.
std::optional<Route> decode_nlri(std::string_view nlri, RouteFamily family);
std::vector<std::string> encode_attributes(const Route& route, const config::BgpConfig& config);

}  // namespace seawall::bgp
