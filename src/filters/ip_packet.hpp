#pragma once

#include <algorithm>

#include "net/packet.hpp"

namespace seawall::filters {

// What an expression reads: a frame from its IP header on, so that VLAN tags and MPLS labels make no
// difference.
struct IpPacket {
  static constexpr std::uint32_t kMostRead = 0xffff - net::kEthernetSize;  // So that length() fits two bytes.

  // For a packet that is neither Kind::not_ip nor Kind::malformed.
  static IpPacket of(const net::Packet& packet) {
    return {packet.frame + packet.link_size, std::min(packet.frame_size - packet.link_size, kMostRead)};
  }

  // The value of `len`: what tcpdump shows for the frame without its tags.
  std::uint32_t length() const { return size + net::kEthernetSize; }
  bool is_v4() const { return data[0] >> 4U == 4; }

  const std::uint8_t* data;
  std::uint32_t size;  // With Ethernet's padding.
};

}  // namespace seawall::filters
