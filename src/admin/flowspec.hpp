#pragma once

#include "admin/node.hpp"

namespace seawall::admin {

// Tells the filters' routes how full the outside port is, and logs those that have been announced or
// withdrawn. For a node with [bgp]. Call it about twice a second.
void follow_port_load(Node& node, Instant now);

}  // namespace seawall::admin
