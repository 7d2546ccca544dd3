#include "routing/ip.hpp"

#include <rte_ip.h>

namespace seawall::routing {

std::uint8_t* put_address(std::uint8_t* at, Address address) {
  return address.is_v4() ? put(at, Be32{address.as_v4()})
                         : put(at, std::array{Be64{address.high}, Be64{address.low}});
}

Address load_address(const std::uint8_t* at, std::size_t family) {
  return family == 0 ? Address::v4(Be32::load(at)) : Address{Be64::load(at), Be64::load(at + 8)};
}

bool is_routable(Address address) {
  if (!address.is_v4()) return address.high != 0 && address.high >> 56 != 0xff && address.high >> 54 != 0x3fa;
  const std::uint32_t first = address.as_v4() >> 24;
  return first != 0 && first != 127 && first < 224 && address.as_v4() >> 16 != 0xa9fe;
}

std::uint8_t* write_ip_header(std::uint8_t* at, const IpFields& fields, std::size_t payload_size) {
  const auto size = static_cast<std::uint16_t>(payload_size);
  if (!fields.source.is_v4()) {
    put(at, net::Ipv6Header{Be32{6U << 28}, Be16{size}, fields.protocol, fields.ttl});
    return put_address(put_address(at + offsetof(net::Ipv6Header, source), fields.source),
                       fields.destination);
  }
  put(at, net::Ipv4Header{.version_and_words = 0x45,
                          .total_length = Be16{static_cast<std::uint16_t>(size + sizeof(net::Ipv4Header))},
                          .fragment = Be16{kIpv4DontFragment},
                          .time_to_live = fields.ttl,
                          .protocol = fields.protocol,
                          .source = Be32{fields.source.as_v4()},
                          .destination = Be32{fields.destination.as_v4()}});
  set_ipv4_checksum(at);
  return at + sizeof(net::Ipv4Header);
}

void set_ipv4_checksum(std::uint8_t* header) {
  std::uint8_t* checksum = header + offsetof(net::Ipv4Header, checksum);
  put(checksum, std::uint16_t{0});
  put(checksum, static_cast<std::uint16_t>(~sum_of({header, std::size_t{4} * (header[0] & 0xfU)})));
}

std::uint16_t sum_of(Bytes bytes) {
  return rte_raw_cksum(bytes.data(), bytes.size());
}

void adjust_checksum(std::uint8_t* checksum, std::uint16_t before, std::uint16_t after) {
  const std::uint16_t without = add_sums(load<std::uint16_t>(checksum) ^ 0xffffU, before ^ 0xffffU);
  put(checksum, static_cast<std::uint16_t>(~add_sums(without, after)));
}

std::uint16_t icmp_checksum(Address source, Address destination, Bytes message) {
  std::array<std::uint8_t, 40> pseudo_header{};  // RFC 8200 8.1. IPv4 has none.
  if (!source.is_v4()) {
    put(put_address(put_address(pseudo_header.data(), source), destination),
        std::array{Be32{static_cast<std::uint32_t>(message.size())}, Be32{net::kProtocolIcmpv6}});
  }
  return static_cast<std::uint16_t>(~add_sums(sum_of(pseudo_header), sum_of(message)));
}

void clamp_mss(std::uint8_t* frame, const net::Packet& packet, std::uint16_t most) {
  if (packet.kind != net::Kind::tcp || !packet.has(net::kSyn)) return;
  std::uint8_t* tcp = frame + packet.transport_offset;
  const std::span header{tcp, frame + packet.payload_offset};
  for (std::size_t at = sizeof(net::TcpHeader); at + 4 <= header.size() && header[at] != 0;) {
    const bool is_padding = header[at] == 1;
    if (!is_padding && header[at + 1] < 2) return;
    if (header[at] == 2 && header[at + 1] == 4 && Be16::load(&header[at + 2]) > most) {
      // The whole header is summed, since the option may lie at an odd offset.
      const std::uint16_t before = sum_of(header);
      put(&header[at + 2], Be16{most});
      adjust_checksum(tcp + offsetof(net::TcpHeader, checksum), before, sum_of(header));
    }
    at += is_padding ? 1 : header[at + 1];
  }
}

}  // namespace seawall::routing
