#pragma once

#include "config/routing.hpp"
#include "net/packet.hpp"

// Writes and changes IP headers, in either family.
namespace seawall::routing {

inline constexpr config::PerFamily<unsigned> kIpHeaderSize{sizeof(net::Ipv4Header), sizeof(net::Ipv6Header)};
inline constexpr config::PerFamily<std::uint16_t> kEtherType{net::kEtherIpv4, net::kEtherIpv6};
inline constexpr config::PerFamily<std::uint8_t> kIcmpProtocol{net::kProtocolIcmp, net::kProtocolIcmpv6};
inline constexpr std::uint8_t kProtocolGre = 47;
inline constexpr unsigned kGreSize = 4;
inline constexpr std::uint16_t kGreHasKey = 0x2000;  // RFC 2890 2.
inline constexpr std::uint16_t kIpv4DontFragment = 0x4000;
inline constexpr std::uint16_t kIpv4MoreFragments = 0x2000;
inline constexpr std::uint16_t kIpv4FragmentOffset = 0x1fff;

// Offsets by family. Mixed traffic would make a branch on the family hard to predict.
constexpr std::size_t ttl_offset(std::size_t family) {
  return 8 - family;
}
constexpr std::size_t protocol_offset(std::size_t family) {
  return 9 - 3 * family;
}

template <typename T>
std::uint8_t* put(std::uint8_t* at, const T& value) {
  std::memcpy(at, &value, sizeof value);
  return at + sizeof value;
}

template <typename T>
T load(const std::uint8_t* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

std::uint8_t* put_address(std::uint8_t* at, Address address);
Address load_address(const std::uint8_t* at, std::size_t family);
// Whether a packet may be routed to it.
bool is_routable(Address address);

struct IpFields {
  Address source;
  Address destination;
  std::uint8_t protocol = 0;
  std::uint8_t ttl = 64;
};

// Returns where the payload goes.
std::uint8_t* write_ip_header(std::uint8_t* at, const IpFields& fields, std::size_t payload_size);
void set_ipv4_checksum(std::uint8_t* header);

// These sums are in the wire's byte order (RFC 1071 2B).
std::uint16_t sum_of(Bytes bytes);
constexpr std::uint16_t add_sums(std::uint32_t one, std::uint32_t other) {
  return static_cast<std::uint16_t>(one + other + ((one + other) >> 16));
}
// Updates a checksum for covered bytes whose sum has changed (RFC 1624 3).
void adjust_checksum(std::uint8_t* checksum, std::uint16_t before, std::uint16_t after);
// 0 for an ICMP message whose checksum is right.
std::uint16_t icmp_checksum(Address source, Address destination, Bytes message);

// Lowers the MSS option of a SYN or a SYN-ACK. `frame` is the one that the packet views.
void clamp_mss(std::uint8_t* frame, const net::Packet& packet, std::uint16_t most);

}  // namespace seawall::routing
