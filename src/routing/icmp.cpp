#include "routing/icmp.hpp"

#include <utility>

namespace seawall::routing {

std::size_t write_icmp(std::uint8_t* out, IpFields fields, IcmpHeader header, Bytes body) {
  const std::size_t size = kIcmpHeaderSize + body.size();
  fields.protocol = kIcmpProtocol[config::family_of(fields.source)];
  std::uint8_t* message = write_ip_header(out, fields, size);
  put(put(message, std::array<std::uint8_t, 4>{header.type, header.code}), Be32{header.rest});
  std::ranges::copy(body, message + kIcmpHeaderSize);
  put(message + 2, icmp_checksum(fields.source, fields.destination, {message, size}));
  return static_cast<std::size_t>(message - out) + size;
}

Bytes icmp_message_of(const net::Packet& packet) {
  if ((packet.kind != net::Kind::other && packet.kind != net::Kind::network_control) || packet.fragmented)
    return {};
  const std::size_t family = config::family_of(packet.source);
  const Bytes message = packet.payload();
  const bool is_valid = packet.frame[packet.link_size + protocol_offset(family)] == kIcmpProtocol[family] &&
                        message.size() >= kIcmpHeaderSize &&
                        icmp_checksum(packet.source, packet.destination, message) == 0;
  return is_valid ? message : Bytes{};
}

IcmpHeader echo_request(std::size_t family) {
  return family == 0 ? IcmpHeader{8} : IcmpHeader{128};
}

std::size_t write_echo_reply(std::uint8_t* out, const net::Packet& request) {
  const Bytes message = request.payload();
  IcmpHeader header = request.source.is_v4() ? IcmpHeader{0} : IcmpHeader{129};
  header.rest = Be32::load(&message[4]);
  return write_icmp(out, {request.destination, request.source}, header, message.subspan(kIcmpHeaderSize));
}

IcmpHeader time_exceeded(std::size_t family) {
  return family == 0 ? IcmpHeader{11} : IcmpHeader{3};
}

IcmpHeader packet_too_big(std::size_t family, unsigned mtu) {
  return family == 0 ? IcmpHeader{3, 4, mtu} : IcmpHeader{2, 0, mtu};
}

bool may_get_error(const net::Packet& packet) {
  if (packet.kind == net::Kind::not_ip || packet.kind == net::Kind::malformed || packet.is_icmp_error)
    return false;
  const bool is_later_fragment =
      packet.fragmented && packet.kind == net::Kind::other && !packet.awaits_answer;
  return !is_later_fragment && is_routable(packet.source);
}

// The quote holds TCP's header or QUIC's connection id, and no more, since the source may be forged.
std::size_t write_error(std::uint8_t* out, const IpFields& fields, IcmpHeader header, Bytes offender) {
  constexpr std::size_t longest_quote = 128;
  return write_icmp(out, fields, header, offender.first(std::min(offender.size(), longest_quote)));
}

ReplyBudget::ReplyBudget(config::Rate rate, unsigned workers, const Seed& seed)
    : rate_{std::max(rate.count / workers, 1U), rate.window_seconds}, hash_(seed) {}

bool ReplyBudget::take(Address to, std::uint32_t second) {
  if (const std::uint32_t window = rate_.window_at(second); std::exchange(window_, window) != window) {
    spent_ = 0;
    spent_by_ = {};
  }
  std::uint32_t& own = spent_by_[hash_(to.high, to.is_v4() ? to.low : 0) % spent_by_.size()];
  if (spent_ >= rate_.count || own >= std::max(rate_.count / 10, 10U)) return false;
  ++spent_;
  ++own;
  return true;
}

}  // namespace seawall::routing
