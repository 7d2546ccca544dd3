#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "config/service.hpp"

namespace seawall::config {

// IPv4's, then IPv6's.
template <typename T>
using PerFamily = std::array<T, 2>;
using AddressPair = PerFamily<std::optional<Address>>;

constexpr std::size_t family_of(Address address) {
  return address.is_v4() ? 0 : 1;
}

// A link on which Seawall is a router's neighbour.
struct LinkConfig {
  std::uint16_t vlan = 0;  // 0: untagged.
  AddressPair address;
  PerFamily<Prefix> subnet;
  AddressPair gateway;

  bool is_on_link(Address other) const {
    return address[family_of(other)] && subnet[family_of(other)].contains(other);
  }

  friend bool operator==(const LinkConfig&, const LinkConfig&) = default;
};

// [routing].
struct RoutingConfig {
  LinkConfig outside;
  LinkConfig handback;         // On the inside port. It may be the outside link again.
  std::optional<Address> gre;  // The far end of a tunnel over `handback`.
  std::optional<std::uint32_t> gre_key;
  std::optional<unsigned> handback_mtu;  // Unset: the port's, less the tunnel's headers.
  AddressPair inspector_address;
  Rate icmp_replies{1'000, 1};  // Of each kind.
  Duration gateway_timeout = std::chrono::milliseconds{600};

  Divert divert = Divert::on_demand;
  std::vector<std::uint32_t> communities;
  std::uint32_t path_id = 5636;

  bool inspector_has_address() const { return inspector_address != AddressPair{}; }

  friend bool operator==(const RoutingConfig&, const RoutingConfig&) = default;
};

}  // namespace seawall::config
