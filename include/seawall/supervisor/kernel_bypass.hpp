#pragma once

#include "seawall/policy/config.hpp"

// The kernel's own forwarding between two kernel-backed ports: a tc filter on each that redirects every frame
// to the other. It outlasts the process that opens it. Both changes can be repeated, and throw Error.
namespace seawall::supervisor {

bool has_kernel_bypass(const policy::PortsConfig& ports);

void open_kernel_bypass(const policy::PortsConfig& ports);
void close_kernel_bypass(const policy::PortsConfig& ports);

}  // namespace seawall::supervisor
