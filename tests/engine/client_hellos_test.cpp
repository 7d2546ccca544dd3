// Rules by JA4 on TLS that is not inspected.

#include <gmock/gmock.h>

#include "support/client_hellos.hpp"
#include "support/dice.hpp"
#include "support/inspected_scene.hpp"

namespace seawall::test {
namespace {

config::Rule denying_browsers() {
  return {.ja4 = {std::string{hellos::kBrowserJa4}}, .action = config::RuleAction::deny};
}

// Whether the origin gets all of the ClientHello.
bool greets_origin(Scene& scene, std::string_view from, const std::string& hello,
                   const std::string& header = "") {
  Conversation talk{scene, from, 443};
  if (talk.connect() && !header.empty()) talk.send(header);
  talk.send(hello);
  return talk.origin.received == header + hello;
}

TEST(ClientHellos, ARuleResetsItsFingerprintAndLeavesOthersUntouched) {
  Scene scene{with_rule(denying_browsers())};
  Conversation talk{scene, "192.0.2.1", 443};
  talk.connect();
  EXPECT_EQ(talk.send(hellos::browser_hello()).reason, Reason::rule_limit);
  EXPECT_TRUE(talk.client.was_reset && talk.origin.was_reset);
  EXPECT_EQ(talk.origin.received, "");

  EXPECT_TRUE(greets_origin(scene, "192.0.2.1", hellos::tool_hello()));
  EXPECT_EQ(get_once(scene, "192.0.2.1"), 200);
  EXPECT_EQ(scene.stats().spliced.value(), 0);
  scene.list("192.0.2.2", tables::Listing::allowed);
  EXPECT_TRUE(greets_origin(scene, "192.0.2.2", hellos::browser_hello()));
}

TEST(ClientHellos, HoweverSegmentsAndRecordsCutOneItIsDecidedAlike) {
  for (const bool is_spliced : {false, true}) {
    config::Config config = with_rule(denying_browsers(), limited(Unit::tls_records, "off"));
    if (is_spliced) config.mode = config::Mode::fail_closed;
    Scene scene{config};
    for (std::uint64_t seed = 0; seed < 100; ++seed) {
      SeededDice dice{seed};
      const bool is_denied = dice.below(2) == 0;
      const std::string message = (is_denied ? hellos::browser_hello() : hellos::tool_hello()).substr(5);
      std::string stream;
      for (std::size_t at = 0, size = 0; at < message.size(); at += size)
        stream += hellos::handshake_record(message.substr(at, size = 1 + dice.below(1 + 5 * seed)));

      Conversation talk{scene, "192.0." + std::to_string(seed) + ".1", 443};
      talk.connect();
      const net::Seq first = talk.client.next;
      for (std::size_t at = 0, size = 0; at < stream.size(); at += size) {
        size = 1 + dice.below(100);
        if (at + size < stream.size() && dice.below(4) == 0) {
          const net::Seq later = first + static_cast<std::uint32_t>(at + size);
          EXPECT_FALSE(talk.send_at(later, stream.substr(at + size)).forwarded) << seed;
        }
        talk.send(stream.substr(at, size));
      }
      EXPECT_EQ(talk.client.was_reset, is_denied) << seed;
      EXPECT_EQ(talk.origin.received == stream, !is_denied) << seed;
    }
    EXPECT_EQ(scene.stats().spliced.value() > 0, is_spliced);
    EXPECT_EQ(scene.stats().tables[engine::TableId::heads].used.value(), 0);
  }
}

TEST(ClientHellos, WhatMightBeTlsToALenientOriginIsRefusedOnlyUnderARule) {
  const std::string malformed = hellos::handshake_record(hellos::hello_message(hellos::browser_body() + 'x'));
  Scene guarded{with_rule(denying_browsers())};
  EXPECT_FALSE(greets_origin(guarded, "192.0.2.1", malformed));
  EXPECT_TRUE(greets_origin(guarded, "192.0.2.1", get_request()));
  Scene other{with_rule({.path_prefix = "/a", .limit = {1, 60}})};
  EXPECT_TRUE(greets_origin(other, "192.0.2.1", malformed));
}

TEST(ClientHellos, OneThatComesWithoutAKnownHandshakeMustComeAgain) {
  Scene scene{with_rule(denying_browsers())};
  Conversation talk{scene, "192.0.2.1", 443};
  talk.open_unseen();
  EXPECT_EQ(talk.send(hellos::browser_hello()).reason, Reason::unproven_request);
  Conversation established{scene, "192.0.2.2", 443};
  established.open_unseen();
  EXPECT_TRUE(established.send(tls_record(100)).forwarded);
}

TEST(ClientHellos, AKeyOfJa4CountsTheConnectionsOfAllAddressesTogether) {
  Scene scene{with_rule({.key = {{config::RuleKey::Kind::ja4}}, .limit = {2, 60}})};
  EXPECT_TRUE(greets_origin(scene, "192.0.2.1", hellos::tool_hello()));
  EXPECT_TRUE(greets_origin(scene, "192.0.2.2", hellos::tool_hello()));
  EXPECT_FALSE(greets_origin(scene, "192.0.2.3", hellos::tool_hello()));
  EXPECT_TRUE(greets_origin(scene, "192.0.2.3", hellos::browser_hello()));
}

TEST(ClientHellos, WithOneWayRoutingOneIsRefusedButNotCounted) {
  Scene scene{
      with_rule({.key = {{config::RuleKey::Kind::ja4}}, .limit = {1, 60}}, with_rule(denying_browsers()))};
  scene.simulator.snapshot().topology = config::Topology::one_way;
  const auto passes_hello = [&](std::uint16_t port, const std::string& hello) {
    const net::Flow flow = flow_from(address("192.0.2.1"), 443, port);
    scene.feed(tcp_frame(flow, net::Toward::origin, {.seq = net::Seq{1}, .flags = net::kSyn}));
    const net::Segment segment{
        .seq = net::Seq{2}, .ack = net::Seq{7}, .flags = net::kAck, .payload = as_bytes(hello)};
    return scene.feed(tcp_frame(flow, net::Toward::origin, segment)).forwarded;
  };
  EXPECT_TRUE(passes_hello(2000, hellos::tool_hello()));
  EXPECT_TRUE(passes_hello(2001, hellos::tool_hello()));
  EXPECT_FALSE(passes_hello(2002, hellos::browser_hello()));
}

TEST(ClientHellos, TheServerNameIsTheHostAndARuleForRequestsDoesNotApply) {
  const config::Rule denying{.ja4 = {std::string{hellos::kToolJa4}}, .action = config::RuleAction::deny};
  config::Rule for_host = denying;
  for_host.hosts = {"a.test"};
  config::Rule for_path = denying;
  for_path.path_prefix = "/login";
  Scene scene{with_rule(for_host, with_rule(for_path))};
  EXPECT_FALSE(greets_origin(scene, "192.0.2.1", hellos::tool_hello("A.test")));
  EXPECT_TRUE(greets_origin(scene, "192.0.2.1", hellos::tool_hello("b.test")));
}

TEST(ClientHellos, WhileObservingTheRefusalIsOnlyCounted) {
  config::Config config = with_rule(denying_browsers());
  config.enforce = false;
  Scene scene{config};
  EXPECT_TRUE(greets_origin(scene, "192.0.2.1", hellos::browser_hello()));
  EXPECT_EQ(scene.www().packets[Reason::rule_limit].value(), 1);
}

TEST(ClientHellos, AProxysOneIsAClientsOnlyAfterAHeaderThatNamesIt) {
  Scene scene{behind_proxies(with_rule(denying_browsers()))};
  scene.list("203.0.113.8", tables::Listing::allowed);
  const auto header = [](const std::string& client) {
    return "PROXY TCP4 " + client + " 198.18.0.2 40000 443\r\n";
  };
  EXPECT_TRUE(greets_origin(scene, "10.0.0.1", hellos::browser_hello()));
  EXPECT_FALSE(greets_origin(scene, "10.0.0.1", hellos::browser_hello(), header("203.0.113.7")));
  EXPECT_FALSE(greets_origin(scene, "10.0.0.1", header("203.0.113.7") + hellos::browser_hello()));
  EXPECT_TRUE(greets_origin(scene, "10.0.0.1", hellos::browser_hello(), header("203.0.113.8")));
}

TEST(ClientHellos, OneThatTheInspectorPassesUntouchedIsDecidedToo) {
  InspectedScene scene{with_certificate(with_rule(denying_browsers()))};
  for (const std::string& hello : {hellos::browser_hello(), hellos::tool_hello()}) {
    Conversation talk{scene, "192.0.2.1", 443};
    talk.connect();
    talk.send(hello);
    scene.answer(talk, engine::OfferAnswer::Kind::pass);
    EXPECT_EQ(talk.origin.received == hello, hello == hellos::tool_hello());
    EXPECT_EQ(talk.client.was_reset, hello != hellos::tool_hello());
  }
}

TEST(ClientHellos, AnInspectedRequestHasItsFingerprintUnlessThatIsAProxys) {
  InspectedScene scene{behind_proxies(with_certificate(with_rule(denying_browsers())))};
  const net::Ja4 ja4 = net::Ja4::parse(hellos::kBrowserJa4).value();
  const net::Flow direct = scene.inspected("192.0.2.1").flow;
  EXPECT_EQ(scene.ask({.flow = direct, .peer = direct.client, .ja4 = ja4}).status(), 429);
  const net::Flow proxy = scene.inspected("10.0.0.1").flow;
  EXPECT_EQ(scene.ask({.flow = proxy, .peer = address("203.0.113.7"), .ja4 = ja4}).status(), 429);
  const std::string forwarded = get_request("/", "X-Forwarded-For: 203.0.113.7\r\n");
  EXPECT_EQ(scene.ask({.flow = proxy, .peer = proxy.client, .ja4 = ja4}, forwarded).status(), 200);
}

}  // namespace
}  // namespace seawall::test
