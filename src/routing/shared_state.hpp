#pragma once

#include "routing/gateways.hpp"
#include "routing/inspector_ports.hpp"
#include "routing/loops.hpp"

namespace seawall::routing {

// What the lcores of a routed node share with each other and with management.
struct SharedState {
  SharedState(Layout node, const Seed& seed) : layout(std::move(node)) {
    if (layout.config.inspector_has_address()) inspector_ports.emplace(layout.config.inspector_address, seed);
  }

  // The one that packets of this family go to.
  const Gateway& gateway_for(Side side, std::size_t family) const {
    return gateways[side][layout.gateway_family(side, family)];
  }

  const Layout layout;
  std::array<PerFamily<Gateway>, 2> gateways;  // By side.
  Loops loops;
  std::optional<InspectorPorts> inspector_ports;  // Only if it has an address.
};

}  // namespace seawall::routing
