#include <fmt/core.h>
#include <gmock/gmock.h>

#include "support/conversation.hpp"

namespace seawall::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr std::string_view kRegular = "192.0.2.1";
constexpr std::string_view kJson = "Accept: application/json\r\n";

config::Config roomy_config() {
  config::Config config = small_config();
  config.tables.counters = config.tables.connections = config.tables.half_open = config.tables.clients =
      20'000;
  return config;
}

// A service that has had 45 calm seconds, with one client that kept coming and a few that came once.
class AfterCalmTime : public testing::Test {
 protected:
  explicit AfterCalmTime(const config::Config& config = roomy_config()) : scene{config} {
    for (int second = 0; second < 45; ++second) {
      for (const Address client : {address(kRegular), stranger()}) {
        Conversation talk{scene, client};
        EXPECT_EQ(talk.get("/", "User-Agent: usual\r\n"), 200);
        talk.close();
        scene.wait(500ms);
      }
    }
  }

  Address stranger() { return Address::v4(0x0a00'0001 + 256 * ++strangers); }
  bool is_defending(Flood flood) { return scene.simulator.learner().budgets().is_defending(0, flood); }
  learning::Signatures& signatures() { return scene.simulator.learner().signatures(); }

  // 400 requests a second. The origin answers those that reach it with `response`, if there is one.
  void send_botnet(Duration span, std::string_view headers, std::string_view response) {
    for (const Instant end = scene.now + span; scene.now < end; scene.wait(10ms)) {
      for (int bot = 0; bot < 4; ++bot) {
        Conversation talk{scene, stranger()};
        talk.connect();
        if (talk.send(get_request("/", headers)).forwarded && !response.empty()) talk.respond(response);
      }
    }
  }
  // Returns how many reached the origin, of 4,000 a second.
  unsigned send_flood(Duration span, auto make_frame) {
    unsigned passed = 0;
    for (const Instant end = scene.now + span; scene.now < end; scene.wait(10ms))
      passed += forwarded_of(
          40, [&] { return scene.feed(make_frame(flow_from(stranger(), 443, scene.fresh_port()))); });
    return passed;
  }
  static Frame reflected(net::Flow flow) {
    flow.client_port = 123;
    return udp_frame(flow, net::Toward::origin, std::string(440, 'n'));
  }
  static Frame forged_syn(const net::Flow& flow) {
    return tcp_frame(flow, net::Toward::origin, {.flags = net::kSyn, .window = 512});
  }

  Scene scene;
  std::uint32_t strangers = 0;
};

constexpr std::string_view kUnavailable = "HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\n\r\n";
constexpr std::string_view kUsual = "User-Agent: usual\r\n";

TEST_F(AfterCalmTime, ARushThatIsServedIsLeftAlone) {
  send_botnet(2s, kUsual, "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n");
  EXPECT_EQ(scene.www().refused_requests.value(), 0U);
}

TEST_F(AfterCalmTime, SlowAnswersStartTheDefenceWithinASecond) {
  send_botnet(1s, kUsual, "");
  EXPECT_TRUE(is_defending(Flood::requests));
  send_botnet(1s, kUsual, "");
  EXPECT_TRUE(signatures().all().empty()) << "these bots look like the calm traffic";
}

TEST_F(AfterCalmTime, ARegularIsSparedTheChallengeUntilItSendsFarMoreThanItUsedTo) {
  send_botnet(1s, kUsual, kUnavailable);
  EXPECT_EQ(Conversation(scene, stranger()).get("/", kUsual), 403);
  Conversation talk{scene, kRegular};
  unsigned served = 0;
  for (; served < 400 && talk.get("/", kUsual) == 200; ++served) {
    if (served % 4 == 0) send_botnet(50ms, kUsual, kUnavailable);
  }
  EXPECT_THAT(served, testing::AllOf(testing::Ge(120U), testing::Le(180U)))
      << "four times its busiest minute";
  EXPECT_EQ(Conversation(scene, kRegular).get("/", kUsual), 403);
}

TEST_F(AfterCalmTime, BotsThatCallAnApiGetASignatureAndLeaveTheBudgetToOthers) {
  const std::string bot = fmt::format("User-Agent: tool/1.0\r\n{}", kJson);
  send_botnet(1500ms, bot, kUnavailable);
  ASSERT_EQ(signatures().all().size(), 1U);
  EXPECT_THAT(signatures().all()[0].text(), HasSubstr("[[rule]]"));
  EXPECT_EQ(Conversation(scene, stranger()).get("/", bot), 429);
  send_botnet(1s, bot, kUnavailable);
  EXPECT_EQ(Conversation(scene, stranger()).get("/", fmt::format("{}Host2: a\r\n{}", kUsual, kJson)), 200);
  EXPECT_EQ(scene.stats().strikes.value(), 0U);
}

TEST_F(AfterCalmTime, APacketSignatureSparesNewFlowsAndOutlastsTheFloodByAMinute) {
  send_flood(1s, reflected);
  ASSERT_EQ(signatures().all().size(), 1U);
  EXPECT_THAT(signatures().all()[0].text(), HasSubstr("src port 123"));
  EXPECT_EQ(send_flood(1s, reflected), 0U);
  EXPECT_TRUE(scene.feed(udp_frame(flow_from(stranger(), 443))).forwarded);
  EXPECT_TRUE(scene.feed(reflected(flow_from(address(kRegular), 443))).forwarded) << "it is proven";

  scene.wait(50s);
  EXPECT_EQ(scene.feed(reflected(flow_from(stranger(), 443))).reason, Reason::packet_signature);
  scene.wait(15s);
  EXPECT_TRUE(signatures().all().empty());
  EXPECT_TRUE(scene.feed(reflected(flow_from(stranger(), 443))).forwarded);
}

TEST_F(AfterCalmTime, AKeptSignatureStaysAndADiscardedOneIsNotMadeAgain) {
  send_flood(1s, reflected);
  ASSERT_EQ(signatures().all().size(), 1U);
  ASSERT_TRUE(signatures().keep(1));
  scene.wait(2min);
  EXPECT_EQ(scene.feed(reflected(flow_from(stranger(), 443))).reason, Reason::packet_signature);
  signatures().discard(1, scene.now);
  EXPECT_GT(send_flood(2s, reflected), 0U);
  EXPECT_TRUE(signatures().all().empty());
}

TEST_F(AfterCalmTime, ARealSynThatFitsASignatureIsAnsweredWhenItComesAgain) {
  send_flood(1s, forged_syn);
  ASSERT_EQ(signatures().all().size(), 1U);
  const Frame syn = forged_syn(flow_from(stranger(), 443));
  const Result first = scene.feed(syn);
  EXPECT_EQ(first.reason, Reason::packet_signature);
  EXPECT_TRUE(first.replies.empty());
  EXPECT_EQ(scene.feed(syn).replies.size(), 1U);
}

TEST_F(AfterCalmTime, ARegularIsSparedASignatureThatOutlastsTheDefence) {
  send_botnet(1500ms, kJson, kUnavailable);
  scene.wait(30s);
  EXPECT_FALSE(is_defending(Flood::requests));
  EXPECT_EQ(Conversation(scene, stranger()).get("/", kJson), 429);
  EXPECT_EQ(Conversation(scene, kRegular).get("/", kJson), 200);
}

TEST_F(AfterCalmTime, ScansInCalmTimeDoNotHideAFlood) {
  for (std::uint16_t port = 1; port < 500; ++port, scene.wait(20ms))
    scene.feed(udp_frame(flow_from(stranger(), port)));
  send_flood(1s, reflected);
  EXPECT_EQ(send_flood(1s, reflected), 0U);
}

TEST_F(AfterCalmTime, ADefenceThatOnlyAnEarlierAttackBeganDoesNotComeBack) {
  send_botnet(1s, kUsual, kUnavailable);
  scene.wait(58s);
  const auto visit = [&](Duration span) {
    for (const Instant end = scene.now + span; scene.now < end; scene.wait(40ms)) {
      for (int visitor = 0; visitor < 5; ++visitor) Conversation{scene, stranger()}.connect();
    }
  };
  visit(2s);
  EXPECT_TRUE(is_defending(Flood::syns));
  visit(25s);
  EXPECT_FALSE(is_defending(Flood::syns));
}

TEST(UnlearntService, IsNotDefendedForRecordsThatExpectNoAnswer) {
  Scene scene{roomy_config()};
  std::deque<Conversation> devices;
  for (std::uint32_t number = 0; number < 50; ++number)
    devices.emplace_back(scene, Address::v4(0x0a00'0001 + 256 * number), 443).connect();
  for (int round = 0; round < 100; ++round, scene.wait(100ms)) {
    for (Conversation& device : devices) ASSERT_TRUE(device.send(tls_record(100)).forwarded) << round;
  }
}

TEST(UnlearntService, IsNotDefendedForTheSilenceOfAnOriginThatNeverAnswers) {
  config::Config config = roomy_config();
  config.services[0].udp_ports = {443, 514};
  for (const bool is_heard : {false, true}) {
    for (const std::uint16_t port : {443, 514}) {
      Scene scene{config};
      if (is_heard) get_once(scene, kRegular);
      for (std::uint32_t sent = 0; sent < 4000; ++sent) {
        scene.feed(udp_frame(flow_from(Address::v4(0x0a00'0001 + 256 * sent), port)));
        if (sent % 40 == 0) scene.wait(10ms);
      }
      EXPECT_EQ(scene.simulator.learner().budgets().is_defending(0, Flood::stray), is_heard && port == 443);
    }
  }
}

class ObservingAfterCalmTime : public AfterCalmTime {
 protected:
  ObservingAfterCalmTime()
      : AfterCalmTime{[] {
          config::Config config = roomy_config();
          config.enforce = false;
          return config;
        }()} {}
};

TEST_F(ObservingAfterCalmTime, ASignatureIsFoundAndDropsNothing) {
  EXPECT_EQ(send_flood(1500ms, reflected), 6000U);
  EXPECT_EQ(signatures().all().size(), 1U);
  EXPECT_GT(scene.www().packets[Reason::packet_signature].value(), 2000U);
}

}  // namespace
}  // namespace seawall::test
