#include "routing/neighbours.hpp"

#include "net/icmp.hpp"
#include "routing/icmp.hpp"

namespace seawall::routing {
namespace {

struct Arp {
  std::array<std::uint8_t, 6> format;
  Be16 operation;
  net::Mac sender_mac;
  Be32 sender;
  net::Mac target_mac;
  Be32 target;
};

constexpr std::array<std::uint8_t, 6> kIpv4OverEthernet{0, 1, 8, 0, 6, 4};
constexpr std::uint16_t kArpRequest = 1;
constexpr std::uint16_t kArpReply = 2;
constexpr net::Mac kBroadcast{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

constexpr std::uint8_t kSolicitation = 135;
constexpr std::uint8_t kAdvertisement = 136;
constexpr std::uint8_t kSourceMacOption = 1;
constexpr std::uint8_t kTargetMacOption = 2;
constexpr std::uint32_t kFromRouter = 1U << 31;
constexpr std::uint32_t kSolicited = 1U << 30;
constexpr std::uint32_t kOverride = 1U << 29;
constexpr std::uint64_t kLinkMulticast = 0xff02ULL << 48;

bool is_unicast(const net::Mac& mac) {
  return (mac[0] & 1) == 0 && mac != net::Mac{};
}

// RFC 2464 7.
net::Mac multicast_mac(Address group) {
  net::Mac mac{0x33, 0x33};
  put(&mac[2], Be32{static_cast<std::uint32_t>(group.low)});
  return mac;
}

std::size_t write_arp(std::uint8_t* out, const Link& link, const net::Mac& to, const Arp& arp) {
  return static_cast<std::size_t>(put(link.write_header(out, to, kEtherArp), arp) - out);
}

std::size_t write_discovery(std::uint8_t* out, const Link& link, const net::Mac& to, IpFields fields,
                            IcmpHeader header, Address target) {
  std::array<std::uint8_t, 24> body;
  const std::uint8_t option = header.type == kSolicitation ? kSourceMacOption : kTargetMacOption;
  put(put(put_address(body.data(), target), std::array<std::uint8_t, 2>{option, 1}), link.mac);
  fields.ttl = 255;
  return link.header_size() + write_icmp(link.write_header(out, to, net::kEtherIpv6), fields, header, body);
}

}  // namespace

std::optional<NeighbourMessage> read_arp(Bytes payload) {
  if (payload.size() < sizeof(Arp)) return std::nullopt;
  const Arp& arp = net::header_at<Arp>(payload.data());
  const std::uint16_t operation = arp.operation.value();
  if (arp.format != kIpv4OverEthernet || !is_unicast(arp.sender_mac) ||
      (operation != kArpRequest && operation != kArpReply))
    return std::nullopt;
  NeighbourMessage message{Address::v4(arp.sender.value()), arp.sender_mac};
  const bool is_gratuitous = arp.sender.value() == arp.target.value();
  if (operation == kArpRequest && !is_gratuitous) message.asks_for = Address::v4(arp.target.value());
  message.is_answer = operation == kArpReply && !is_gratuitous;
  return message;
}

// RFC 4861 7.1.
std::optional<NeighbourMessage> read_discovery(const net::Packet& packet) {
  constexpr std::size_t fixed_size = kIcmpHeaderSize + 16;
  const Bytes icmp = icmp_message_of(packet);
  if (icmp.size() < fixed_size || packet.source.is_v4() || !net::is_on_link(packet) || icmp[1] != 0 ||
      (icmp[0] != kSolicitation && icmp[0] != kAdvertisement))
    return std::nullopt;
  const bool asks = icmp[0] == kSolicitation;
  const Address target = load_address(&icmp[kIcmpHeaderSize], 1);
  if (target.is_v4()) return std::nullopt;

  NeighbourMessage message{asks ? packet.source : target};
  if (asks) message.asks_for = target;
  message.is_answer = !asks && (Be32::load(&icmp[4]) & kSolicited) != 0;
  for (Bytes options = icmp.subspan(fixed_size); !options.empty();) {
    const std::size_t size = options.size() < 2 ? 0 : std::size_t{8} * options[1];
    if (size == 0 || size > options.size()) return std::nullopt;
    if (options[0] == (asks ? kSourceMacOption : kTargetMacOption)) message.mac = load<net::Mac>(&options[2]);
    options = options.subspan(size);
  }
  if (message.mac && !is_unicast(*message.mac)) return std::nullopt;
  return message;
}

std::size_t write_question(std::uint8_t* out, const Link& link, Address target,
                           std::optional<net::Mac> known) {
  const Address own = *link.address[family_of(target)];
  if (target.is_v4()) {
    return write_arp(out, link, known.value_or(kBroadcast),
                     {kIpv4OverEthernet, Be16{kArpRequest}, link.mac, Be32{own.as_v4()}, net::Mac{},
                      Be32{target.as_v4()}});
  }
  const Address solicited_node{kLinkMulticast, 0x1'ff00'0000 | (target.low & 0xff'ffff)};
  return write_discovery(out, link, known.value_or(multicast_mac(solicited_node)),
                         {own, known ? target : solicited_node}, {kSolicitation}, target);
}

std::size_t write_answer(std::uint8_t* out, const Link& link, const NeighbourMessage& question,
                         const net::Mac& to) {
  const Address own = *question.asks_for;
  if (own.is_v4()) {
    return write_arp(
        out, link, to,
        {kIpv4OverEthernet, Be16{kArpReply}, link.mac, Be32{own.as_v4()}, to, Be32{question.sender.as_v4()}});
  }
  if (question.sender != Address{}) {
    return write_discovery(out, link, to, {own, question.sender},
                           {kAdvertisement, 0, kFromRouter | kSolicited | kOverride}, own);
  }
  constexpr Address all_nodes{kLinkMulticast, 1};  // RFC 4861 7.2.4.
  return write_discovery(out, link, multicast_mac(all_nodes), {own, all_nodes},
                         {kAdvertisement, 0, kFromRouter | kOverride}, own);
}

}  // namespace seawall::routing
