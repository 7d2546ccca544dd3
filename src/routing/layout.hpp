#pragma once

#include "config/config.hpp"
#include "net/headers.hpp"

namespace seawall::routing {

using config::family_of;
using config::PerFamily;

enum Side : std::uint8_t { kOutside, kHandback };
inline constexpr std::array kSides{kOutside, kHandback};
inline constexpr std::array<std::string_view, 2> kSideNames{"outside", "handback"};

// What is known of a port only once it is open.
struct PortFacts {
  net::Mac mac{};
  unsigned mtu = 1500;
};

struct Link : config::LinkConfig {
  unsigned port = 0;  // 0 is the outside port, and 1 the other.
  net::Mac mac{};
  unsigned mtu = 0;  // Of the packets that are routed to this side, before any tunnel's headers.

  std::size_t header_size() const { return net::kEthernetSize + (vlan != 0 ? net::kVlanTagSize : 0); }
  // Returns where the payload goes.
  std::uint8_t* write_header(std::uint8_t* frame, const net::Mac& to, std::uint16_t type) const;
};

// A routed node's config, applied to its ports.
struct Layout {
  // `ports` has `routing`. Throws Error if the hand-back's MTU does not fit its port.
  Layout(const config::PortsConfig& ports, const PortFacts& outside, const PortFacts& inside);

  bool is_own(Address address) const;
  bool has_one_link() const {
    return links[kOutside].port == links[kHandback].port && links[kOutside].vlan == links[kHandback].vlan;
  }
  // The outer IP header and GRE's. 0 without a tunnel.
  unsigned tunnel_overhead() const;
  // The family of the gateway that packets of this family go to.
  std::size_t gateway_family(Side side, std::size_t family) const {
    return side == kHandback && config.gre ? family_of(*config.gre) : family;
  }
  // The largest TCP segment that fits both sides.
  std::uint16_t mss(std::size_t family) const;

  config::RoutingConfig config;
  std::array<Link, 2> links;  // By side.
  bool expects_return;
  unsigned workers;
};

}  // namespace seawall::routing
