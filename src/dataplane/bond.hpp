#pragma once

#include <cstdint>
#include <span>
#include <string>

// Several devices as one, under LACP, by DPDK's bonding driver. The bond sends its LACP frames only within a
// call to send, of which it needs one every 100 ms.
namespace seawall::dataplane {

// Returns the bond's device, or a negative errno. `name` begins with "net_bonding".
int create_bond(const std::string& name, std::span<const std::uint16_t> members);
// Whether the member has a link, and LACP has agreed that it carries traffic.
bool is_aggregated(std::uint16_t bond, std::uint16_t member);

}  // namespace seawall::dataplane
