#pragma once

#include "routing/gateways.hpp"
#include "routing/loops.hpp"

namespace seawall::routing {

// What the lcores of a routed node share with each other and with management.
struct SharedState {
  explicit SharedState(Layout node) : layout(std::move(node)) {}

  // The one that packets of this family go to.
  const Gateway& gateway_for(Side side, std::size_t family) const {
    return gateways[side][layout.gateway_family(side, family)];
  }

  const Layout layout;
  std::array<PerFamily<Gateway>, 2> gateways;  // By side.
  Loops loops;
};

}  // namespace seawall::routing
