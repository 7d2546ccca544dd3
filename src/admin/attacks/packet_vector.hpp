#pragma once

#include <string_view>

#include "engine/sampling/samples.hpp"

namespace seawall::admin {

inline constexpr std::string_view kSynFlood = "SYN flood";
inline constexpr std::string_view kUdpFlood = "UDP flood";

// What a stopped packet says of an attack.
struct PacketVector {
  Address source;
  std::string_view name;  // Empty for a packet of a connection, whose requests say more.
  std::uint16_t destination_port = 0;
};

PacketVector vector_of(const engine::PacketSample& sample);

}  // namespace seawall::admin
