#include "admin/attacks/packet_vector.hpp"

#include <netinet/in.h>

#include "base/bytes.hpp"
#include "net/packet.hpp"

namespace seawall::admin {
namespace {

constexpr std::string_view kFragmentFlood = "Fragment flood";

// By the UDP port that the answers come from.
constexpr auto kReflections = std::to_array<std::pair<std::uint16_t, std::string_view>>({
    {17, "QOTD reflection"},
    {19, "Chargen reflection"},
    {53, "DNS reflection"},
    {69, "TFTP reflection"},
    {111, "Portmap reflection"},
    {123, "NTP reflection"},
    {137, "NetBIOS reflection"},
    {161, "SNMP reflection"},
    {389, "CLDAP reflection"},
    {427, "SLP reflection"},
    {520, "RIP reflection"},
    {1434, "MSSQL reflection"},
    {1900, "SSDP reflection"},
    {3283, "ARMS reflection"},
    {3702, "WS-Discovery reflection"},
    {5353, "mDNS reflection"},
    {5683, "CoAP reflection"},
    {11211, "Memcached reflection"},
});

// The other verdicts are also those of a client that floods with requests.
bool is_outside_connections(Reason reason) {
  return reason == Reason::stray_flood || reason == Reason::packet_signature || reason == Reason::filtered ||
         reason == Reason::filter_limit || reason == Reason::client_packets ||
         reason == Reason::subnet_packets || reason == Reason::no_new_data;
}

std::string_view tcp_vector(std::uint8_t flags, Reason reason) {
  if ((flags & (net::kSyn | net::kAck | net::kRst)) == net::kSyn) return kSynFlood;
  if (!is_outside_connections(reason)) return {};
  if ((flags & net::kRst) != 0) return "RST flood";
  if ((flags & net::kSyn) != 0) return "SYN-ACK reflection";
  return (flags & net::kAck) != 0 ? "ACK flood" : "TCP flood";
}

std::string_view udp_vector(const std::uint8_t* header) {
  for (const auto& [port, name] : kReflections) {
    if (port == Be16::load(header)) return name;
  }
  constexpr std::uint8_t quic_fixed_bit = 0x40;  // RFC 9000 17.2.
  return Be16::load(header + 2) == 443 && (header[8] & quic_fixed_bit) != 0 ? "QUIC flood" : kUdpFlood;
}

}  // namespace

// A sample is too short for net::Packet. It is long enough for the longest IPv4 header and 20 bytes more.
PacketVector vector_of(const engine::PacketSample& sample) {
  const std::uint8_t* ip = sample.ip.data();
  const bool is_v4 = ip[0] >> 4 == 4;
  const Address source =
      is_v4 ? Address::v4(Be32::load(ip + 12)) : Address{Be64::load(ip + 8), Be64::load(ip + 16)};
  if (passes(sample.reason)) return {source};
  if (is_v4 && (Be16::load(ip + 6) & 0x1fff) != 0) return {source, kFragmentFlood};

  std::uint8_t protocol = ip[is_v4 ? 9 : 6];
  const std::uint8_t* transport = ip + (is_v4 ? 4 * (ip[0] & 15) : 40);
  if (!is_v4 && protocol == IPPROTO_FRAGMENT) {
    if (Be16::load(transport + 2) >> 3 != 0) return {source, kFragmentFlood};
    protocol = transport[0];
    transport += 8;
  }
  switch (protocol) {
    case IPPROTO_TCP:
      return {source, tcp_vector(transport[13], sample.reason), Be16::load(transport + 2)};
    case IPPROTO_UDP:
      return {source, udp_vector(transport), Be16::load(transport + 2)};
    case IPPROTO_ICMP:
    case IPPROTO_ICMPV6:
      return {source, "ICMP flood"};
    case IPPROTO_GRE:
      return {source, "GRE flood"};
    case IPPROTO_ESP:
      return {source, "ESP flood"};
    default:
      return {source, "Flood of other IP protocols"};
  }
}

}  // namespace seawall::admin
