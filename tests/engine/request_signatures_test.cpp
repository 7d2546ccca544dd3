// Request signatures, and the samples that they are made from.

#include <gmock/gmock.h>

#include "engine/requests/request_sample.hpp"
#include "support/client_hellos.hpp"
#include "support/inspected_scene.hpp"

namespace seawall::test {
namespace {

constexpr const char* kBotAgent = "User-Agent: bot/1\r\n";

config::Rule bot_signature() {
  return {.name = "bots", .headers = {{"user-agent", "^bot/"}}};
}

const rules::RuleSet& put_signatures(Scene& scene, const std::vector<config::Rule>& signatures) {
  rules::Snapshot& snapshot = scene.simulator.snapshot();
  snapshot.request_signatures =
      rules::RuleSet::of_signatures(signatures, snapshot.services, snapshot.request_signatures.get());
  return *snapshot.request_signatures;
}

int ask_as_bot(Scene& scene, std::string_view from, std::string_view target = "/",
               const std::string& more = "") {
  return Conversation{scene, from}.get(target, kBotAgent + more);
}

TEST(RequestSignatures, ChallengeWhatMatchesAndRefuseWhatCannotSolve) {
  config::Config config = small_config();
  config.challenge.exemptions.push_back({"/hooks/"});
  config.services[0].api_paths = {"/api/"};
  Scene scene{config};
  const rules::RuleSet& signatures = put_signatures(scene, {bot_signature()});
  Conversation talk{scene, "192.0.2.1"};
  EXPECT_EQ(talk.get(), 200);
  EXPECT_EQ(talk.get("/", kBotAgent), 403);
  EXPECT_EQ(talk.reason, Reason::request_signature);
  EXPECT_EQ(ask_as_bot(scene, "192.0.2.1", "/hooks/a"), 403);
  EXPECT_EQ(ask_as_bot(scene, "192.0.2.1", "/api/a"), 429);
  EXPECT_EQ(ask_as_bot(scene, "192.0.2.1", "/", "Accept: application/json\r\n"), 429);
  EXPECT_EQ(ask_as_bot(scene, "192.0.2.1", "/robots.txt"), 429);
  EXPECT_EQ(signatures.matches_of("bots"), 5);
}

TEST(RequestSignatures, SpareVerifiedAllowedAndExemptClients) {
  config::Config config = behind_proxies();
  config.challenge.exempt_addresses = PrefixSet{std::array{Prefix::parse("192.0.2.2")}};
  Scene scene{config};
  put_signatures(scene, {bot_signature()});
  scene.next_second();
  scene.simulator.engine().verify({ClientId{address("192.0.2.1")}, 0, second_of(scene.now)});
  scene.list("192.0.2.3", tables::Listing::allowed);
  for (const char* client : {"192.0.2.1", "192.0.2.2", "192.0.2.3"})
    EXPECT_EQ(ask_as_bot(scene, client), 200) << client;
  EXPECT_EQ(ask_as_bot(scene, "10.0.0.1", "/", "X-Forwarded-For: 192.0.2.3\r\n"), 200);
  EXPECT_EQ(ask_as_bot(scene, "10.0.0.1", "/", "X-Forwarded-For: 192.0.2.4\r\n"), 403);
}

TEST(RequestSignatures, EarnNoStrike) {
  Scene scene{limited(Unit::requests, "off")};
  put_signatures(scene, {bot_signature()});
  for (int second = 0; second < 15; ++second, scene.next_second()) {
    for (int request = 0; request < 10; ++request)
      ASSERT_EQ(ask_as_bot(scene, "192.0.2.1", "/robots.txt"), 429);
  }
  EXPECT_EQ(scene.escalation_of("192.0.2.1").strikes, 0);
}

TEST(RequestSignatures, KeepTheirCountsInTheNextSet) {
  Scene scene;
  put_signatures(scene, {bot_signature()});
  ask_as_bot(scene, "192.0.2.1");
  const rules::RuleSet& next = put_signatures(scene, {{.name = "home", .path = "/"}, bot_signature()});
  ask_as_bot(scene, "192.0.2.1");
  EXPECT_EQ(next.matches_of("bots"), 2);
  EXPECT_EQ(next.matches_of("home"), 1);
  EXPECT_EQ(next.matches_of("gone"), 0);
  EXPECT_EQ(rules::RuleSet::of_signatures({}, nullptr, &next), nullptr);
}

TEST(RequestSignatures, ByJa4AloneResetWhatIsNotInspectedAndChallengeWhatIs) {
  const std::vector<config::Rule> signatures{
      {.name = "a", .ja4 = {std::string{hellos::kToolJa4}}},
      {.name = "b", .path = "/x", .ja4 = {std::string{hellos::kBrowserJa4}}}};
  Scene scene;
  put_signatures(scene, signatures);
  const auto greet = [&](std::string_view from, const std::string& hello) {
    Conversation talk{scene, from, 443};
    talk.connect();
    return talk.send(hello).reason;
  };
  EXPECT_EQ(greet("192.0.2.1", hellos::tool_hello()), Reason::request_signature);
  EXPECT_EQ(greet("192.0.2.1", hellos::browser_hello()), Reason::within_limits);
  scene.simulator.engine().verify({ClientId{address("192.0.2.2")}, 0, second_of(scene.now)});
  EXPECT_EQ(greet("192.0.2.2", hellos::tool_hello()), Reason::within_limits);

  InspectedScene inspecting;
  put_signatures(inspecting, signatures);
  const engine::InspectedRequest request{.flow = inspecting.inspected("192.0.2.1").flow,
                                         .ja4 = net::Ja4::parse(hellos::kToolJa4).value()};
  EXPECT_EQ(inspecting.ask(request).status(), 403);
}

TEST(RequestSamples, HoldWhatARuleWouldMatch) {
  engine::RequestSample sample;
  const http::RequestHead head{
      "GET /a/../%62?secret HTTP/1.1\r\nHost: a\r\nCookie: b\r\nUser-Agent: c\r\n\r\n"};
  engine::fill_sample(sample, {}, Reason::challenged, head, hellos::kToolJa4);
  EXPECT_EQ(sample.path.view(), "/b");
  EXPECT_EQ(sample.user_agent.view(), "c");
  EXPECT_EQ(sample.header_order.view(), "host,user-agent");
  engine::fill_sample(sample, {}, Reason::within_limits, http::RequestHead{""});
  for (const std::string_view text : {sample.ja4.view(), sample.method.view(), sample.path.view()})
    EXPECT_EQ(text, "");
}

// As "client reason method path user-agent ja4".
std::vector<std::string> take_samples(Scene& scene) {
  std::vector<std::string> taken;
  auto& sampler = scene.simulator.engine().view().observations->requests;
  sampler.publish();
  sampler.drain([&](const engine::RequestSample& one) {
    std::string text = one.client.prefix(Scope::client).first().to_string();
    for (const std::string_view part :
         {name_of(one.reason), one.method.view(), one.path.view(), one.user_agent.view(), one.ja4.view()}) {
      if (!part.empty()) text.append(" ").append(part);
    }
    taken.push_back(text);
  });
  return taken;
}

TEST(RequestSamples, AreTheSameWhetherOrNotHeadsAreDecided) {
  const config::Config counting = behind_proxies(limited(Unit::requests, "2/m"));
  for (const config::Config& config :
       {counting, with_rule({.path_prefix = "/z", .limit = {1, 60}}, counting)}) {
    Scene scene{config};
    Conversation talk{scene, "192.0.2.1"};
    talk.get("/a", kBotAgent);
    talk.send("GET /b HTTP/1.1\r\nHost: a\r\nUser-");
    talk.request("Agent: split\r\n\r\n");
    talk.get("/c");
    ask_as_bot(scene, "10.0.0.1", "/d", "X-Forwarded-For: 192.0.2.2\r\n");
    Conversation secured{scene, "192.0.2.3", 443};
    secured.connect();
    secured.send(hellos::tool_hello().substr(0, 20));
    secured.send(hellos::tool_hello().substr(20));
    secured.send(tls_record(50));
    EXPECT_THAT(
        take_samples(scene),
        testing::ElementsAre("192.0.2.1 within_limits GET /a bot/1", "192.0.2.1 within_limits GET /b split",
                             "192.0.2.1 client_requests GET /c", "192.0.2.2 within_limits GET /d bot/1",
                             "192.0.2.3 within_limits " + std::string{hellos::kToolJa4}));
  }
}

TEST(RequestSamples, AnInspectedConnectionHasOneForEachRequestAndNoneForItsHello) {
  InspectedScene scene;
  scene.ask({.flow = scene.inspected("192.0.2.1").flow, .ja4 = net::Ja4::parse(hellos::kToolJa4).value()});
  EXPECT_THAT(take_samples(scene),
              testing::ElementsAre("192.0.2.1 within_limits GET / " + std::string{hellos::kToolJa4}));
}

}  // namespace
}  // namespace seawall::test
