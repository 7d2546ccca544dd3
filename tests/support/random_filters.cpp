#include "support/random_filters.hpp"

#include <fmt/core.h>

#include <array>

namespace seawall::test {
namespace {

constexpr std::array<std::uint16_t, 7> kFilterPorts{0, 53, 123, 255, 256, 443, 50'000};
constexpr std::array<std::uint8_t, 8> kFilterBytes{0, 2, 3, 4, 8, 0x12, 0x80, 0xff};

std::string random_plain_test(Dice& dice) {
  const char* side = dice.pick(std::array{"", "src ", "dst "});
  const char* relation = dice.pick(std::array{"==", "==", "!=", "<", ">", "<=", ">="});
  const unsigned port = dice.pick(kFilterPorts);
  const unsigned byte = dice.pick(kFilterBytes);
  const unsigned size = dice.pick(std::array{40, 59, 60, 61, 100, 255, 256, 314});
  switch (dice.below(10)) {
    case 0:
      return dice.pick(std::array{"ip", "ip6", "tcp", "udp", "icmp", "icmp6", "ip proto 47"});
    case 1:
    case 2:
      return fmt::format("{}{}port {}", dice.pick(std::array{"", "tcp ", "udp "}), side, port);
    case 3:
      return fmt::format("udp {}portrange {}-{}", side, port, port + dice.below(400));
    case 4:
      return fmt::format("{} {} {}", dice.pick(std::array{"len", "len", "ip[2:2]", "ip6[4:2]"}), relation,
                         size);
    case 5:
      return fmt::format("{} {}", dice.pick(std::array{"greater", "less"}), size);
    case 6:
      return fmt::format("tcp[13] & {} {} {}", dice.pick(kFilterBytes) | 2U, relation, byte & 0x12);
    case 7:
      return side +
             std::string{dice.pick(std::array{"host 203.0.113.7", "net 203.0.113.0/25", "net 198.18.0.0/15",
                                              "net 2001:db8:1::/48", "host 2001:db8:1::7"})};
    case 8:
      return fmt::format("{} {} {}", dice.pick(std::array{"icmp[0]", "icmp[1]", "icmp6[0]", "udp[1]"}),
                         relation, byte);
    default:
      return dice.pick(std::array{"ip[6:2] & 0x3fff != 0", "ip[6:2] & 0x1fff != 0", "ip[6] & 0x40 != 0",
                                  "ip[6] & 0x20 == 0", "ip[1] >> 2 == 32", "ip[1] & 3 == 2", "ip[8] == 8"});
  }
}

std::string random_number(Dice& dice, unsigned depth) {
  const char* layer = dice.pick(std::array{"ip", "ip6", "tcp", "udp"});
  const unsigned size = dice.pick(std::array{1, 1, 2, 4});
  switch (dice.below(depth == 0 ? 5 : 8)) {
    case 0:
      return std::to_string(dice.pick(std::array{1U, 2U, 31U, 127U, 128U, 0x8000'0000U, 0xffff'ffffU}));
    case 1:
      return "len";
    case 2:
      return fmt::format("{}[{}:{}]", layer, dice.pick(std::array{99U, 65'535U, 0x7fff'ffffU}), size);
    case 3:
    case 4:
      return fmt::format("{}[{}:{}]", layer, dice.below(44), size);
    case 5:
      return fmt::format("{}[{} & 0xffff:{}]", layer, random_number(dice, depth - 1), size);
    default:
      return fmt::format("({} {} {})", random_number(dice, depth - 1),
                         dice.pick(std::array{"+", "-", "*", "/", "%", "&", "&", "|", "^", "<<", ">>"}),
                         random_number(dice, depth - 1));
  }
}

std::string random_clause(Dice& dice, bool plain, unsigned depth) {
  if (depth > 0 && !dice.one_in(4)) {
    return fmt::format("{}({} {} {})", dice.one_in(6) ? "not " : "", random_clause(dice, plain, depth - 1),
                       dice.one_in(2) ? "and" : "or", random_clause(dice, plain, depth - 1));
  }
  if (plain || dice.one_in(2)) return random_plain_test(dice);
  return fmt::format("{} {} {}", random_number(dice, 2), dice.pick(std::array{"==", "!=", "<", ">="}),
                     dice.one_in(2) ? std::to_string(dice.pick(kFilterBytes)) : random_number(dice, 0));
}

}  // namespace

std::string random_expression(Dice& dice, bool plain) {
  return random_clause(dice, plain, dice.below(3));
}

Frame random_ip_frame(Dice& dice) {
  const Address client = address(
      dice.pick(std::array{"203.0.113.7", "203.0.113.200", "192.0.2.1", "2001:db8:1::7", "2001:db8:2::7"}));
  const net::Flow flow = flow_from(client, dice.pick(kFilterPorts), dice.pick(kFilterPorts));
  Frame filling(dice.pick(std::array{0, 4, 18, 19, 38, 58, 213, 214, 272}));
  for (std::uint8_t& byte : filling) byte = dice.pick(kFilterBytes);

  Frame frame = udp_frame(flow, net::Toward::origin, as_text(filling));
  if (dice.one_in(3)) frame = tcp_frame(flow, net::Toward::origin, {.flags = dice.pick(kFilterBytes)});
  if (dice.one_in(4) && filling.size() > 8)
    frame = with_payload(frame, dice.one_in(4) ? 47 : client.is_v4() ? 1 : 58, filling);
  if (dice.one_in(5)) frame = fragment_of(frame, 0, ip_payload_of(frame).size(), true);
  if (client.is_v4()) {
    std::uint8_t* ip = &frame[net::kEthernetSize];
    ip[1] = dice.pick(kFilterBytes);
    ip[8] = dice.pick(kFilterBytes);
    if (dice.one_in(4)) ip[6] ^= 0x40;
    if (dice.one_in(8)) ip[7] = 10;
    if (dice.one_in(6) && ip[3] < 0xfc) {
      ip[0] = 0x46;
      ip[3] += 4;
      frame.insert(frame.begin() + net::kEthernetSize + sizeof(net::Ipv4Header), 4, 1);
    }
    frame.resize(net::kEthernetSize + Be16::load(&frame[net::kEthernetSize + 2]));
  }
  frame.resize(std::max<std::size_t>(frame.size(), 60));
  return frame;
}

}  // namespace seawall::test
