#pragma once

#include "bgp/flow_box.hpp"

namespace seawall::bgp {

// A FlowSpec rule whose prefixes are yet to be chosen.
struct FlowMatch {
  AddressMatch source;
  AddressMatch destination;
  std::string conditions;  // As in a Route.
};

// Rules that together match what the program does, but for packet-too-big errors and what FlowBoxReader
// leaves out. Throws Error with the cause if there are none.
std::vector<FlowMatch> to_flowspec(const filters::Bytecode& code);

}  // namespace seawall::bgp
