#pragma once

#include "routing/shared_state.hpp"

namespace seawall::routing {

// The way out on one side: the link's header for its gateway and, on a tunnel, the outer IP and GRE headers.
class Path {
 public:
  // What may be overwritten before an IP header.
  static constexpr std::size_t kHeadroom = 80;

  Path(const SharedState& shared, Side side);

  // Follows the gateways' MAC addresses.
  void refresh();
  const Link& link() const { return shared_.layout.links[side_]; }
  // 0 until the gateway is known.
  std::size_t longest_packet(std::size_t family) const { return headers_[family].longest_packet; }

  // Puts the headers before an IP packet that fits, and returns the frame.
  [[gnu::always_inline]] std::span<std::uint8_t> wrap(std::uint8_t* ip, std::size_t size,
                                                      std::size_t family) const {
    const Headers& headers = headers_[family];
    const std::size_t all_headers = size_;
    const std::size_t tunnel = tunnel_size_;
    // Fixed sizes, since those are copied without a call.
    if (all_headers <= 48) {
      std::memcpy(ip - 48, &headers.bytes[kHeadroom - 48], 48);
    } else {
      std::memcpy(ip - kHeadroom, headers.bytes.data(), kHeadroom);
    }
    if (tunnel > sizeof(net::Ipv6Header)) {
      put(ip - tunnel + offsetof(net::Ipv6Header, payload_length),
          Be16{static_cast<std::uint16_t>(size + tunnel - sizeof(net::Ipv6Header))});
    } else if (tunnel != 0) {
      const std::uint16_t length = __builtin_bswap16(static_cast<std::uint16_t>(size + tunnel));
      const auto checksum = static_cast<std::uint16_t>(~add_sums(outer_sum_, length));
      put(ip - tunnel + offsetof(net::Ipv4Header, total_length), length);
      put(ip - tunnel + offsetof(net::Ipv4Header, checksum), checksum);
    }
    return {ip - all_headers, all_headers + size};
  }

 private:
  struct Headers {
    std::array<std::uint8_t, kHeadroom> bytes{};  // They end where the array does.
    std::size_t longest_packet = 0;
    std::optional<net::Mac> gateway;
  };

  void write_headers(std::size_t family);

  const SharedState& shared_;
  Side side_;
  std::size_t tunnel_size_;
  std::size_t size_;
  std::uint16_t outer_sum_ = 0;  // Of an outer IPv4 header, without its length.
  PerFamily<Headers> headers_;
};

}  // namespace seawall::routing
