#include "state/tls_coverage.hpp"

#include <gmock/gmock.h>

namespace seawall::test {
namespace {

TEST(TlsCoverage, NamesTheRulesAndPathsThatCannotReachAPort) {
  using testing::ElementsAre;
  using testing::EndsWith;
  config::Config config{.services = {{.name = "www"}, {.name = "plain", .tls_ports = {}}}};
  EXPECT_THAT(state::tls_coverage_warnings(config), testing::IsEmpty());

  config.rules = {{.name = "login", .limit = {1, 1}}, {.name = "idle"}, {.name = "api", .limit = {1, 1}}};
  const std::map<state::ChallengeKey, state::StoredChallenge> challenges{{{"/a", ""}, {"/a*"}},
                                                                         {{"/b", "plain"}, {"/b"}}};
  EXPECT_THAT(state::tls_coverage_warnings(config, challenges),
              ElementsAre("the rules login, api and the challenged path /a* cannot reach HTTPS on www (port "
                          "443): it has no certificate"));

  config.services[0].key_pairs.emplace_back();
  EXPECT_THAT(state::tls_coverage_warnings(config, challenges), testing::IsEmpty());
  config.enforce = false;
  EXPECT_THAT(state::tls_coverage_warnings(config), ElementsAre(EndsWith("while enforce is false")));
  config.ports.emplace().topology = config::Topology::one_way;
  EXPECT_THAT(state::tls_coverage_warnings(config), ElementsAre(EndsWith("cannot reach the origin")));
}

TEST(TlsCoverage, NamesWhatARuleByJa4CannotDoWithoutInspection) {
  using testing::StartsWith;
  const std::vector<std::string> ja4{"t13d1516h2_8daaf6152771_02713d6af862"};
  config::Config config{.services = {{.name = "www"}}};
  config.rules = {{.name = "deny", .ja4 = ja4, .action = config::RuleAction::deny},
                  {.name = "count", .ja4 = ja4, .limit = {1, 1}},
                  {.name = "gate", .ja4 = ja4, .action = config::RuleAction::challenge},
                  {.name = "login", .path = "/login", .ja4 = ja4, .action = config::RuleAction::deny}};
  EXPECT_THAT(state::tls_coverage_warnings(config),
              testing::ElementsAre(StartsWith("the rule count can count only connections"),
                                   StartsWith("the rules gate, login cannot reach HTTPS")));
  config.services[0].tls_ports.clear();
  EXPECT_THAT(state::tls_coverage_warnings(config),
              testing::ElementsAre(StartsWith("the rules deny, count, gate, login cannot match on www")));
}

TEST(TlsCoverage, NamesASiteThroughWhichAnothersRulesCanBeAvoided) {
  const std::vector addresses{Prefix::parse("198.18.0.2")};
  config::Config config{
      .services = {
          {.id = 0, .key_pairs = {{}}, .name = "shop", .addresses = addresses, .hosts = {"shop.test"}},
          {.id = 1, .name = "blog", .addresses = addresses, .hosts = {"blog.test"}}}};
  config::add_listeners(config.services, {}, true);
  EXPECT_THAT(state::tls_coverage_warnings(config), testing::IsEmpty());
  config.rules = {{.name = "login", .services = {"shop"}, .limit = {1, 1}}};
  EXPECT_THAT(state::tls_coverage_warnings(config),
              testing::ElementsAre(testing::ContainsRegex("for the site blog, .* rules of the site shop ")));
  config.services[1].key_pairs.emplace_back();
  EXPECT_THAT(state::tls_coverage_warnings(config), testing::IsEmpty());
}

TEST(Violation, IsStoredAndToldByItsReason) {
  state::State state;
  state.snapshot = rules::make_snapshot({});
  const engine::EscalationState ban{.who = ClientId{Prefix::parse("198.51.100.7").first()},
                                    .level = engine::EscalationLevel::blocked,
                                    .service = state.names.add("www"),
                                    .rule = config::name_hash("inspector:stream_resets")};
  const v1::Standing message = state::to_message(ban, state);
  EXPECT_EQ(message.rule(), "");
  EXPECT_THAT(api::describe_excess(message), testing::StartsWith("was cut off from www for stream_resets ("));
  EXPECT_EQ(state::violation_of(state::from_message(message, state.names).value()), Reason::stream_resets);
  EXPECT_EQ(state::violation_of({.rule = config::name_hash("stream_resets")}), std::nullopt);
}

}  // namespace
}  // namespace seawall::test
