#pragma once

#include "base/hash.hpp"
#include "routing/ip.hpp"

// The ICMP messages that a next hop sends. Each writer puts an IP packet at `out`, and returns its size.
namespace seawall::routing {

inline constexpr std::size_t kIcmpHeaderSize = 8;

struct IcmpHeader {
  std::uint8_t type = 0;
  std::uint8_t code = 0;
  std::uint32_t rest = 0;
};

std::size_t write_icmp(std::uint8_t* out, IpFields fields, IcmpHeader header, Bytes body);
// The whole message, if the packet is unfragmented ICMP with a right checksum. Otherwise it is empty.
Bytes icmp_message_of(const net::Packet& packet);

IcmpHeader echo_request(std::size_t family);
std::size_t write_echo_reply(std::uint8_t* out, const net::Packet& request);

IcmpHeader time_exceeded(std::size_t family);
IcmpHeader packet_too_big(std::size_t family, unsigned mtu);
// RFC 1812 4.3.2.7 and RFC 4443 2.4.
bool may_get_error(const net::Packet& packet);
// `offender` begins at its IP header.
std::size_t write_error(std::uint8_t* out, const IpFields& fields, IcmpHeader header, Bytes offender);

// One worker's budget for one kind of reply. No address can spend more than a tenth of a large one.
class ReplyBudget {
 public:
  ReplyBudget(config::Rate rate, unsigned workers, const Seed& seed);

  bool take(Address to, std::uint32_t second);

 private:
  config::Rate rate_;
  KeyedHash hash_;
  std::uint32_t window_ = 0;
  std::uint32_t spent_ = 0;
  std::array<std::uint32_t, 256> spent_by_{};
};

}  // namespace seawall::routing
