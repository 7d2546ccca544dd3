#pragma once

#include <bitset>
#include <cstdint>
#include <string>

// The parts of a FlowSpec rule that follow its prefixes: RFC 8955 4.2.2.
namespace seawall::bgp {

enum class Component : std::uint8_t {
  protocol = 3,
  destination_port = 5,
  source_port = 6,
  icmp_type = 7,
  icmp_code = 8,
  tcp_flags = 9,
  length = 10,
  dscp = 11,
  fragment = 12,
};

// The bits of Component::fragment.
inline constexpr unsigned kDontFragment = 1;
inline constexpr unsigned kLaterFragment = 2;
inline constexpr unsigned kFirstFragment = 4;
inline constexpr unsigned kLastFragment = 8;

using Values = std::bitset<65'536>;

// Those that a packet can have.
const Values& all_values(Component component);
// Matches exactly these values, which must be some but not all.
std::string encode_component(Component component, const Values& values);

}  // namespace seawall::bgp
