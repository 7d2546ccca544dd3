#include "routing/layout.hpp"

#include <fmt/core.h>

#include "routing/ip.hpp"
#include "seawall/base/error.hpp"

namespace seawall::routing {

std::uint8_t* Link::write_header(std::uint8_t* frame, const net::Mac& to, std::uint16_t type) const {
  std::uint8_t* at = put(put(frame, to), mac);
  if (vlan != 0) at = put(at, std::array{Be16{net::kEtherVlan}, Be16{vlan}});
  return put(at, Be16{type});
}

Layout::Layout(const config::PortsConfig& ports, const PortFacts& outside, const PortFacts& inside)
    : config(*ports.routing),
      links{Link{config.outside, 0, outside.mac, outside.mtu},
            Link{config.handback, ports.has_one_port() ? 0U : 1U, inside.mac, inside.mtu}},
      expects_return(ports.topology == config::Topology::symmetric),
      workers(ports.workers) {
  constexpr unsigned least_mtu = 1280;  // RFC 8200 5.
  const unsigned wanted = config.handback_mtu.value_or(least_mtu);
  if (wanted + tunnel_overhead() > inside.mtu) {
    throw Error(fmt::format("routing.handback: an MTU of {} needs one of {} on {}, which has {}", wanted,
                            wanted + tunnel_overhead(), ports.inside.device, inside.mtu));
  }
  links[kHandback].mtu = config.handback_mtu.value_or(inside.mtu - tunnel_overhead());
}

bool Layout::is_own(Address address) const {
  const std::size_t family = family_of(address);
  return address == config.outside.address[family] || address == config.handback.address[family] ||
         address == config.inspector_address[family];
}

unsigned Layout::tunnel_overhead() const {
  if (!config.gre) return 0;
  return kIpHeaderSize[family_of(*config.gre)] + kGreSize + (config.gre_key ? 4 : 0);
}

std::uint16_t Layout::mss(std::size_t family) const {
  return static_cast<std::uint16_t>(std::min(links[kOutside].mtu, links[kHandback].mtu) -
                                    kIpHeaderSize[family] - sizeof(net::TcpHeader));
}

}  // namespace seawall::routing
