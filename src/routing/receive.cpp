// What a next hop receives: frames for itself, diverted packets, and the origins' replies.

#include "net/icmp.hpp"
#include "routing/router.hpp"

namespace seawall::routing {
namespace {

constexpr Duration kBetweenLoopProbes = std::chrono::milliseconds{100};

bool is_whole(const net::Packet& packet) {
  return packet.kind != net::Kind::not_ip && packet.kind != net::Kind::malformed;
}

// Over IPv6, Linux and others put an encapsulation limit before it (RFC 2473 5.1).
bool is_gre(const net::Packet& packet) {
  constexpr std::uint8_t destination_options = 60;
  if (packet.kind != net::Kind::other || packet.fragmented) return false;
  const std::uint8_t* ip = packet.frame + packet.link_size;
  const std::size_t family = family_of(packet.source);
  const std::uint8_t next = ip[protocol_offset(family)];
  return (family == 1 && next == destination_options ? ip[sizeof(net::Ipv6Header)] : next) == kProtocolGre;
}

}  // namespace

void Router::prepare_shortcut() {
  const Link& outside = layout_.links[kOutside];
  const config::RoutingConfig& config = layout_.config;
  // Replies on the outside link are told from clients' packets by their addresses. And on a link with a small
  // MTU, the engine must see a client's MSS already clamped, since it sends segments of that size itself.
  const bool mixes_directions = layout_.has_one_link() && !config.gre && layout_.expects_return;
  may_take_shortcut_ = !mixes_directions && outside.mtu >= 1500;
  std::memcpy(&outside_mac_, outside.mac.data(), outside.mac.size());
  outside_mac_ <<= 16;
  outside_tag_ = outside.vlan == 0 ? 0 : std::uint32_t{net::kEtherVlan} << 16 | outside.vlan;
  outside_header_size_ = outside.header_size();

  destination_tests_ = {DestinationTest{{12, 12}, {~0ULL << 32, 0}},
                        DestinationTest{{24, 32}, {~0ULL, ~0ULL}}};
  for (std::size_t family = 0; family < destination_tests_.size(); ++family) {
    DestinationTest& test = destination_tests_[family];
    const std::array own{config.outside.address[family], config.handback.address[family],
                         config.inspector_address[family]};
    for (std::size_t index = 0; index < own.size(); ++index) {
      if (!own[index]) continue;
      write_ip_header(scratch(), {*own[index], *own[index]}, 0);
      test.own[index] = test.fold(scratch());
    }
  }
}

Arrival Router::receive(unsigned port, Frame& frame) {
  if (frame.size() < net::kEthernetSize + net::kVlanTagSize) return conclude(Outcome::ignored);
  const bool is_tagged = Be16::load(&frame[12]) == net::kEtherVlan;
  const unsigned vlan = is_tagged ? Be16::load(&frame[14]) & 0xfffU : 0;
  const std::size_t link_size = net::kEthernetSize + (is_tagged ? net::kVlanTagSize : 0);
  const auto is_on = [&](Side side) {
    return layout_.links[side].port == port && layout_.links[side].vlan == vlan;
  };
  const Ingress ingress{is_on(kOutside), is_on(kHandback), load<net::Mac>(&frame[sizeof(net::Mac)])};
  const bool is_multicast = (frame[0] & 1) != 0;
  const net::Mac& own_mac = layout_.links[ingress.outside ? kOutside : kHandback].mac;
  if (!(ingress.outside || ingress.handback) || (!is_multicast && load<net::Mac>(frame.data()) != own_mac))
    return conclude(Outcome::ignored);

  const std::uint16_t type = Be16::load(&frame[link_size - 2]);
  if (type == kEtherArp) return receive_neighbour(ingress, read_arp(frame.subspan(link_size)));
  if (type != net::kEtherIpv4 && type != net::kEtherIpv6) return conclude(Outcome::ignored);
  net::Packet packet;
  packet.parse(frame);
  if (packet.kind == net::Kind::not_ip) return conclude(Outcome::malformed);
  const bool is_own = layout_.is_own(packet.destination);
  if (packet.kind == net::Kind::network_control && (is_multicast || is_own))
    return receive_neighbour(ingress, read_discovery(packet));
  if (is_multicast) return conclude(Outcome::ignored);
  return is_own ? receive_own(ingress, frame, packet) : receive_transit(ingress, frame, packet);
}

// These cannot cross a router, and an answer is no longer than its question, so they need no budget.
Arrival Router::receive_neighbour(const Ingress& ingress, const std::optional<NeighbourMessage>& message) {
  if (!message) return conclude(Outcome::ignored);
  const std::size_t family = family_of(message->sender);
  const std::optional<Address>& target = message->asks_for;
  bool concerns_us = false;
  const Link* answering = nullptr;
  for (const Side side : kSides) {
    if (!(side == kOutside ? ingress.outside : ingress.handback)) continue;
    const Link& link = layout_.links[side];
    if (message->sender == link.gateway[family]) {
      shared_.gateways[side][family].learn(*message);
      concerns_us = true;
    }
    if (target && layout_.is_own(*target) && link.is_on_link(*target)) answering = &link;
  }
  if (answering != nullptr)
    send_frame(*answering,
               write_answer(scratch(), *answering, *message, message->mac.value_or(ingress.from)));
  return conclude(concerns_us || answering != nullptr ? Outcome::neighbour : Outcome::ignored);
}

Arrival Router::receive_own(const Ingress& ingress, Frame& frame, const net::Packet& packet) {
  if (!is_whole(packet)) return conclude(Outcome::malformed);
  if (ingress.handback && packet.source == layout_.config.gre && is_gre(packet))
    return receive_tunnelled(frame, packet);
  if (packet.kind == net::Kind::tcp) return receive_for_inspector(frame, packet);

  const std::size_t family = family_of(packet.source);
  const Link& link = layout_.links[ingress.outside ? kOutside : kHandback];
  const Bytes message = icmp_message_of(packet);
  if (message.empty() || message[0] != echo_request(family).type ||
      kIpHeaderSize[family] + message.size() > link.mtu)
    return conclude(Outcome::ignored);
  if (take_reply(echo_replies_, packet.source)) {
    std::uint8_t* ip = link.write_header(scratch(), ingress.from, kEtherType[family]);
    send_frame(link, link.header_size() + write_echo_reply(ip, packet));
  }
  return conclude(Outcome::ping);
}

// RFC 2784 and RFC 2890, with neither a checksum nor a sequence number.
Arrival Router::receive_tunnelled(Frame& frame, const net::Packet& outer) {
  const std::optional<std::uint32_t>& key = layout_.config.gre_key;
  const Bytes gre = outer.payload();
  const std::size_t gre_size = kGreSize + (key ? 4 : 0);
  if (gre.size() < gre_size || Be16::load(gre.data()) != (key ? kGreHasKey : 0) ||
      (key && Be32::load(&gre[kGreSize]) != *key))
    return conclude(Outcome::ignored);
  const std::uint16_t type = Be16::load(&gre[2]);
  if (type != net::kEtherIpv4 && type != net::kEtherIpv6) return conclude(Outcome::ignored);

  frame = frame.subspan(outer.payload_offset + gre_size - net::kEthernetSize,
                        net::kEthernetSize + gre.size() - gre_size);
  put(&frame[net::kEthernetSize - 2], Be16{type});
  net::Packet packet;
  packet.parse(frame);
  if (!is_whole(packet)) return conclude(Outcome::malformed);
  if (packet.kind == net::Kind::tcp && layout_.is_own(packet.destination))
    return receive_for_inspector(frame, packet);
  // Anyone can forge the far end's address, so nothing is relayed for it unless the operator asks for that.
  if (!layout_.expects_return && is_return(packet)) return conclude(Outcome::unexpected_return);
  return receive_transit({.handback = true, .tunnel = true}, frame, packet);
}

Arrival Router::receive_for_inspector(Frame frame, const net::Packet& packet) {
  if (!shared_.inspector_ports ||
      !shared_.inspector_ports->to_inspector(frame.data(), packet, second_of(now_)))
    return conclude(Outcome::ignored);
  clamp_mss(frame.data(), packet, layout_.mss(family_of(packet.source)));
  return conclude(Outcome::for_inspector, Arrival::origin_for_inspector);
}

Arrival Router::receive_transit(const Ingress& ingress, Frame frame, const net::Packet& packet) {
  const std::size_t family = family_of(packet.destination);
  const bool is_for_service = is_protected(packet.destination);
  if (ingress.outside && is_for_service) {
    const bool is_suspect = frame[packet.link_size + ttl_offset(family)] <= kLowTtl;
    if (shared_.loops.has(packet.destination, now_) || (is_suspect && check_for_loop(packet)))
      return conclude(Outcome::handback_loop);
    if (!may_take_shortcut_) clamp_mss(frame.data(), packet, layout_.mss(family));
    return conclude(Outcome::diverted, Arrival::client);
  }

  const bool is_way_back = layout_.config.gre ? ingress.tunnel : !ingress.outside || layout_.expects_return;
  if (!ingress.handback || !is_way_back) return conclude(Outcome::not_protected);
  if (is_return(packet)) {
    clamp_mss(frame.data(), packet, layout_.mss(family));
    return conclude(Outcome::returned, Arrival::origin);
  }
  if (!is_for_service) return conclude(Outcome::not_protected);
  check_for_loop(packet);
  return conclude(Outcome::handback_loop);
}

// From a protected address, or a router's error about a packet for one.
bool Router::is_return(const net::Packet& packet) const {
  if (!is_whole(packet) || !is_routable(packet.destination) || layout_.is_own(packet.destination))
    return false;
  if (is_protected(packet.source)) return true;
  const auto quoted = packet.is_icmp_error ? net::quoted_packet(packet, net::Toward::client) : std::nullopt;
  return quoted && is_protected(quoted->flow.origin);
}

// True if the packet is a probe that has come round. For any other, a probe is sent.
bool Router::check_for_loop(const net::Packet& packet) {
  const challenge::PassKeys& keys = *policy_->pass_keys;
  if (is_loop_probe(packet, keys, second_of(now_))) {
    shared_.loops.add(packet.destination, now_);
    return true;
  }
  const std::size_t family = family_of(packet.destination);
  const std::optional<Address>& own = layout_.links[kOutside].address[family];
  if (own && is_due(next_probe_, kBetweenLoopProbes, now_))
    send_packet(kHandback, write_loop_probe(scratch(), *own, packet.destination, keys, second_of(now_)),
                family);
  return false;
}

}  // namespace seawall::routing
