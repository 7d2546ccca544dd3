#include <gmock/gmock.h>

#include <random>

#include "seawall/policy/path.hpp"
#include "seawall/policy/rule_set.hpp"
#include "support/conversation.hpp"

namespace seawall::test {
namespace {

using policy::Rule;
using policy::RuleMatch;
using policy::RuleSet;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;

constexpr policy::Rate kSomeLimit{5, 1};

RuleMatch match_of(const RuleSet& rules, const std::string& request, ServiceId service = 0,
                   Instant now = kStart) {
  RuleMatch match;
  rules.match(wire::RequestHead{request}, service, now, 0, match);
  return match;
}

std::vector<std::string> limits_on(const RuleSet& rules, const std::string& request) {
  std::vector<std::string> names;
  for (const Rule* rule : match_of(rules, request).limited) names.push_back(rule->name);
  return names;
}

TEST(Paths, AreNormalisedAsAServerDoes) {
  for (const auto& [target, path] :
       std::vector<std::pair<std::string, std::string>>{{"/", "/"},
                                                        {"", "/"},
                                                        {"?a", "/"},
                                                        {"/a.b/c?d//e%", "/a.b/c"},
                                                        {"/a#b", "/a"},
                                                        {"///a//b/", "/a/b/"},
                                                        {"/a/./b/.", "/a/b/"},
                                                        {"/a/b/..", "/a/"},
                                                        {"/../../a", "/a"},
                                                        {"/a/%2e%2E/b", "/b"},
                                                        {"/a%2fb", "/a/b"},
                                                        {"/a%3Fb", "/a?b"},
                                                        {"/%2561", "/%61"},
                                                        {"/%zz%-1%4", "/%zz%-1%4"},
                                                        {"/.../..a/.b", "/.../..a/.b"}}) {
    EXPECT_EQ(policy::NormalPath{target}.text(), path) << target;
  }
  EXPECT_EQ(policy::read_path_prefix("/api/*"), "/api/");
  EXPECT_EQ(policy::read_path_prefix("//caf%C3%A9/."), "/café/.");
}

TEST(Rules, MatchTheNormalisedPath) {
  const RuleSet rules{std::vector<Rule>{{.name = "prefix", .path_prefix = "/api/", .limit = kSomeLimit},
                                        {.name = "regex", .path_regex = "^/api/.+$", .limit = kSomeLimit}}};
  for (const char* target :
       {"/api/x", "//api/x", "/s/../api/x", "/%61pi/x", "http://site.test/api/x", "/api/%0ax"}) {
    EXPECT_THAT(limits_on(rules, get_request(target)), UnorderedElementsAre("prefix", "regex")) << target;
  }
  for (const char* target : {"/apiary", "/s?n=/api/", "/api", "/api/../x", "/x/api/y"}) {
    EXPECT_THAT(limits_on(rules, get_request(target)), IsEmpty()) << target;
  }
}

TEST(Rules, MatchHostAndMethod) {
  const RuleSet rules{std::vector<Rule>{{.name = "exact", .host = "site.test", .limit = kSomeLimit},
                                        {.name = "wild", .host = "*.site.test", .limit = kSomeLimit},
                                        {.name = "literal", .host = "[2001:db8::1]", .limit = kSomeLimit},
                                        {.name = "post", .methods = {"POST", "PUT"}, .limit = kSomeLimit}}};
  EXPECT_THAT(limits_on(rules, "GET / HTTP/1.1\r\nhost: SITE.test.:8080\r\n\r\n"), ElementsAre("exact"));
  EXPECT_THAT(limits_on(rules, "GET / HTTP/1.1\r\nHost: a.Site.test\r\n\r\n"), ElementsAre("wild"));
  EXPECT_THAT(limits_on(rules, "GET / HTTP/1.1\r\nHost: [2001:DB8::1]:80\r\n\r\n"), ElementsAre("literal"));
  EXPECT_THAT(limits_on(rules, "GET http://site.test/ HTTP/1.1\r\nHost: x\r\n\r\n"), ElementsAre("exact"));
  EXPECT_THAT(limits_on(rules, "PUT / HTTP/1.1\r\nHost: website.test\r\n\r\n"), ElementsAre("post"));
  EXPECT_THAT(limits_on(rules, "GET / HTTP/1.0\r\n\r\n"), IsEmpty());
}

TEST(Rules, APatternIsNotRuledOutByWhatOnlyLooksLikeItsBeginning) {
  for (const auto& [pattern, target] :
       std::vector<std::pair<std::string, std::string>>{{"^/a|/b", "/x/b"},
                                                        {"^/a(x)|^/b", "/b"},
                                                        {"^/a[(]|^/b", "/b"},
                                                        {"^/a\\(|^/b", "/b"},
                                                        {"^/a[](]|^/b", "/b"},
                                                        {"^/ab?c", "/ac"},
                                                        {"^/ab*c", "/ac"},
                                                        {"^/ab{0,2}c", "/ac"},
                                                        {"^/a\\.?c", "/ac"},
                                                        {"^/a.c", "/abc"},
                                                        {"^/a\\d", "/a1"},
                                                        {"(?i)^/abc", "/ABC"},
                                                        {"^/a(?i)bc", "/aBC"},
                                                        {"\\.php$", "/x/y.php?z"},
                                                        {".*", "/"}}) {
    const RuleSet rules{std::vector<Rule>{{.name = "rule", .path_regex = pattern, .limit = kSomeLimit}}};
    EXPECT_THAT(limits_on(rules, get_request(target)), ElementsAre("rule")) << pattern;
  }
}

TEST(Rules, ManyPrefixesMatchAsTheyWouldOneByOne) {
  std::mt19937 random{1};
  const auto some_path = [&] {
    std::string path = "/";
    for (auto left = random() % 9; left > 0; --left) path += "abc\xe9"[random() % 4];
    return path;
  };
  std::vector<Rule> all;
  while (all.size() < 1000) {
    const std::string prefix = some_path();
    if (prefix.size() > 3)
      all.push_back({.name = std::to_string(all.size()), .path_prefix = prefix, .limit = kSomeLimit});
  }
  const RuleSet rules{all};
  for (int trial = 0; trial < 1000; ++trial) {
    const std::string path = some_path();
    std::vector<std::string> expected;
    for (const Rule& rule : all) {
      if (path.starts_with(rule.path_prefix)) expected.push_back(rule.name);
    }
    ASSERT_THAT(limits_on(rules, get_request(path)), testing::UnorderedElementsAreArray(expected)) << path;
  }
}

TEST(Rules, KeepTheirIdWhenOthersComeAndGo) {
  const Rule login{.name = "login", .path_prefix = "/login", .limit = kSomeLimit};
  const RuleSet before{std::vector{login}};
  const RuleSet after{std::vector<Rule>{{.name = "new", .path_prefix = "/new", .limit = kSomeLimit}, login}};
  const auto id_of = [](const RuleSet& rules, const char* path) {
    return match_of(rules, get_request(path)).limited[0]->id;
  };
  EXPECT_EQ(id_of(before, "/login"), id_of(after, "/login"));
  EXPECT_NE(id_of(after, "/login"), id_of(after, "/new"));
}

TEST(Rules, AnOperatorsChallengeHoldsForItsServiceAndItsTime) {
  const RuleSet none{{}, policy::ChallengeSettings{}.exemptions};
  const Instant end = kStart + std::chrono::minutes{1};
  const RuleSet rules = none.with_challenges(std::vector<policy::PathChallenge>{{"/api/", 1, end}, {"/all"}});
  EXPECT_TRUE(none.empty());
  EXPECT_FALSE(rules.empty());
  EXPECT_TRUE(match_of(rules, get_request("/api/x"), 1).challenged);
  EXPECT_FALSE(match_of(rules, get_request("/api/x"), 0).challenged);
  EXPECT_FALSE(match_of(rules, get_request("/api/x"), 1, end).challenged);
  EXPECT_TRUE(match_of(rules, get_request("/all"), 7, end).challenged);
  EXPECT_TRUE(rules.with_challenges({}).empty());
}

TEST(Exemptions, CoverOnlyWhatEveryServerReadsAlike) {
  std::vector<policy::Exemption> exemptions = policy::ChallengeSettings{}.exemptions;
  exemptions.push_back({"/hooks/", {"POST"}});
  exemptions.push_back({"", {"OPTIONS"}});
  const RuleSet rules{{}, exemptions};
  for (const std::string line : {"GET /.well-known/acme-challenge/abc", "POST /hooks/pay", "OPTIONS *"}) {
    EXPECT_TRUE(match_of(rules, line + " HTTP/1.1\r\n\r\n").exempt) << line;
  }
  for (const std::string line : {"GET /hooks/pay", "POST /hooks/../admin", "POST /admin/..%2fhooks/x",
                                 "POST /hooks/..;/admin", "POST /hooks/x\\..\\..\\admin", "POST /?/hooks/"}) {
    EXPECT_FALSE(match_of(rules, line + " HTTP/1.1\r\n\r\n").exempt) << line;
  }
}

}  // namespace
}  // namespace seawall::test
