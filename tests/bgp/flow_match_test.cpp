#include "bgp/flow_match.hpp"

#include <fmt/format.h>

#include "support/files.hpp"
#include "support/random_filters.hpp"

namespace seawall::bgp {
namespace {

// The fields that a router reads, by component type: RFC 8955 4.2.2 and RFC 8956 3.
std::map<unsigned, unsigned> router_view(const net::Packet& packet) {
  const std::uint8_t* ip = packet.frame + packet.link_size;
  const bool is_v4 = packet.source.is_v4();
  const bool has_header = !is_v4 && ip[6] == 44;
  const unsigned protocol = is_v4 ? ip[9] : has_header ? ip[40] : ip[6];
  const bool is_later = is_v4 && (Be16::load(ip + 6) & 0x1fff) != 0;
  const bool has_more = is_v4 ? (ip[6] & 0x20) != 0 : has_header;
  std::map<unsigned, unsigned> fields{
      {3, protocol},
      {10, is_v4 ? Be16::load(ip + 2) : Be16::load(ip + 4) + 40},
      {11, ip[1] >> 2U},
      {12, (is_v4 && (ip[6] & 0x40) != 0 ? 1 : 0) + (is_later   ? (has_more ? 2 : 10)
                                                     : has_more ? 4
                                                                : 0)}};
  if (is_later) return fields;
  const std::uint8_t* transport = packet.frame + packet.transport_offset;
  if (protocol == 6 || protocol == 17)
    fields.insert({{5, packet.destination_port()}, {6, packet.source_port()}});
  if (protocol == 6) fields[9] = transport[13];
  if (protocol == (is_v4 ? 1 : 58)) fields.insert({{7, transport[0]}, {8, transport[1]}});
  return fields;
}

bool term_holds(unsigned type, unsigned operation, unsigned value, unsigned seen) {
  if (type == 9 || type == 12)
    return ((operation & 1) != 0 ? (seen & value) == value : (seen & value) != 0) != ((operation & 2) != 0);
  return (operation & (seen < value ? 4 : seen > value ? 2 : 1)) != 0;
}

bool router_drops(const FlowMatch& match, const net::Packet& packet) {
  for (const auto& [wanted, address] :
       {std::pair{match.source, packet.source}, {match.destination, packet.destination}}) {
    const auto holds = [seen = address](const Prefix& prefix) { return prefix.contains(seen); };
    if (!holds(wanted.within) || std::ranges::any_of(wanted.except, holds)) return false;
  }
  const std::map<unsigned, unsigned> fields = router_view(packet);
  const Bytes bytes = as_bytes(match.conditions);
  for (std::size_t at = 0; at < bytes.size();) {
    const unsigned type = bytes[at++];
    if (!fields.contains(type)) return false;
    std::vector<bool> alternatives;
    for (unsigned operation = 0; (operation & 0x80) == 0;) {
      operation = bytes[at++];
      unsigned value = bytes[at++];
      if ((operation & 0x10) != 0) value = value << 8 | bytes[at++];
      if ((operation & 0x40) == 0) alternatives.push_back(true);
      if (!term_holds(type, operation, value, fields.at(type))) alternatives.back() = false;
    }
    if (std::ranges::count(alternatives, true) == 0) return false;
  }
  return true;
}

std::vector<std::string> rules_of(const std::string& expression) {
  std::vector<std::string> rules;
  for (const FlowMatch& match : to_flowspec(filters::compile(expression)))
    rules.push_back(
        fmt::format("{} {:02x}", match.source.within.to_string(), fmt::join(as_bytes(match.conditions), "")));
  return rules;
}

TEST(FlowMatch, IsAsShortAsAnOperatorWouldWriteIt) {
  using testing::ElementsAre;
  // The encoding of RFC 8955 4.3.
  EXPECT_THAT(rules_of("ip and tcp dst port 25"), ElementsAre("0.0.0.0/0 038106058119"));
  EXPECT_THAT(rules_of("ip and src net 203.0.113.0/24 and udp and (src portrange 137-139 or src port 8080)"),
              ElementsAre("203.0.113.0/24 038111060389458b911f90"));
  EXPECT_THAT(rules_of("udp src port 123 and greater 400"),
              ElementsAre("0.0.0.0/0 03811106817b0a930182", "::/0 03811106817b0a9301820c8206"));
  EXPECT_THAT(rules_of("tcp[13] == 2"), ElementsAre("0.0.0.0/0 038106090102c2fd"));
}

TEST(FlowMatch, WhatFlowSpecLacksIsNotLeftOutOfARule) {
  for (const auto& [expression, cause] : std::vector<std::pair<std::string, std::string>>{
           {"udp src port 123 and ip[8] == 54", "TTL"},
           {"udp src port 123 and udp[8:4] == 0x17000302", "byte 8 after"},
           {"tcp[14:2] == 0", "byte 14 after"},
           {"udp[0:2] == udp[2:2]", "compare"},
           {"ip[15] == 1", "prefix"},
           {"ip[6:2] & 0x1fff == 185", "byte 6"},
           {"ip[0] & 0xf > 5", "byte 0"},
           {"udp[0:2] & 1 == 1", "too many values"},
           {"icmp[0] == 3 and icmp[1] == 4", "none"}}) {
    const std::string text = expression;
    EXPECT_THAT(test::error_of([&] { rules_of(text); }), testing::HasSubstr(cause)) << expression;
  }
}

TEST(FlowMatch, ARouterDropsWhatTheExpressionMatchesAndNoMore) {
  test::SeededDice dice{3};
  std::vector<test::Frame> frames(120);
  for (test::Frame& frame : frames) frame = test::random_ip_frame(dice);
  unsigned dropped = 0;
  for (int round = 0; round < 400; ++round) {
    const std::string expression = test::random_expression(dice, true);
    filters::Bytecode code;
    std::vector<FlowMatch> matches;
    try {
      matches = to_flowspec(code = filters::compile(expression));
    } catch (const Error&) {
      continue;
    }
    for (const test::Frame& frame : frames) {
      const net::Packet packet = test::parsed(frame);
      if (packet.kind == net::Kind::malformed) continue;
      const bool drops =
          std::ranges::any_of(matches, [&](const FlowMatch& match) { return router_drops(match, packet); });
      const bool expected = filters::interpret(code, filters::IpPacket::of(packet));
      // Rules may leave out fragments, packet-too-big errors, and padded packets by their length.
      const bool may_be_spared =
          packet.fragmented || packet.kind == net::Kind::network_control || frame.size() == 60;
      ASSERT_TRUE(drops == expected || (expected && may_be_spared))
          << expression << ' ' << testing::PrintToString(frame);
      ASSERT_FALSE(drops && packet.kind == net::Kind::network_control) << expression;
      dropped += drops ? 1 : 0;
    }
  }
  EXPECT_GT(dropped, 5000);
}

}  // namespace
}  // namespace seawall::bgp
