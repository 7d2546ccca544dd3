// The conditions that tell one client program from another, as a config file gives them.

#include <gmock/gmock.h>

#include <map>
#include <set>

#include "config_reader/load.hpp"
#include "rules/rule_set.hpp"
#include "rules/rule_text.hpp"
#include "support/conversation.hpp"
#include "support/dice.hpp"
#include "support/files.hpp"

namespace seawall::test {
namespace {

using config::RuleAction;
using testing::HasSubstr;

constexpr const char* kFingerprint = "t13d1516h2_8daaf6152771_02713d6af862";

class Conditions : public testing::Test {
 protected:
  config::Config load(const std::string& rules) const {
    const std::string service = "[[service]]\nname = 'www'\naddresses = ['198.18.0.2']\n";
    return config::load_config(directory_.write("seawall.toml", service + rules), config::ConfigUse::run);
  }
  config::Config load_rule(const std::string& keys) const { return load("[[rule]]\nname = 'r'\n" + keys); }

  // `fields` are lines of "name: value". HTTP/1 and HTTP/2 must agree.
  bool matches(const std::string& keys, const std::string& fields, const std::string& target = "/",
               std::string_view ja4 = {}) const {
    const rules::RuleSet rules{load_rule(keys).rules};
    rules::RuleMatch first;
    rules::RuleMatch second;
    const std::string http1 = "GET " + target + " HTTP/1.1\r\n" + fields + "\r\n";
    const std::string http2 = ":method: GET\n:path: " + target + "\n" + fields;
    rules.match(http::RequestHead{http1}, 0, kStart, 0, first, ja4);
    rules.match(http::RequestHead::of_fields(http2), 0, kStart, 0, second, ja4);
    EXPECT_EQ(first.limited.size(), second.limited.size());
    return !first.limited.empty();
  }

  ScratchDirectory directory_;
};

TEST_F(Conditions, EachHeaderMustHaveAValueThatMatches) {
  const std::string keys = "headers = { User-Agent = '^python-requests/', accept = 'json' }";
  EXPECT_TRUE(matches(keys, "USER-AGENT:  Python-Requests/2\naccept: application/json\n"));
  EXPECT_TRUE(matches(keys, "user-agent: a\nuser-agent: python-requests/2\nuser-agent: b\naccept: json\n"));
  EXPECT_FALSE(matches(keys, "user-agent: python-requests/2\n"));
  EXPECT_FALSE(matches(keys, "accept: python-requests/2\nuser-agent: json\n"));
  EXPECT_FALSE(matches(keys, "user-agent: not python-requests/2\naccept: json\n"));
  EXPECT_FALSE(matches("headers.a = '(?-i)b'", "a: B\n"));
  EXPECT_TRUE(matches("path_regex = 'x$'\nheaders.a = 'b'", "a: b\n", "/x"));
  EXPECT_FALSE(matches("path_regex = 'x$'\nheaders.a = 'b'", "a: c\n", "/x"));
}

TEST_F(Conditions, AMissingHeaderIsEmptyExceptToAPatternForAnyValue) {
  EXPECT_TRUE(matches("headers.a = '^$'", ""));
  EXPECT_TRUE(matches("headers.a = '^$|bot'", "a:\n"));
  EXPECT_FALSE(matches("headers.a = '^$'", "a: b\n"));
  EXPECT_FALSE(matches("headers.a = '.*'", "b: c\n"));
  EXPECT_TRUE(matches("headers.a = '.*'", "a:\n"));
}

TEST_F(Conditions, HostsAndCookiesAreReadAlikeInHttp2) {
  EXPECT_TRUE(matches("headers.cookie = '^b=2$'", "Cookie: a=1; b=2; c=3\n"));
  EXPECT_TRUE(matches("headers.cookie = '^b=2$'", "cookie: a=1\ncookie: b=2\n"));
  const rules::RuleSet rules{load_rule("headers.host = '^a.test$'").rules};
  rules::RuleMatch match;
  rules.match(http::RequestHead::of_fields(":method: GET\n:path: /\n:authority: a.test\n"), 0, kStart, 0,
              match);
  EXPECT_EQ(match.limited.size(), 1);
}

TEST_F(Conditions, TheOrderOfHeadersMustBeExact) {
  const std::string keys = "header_order = ['Host', 'accept', 'accept']";
  EXPECT_TRUE(matches(keys, "HOST: a\nCookie: b\naccept: c\nReferer: d\nAccept: e\nContent-Length: 0\n"));
  for (const char* fields : {"", "host: a\naccept: b\n", "accept: b\nhost: a\naccept: b\n",
                             "host: a\naccept: b\naccept: b\nx: c\n"})
    EXPECT_FALSE(matches(keys, fields)) << fields;
}

TEST_F(Conditions, AFingerprintMustBeAmongThoseListed) {
  const std::string other = "t12d010100_0f2cb44170f4_000000000000";
  const std::string keys = std::string{"ja4 = ['"} + kFingerprint + "', '" + other + "']";
  EXPECT_TRUE(matches(keys, "", "/", kFingerprint));
  EXPECT_TRUE(matches(keys, "", "/", other));
  EXPECT_FALSE(matches(keys, "", "/", "t13d1516h2_8daaf6152771_e5627efa2ab1"));
  EXPECT_FALSE(matches(keys + "\npath_regex = '/'", ""));
}

TEST_F(Conditions, AWholePathIsReadAsAPrefixIs) {
  for (const char* target : {"/login", "/Login/", "//a/../%6cogin?b"})
    EXPECT_TRUE(matches("path = '/login'\naction = 'deny'", "", target)) << target;
  for (const char* target : {"/", "/logins", "/login/a"})
    EXPECT_FALSE(matches("path = '/login/'\naction = 'deny'", "", target)) << target;
  EXPECT_TRUE(matches("path = '/'\naction = 'deny'", "", "/?a"));
  EXPECT_FALSE(matches("path = '/'\naction = 'deny'", "", "/a"));
}

TEST_F(Conditions, OnlyARuleThatPicksOutClientsOrSaysDenyRefusesWithoutALimit) {
  for (const auto& [keys, status] : {std::pair{"headers.host = '.'", 429},
                                     {"headers.host = '.'\naction = 'reject'", 429},
                                     {"path_prefix = '/'\naction = 'deny'", 429},
                                     {"headers.host = '.'\nobserve = true", 200},
                                     {"headers.host = '.'\nlimit = 'off'", 200},
                                     {"path_prefix = '/'\naction = 'reject'", 200},
                                     {"", 200}}) {
    Scene scene{with_rule(load_rule(keys).rules.at(0))};
    EXPECT_EQ(get_once(scene, "192.0.2.1"), status) << keys;
  }
}

TEST_F(Conditions, AMistakeIsNamed) {
  for (const auto& [keys, cause] : {std::pair{"ja4 = ['t13d']", "is not a JA4"},
                                    {"ja4 = []", "must not be empty"},
                                    {"headers = {}", "must not be empty"},
                                    {"headers = ['a']", "table"},
                                    {"headers.a = ''", "must not be empty"},
                                    {"headers.a = '('", "bad pattern for a"},
                                    {"headers = { a = 'b', A = 'c' }", "again"},
                                    {"headers.'a b' = 'c'", "not a header's name"},
                                    {"headers.':path' = 'c'", "pseudo-header"},
                                    {"header_order = ['host', 'Cookie']", "no part of the order"},
                                    {"headers.a = 'b'\nkey = ['ja4']", "needs a limit"},
                                    {"action = 'deny'\nlimit = '1/s'", "does not go with"},
                                    {"path = '/a'\npath_prefix = '/b'", "only one of"},
                                    {"path = '/a*'", "whole path"}}) {
    const std::string text = keys;
    EXPECT_THAT([&] { load_rule(text); }, testing::ThrowsMessage<Error>(HasSubstr(cause))) << keys;
  }
}

TEST_F(Conditions, ARuleIsPrintedAsItWasWritten) {
  for (const char* keys : {R"(services = ["www"]
ja4 = ["t13d1516h2_8daaf6152771_02713d6af862"]
methods = ["GET"]
path = "/a%20b%2A%25%C3%A4"
headers = { user-agent = '^a\.b"', "x.y" = "'\\d" }
header_order = ["host", "accept"]
action = "challenge"
)",
                           R"(path_regex = "^/a"
key = ["ja4", "header:a"]
limit = "5/m"
window = "sliding"
action = "respond"
response = { status = 403, content_type = "text/plain", body = "No.\u000a" }
observe = true
)"}) {
    EXPECT_EQ(rules::to_toml(load_rule(keys).rules.at(0)), std::string{"[[rule]]\nname = \"r\"\n"} + keys);
  }
}

TEST_F(Conditions, APrintedRuleMatchesWhateverBytesItWasMadeFrom) {
  SeededDice dice{1};
  std::vector<std::string> agents(40, "a");
  std::string text;
  for (std::string& agent : agents) {
    while (agent.size() < 12) agent += static_cast<char>(' ' + 1 + dice.below(255 - ' '));
    text += rules::to_toml({.name = "r" + std::to_string(&agent - agents.data()),
                            .headers = {{"user-agent", rules::pattern_for(agent, true)}},
                            .action = RuleAction::deny});
  }
  const rules::RuleSet rules{load(text).rules};
  for (std::size_t index = 0; index < agents.size(); ++index) {
    rules::RuleMatch match;
    rules.match({"GET", "/", "user-agent: " + agents[index]}, 0, kStart, 0, match);
    ASSERT_EQ(match.limited.size(), 1) << index;
    EXPECT_EQ(match.limited[0], &rules.all()[index]);
  }
}

TEST_F(Conditions, ManyRulesMatchAsEachWouldAlone) {
  constexpr std::array names{"a", "b", "c"};
  constexpr std::array patterns{"^x", "y$", "^$", "xy", "^[xy]+$"};
  constexpr std::array values{"", "x", "y", "xy", "zxy", "z"};
  SeededDice dice{2};
  std::vector<config::Rule> all(100);
  for (config::Rule& rule : all) {
    rule = {.name = std::to_string(&rule - all.data()), .action = RuleAction::deny};
    for (const char* name : names) {
      if (dice.one_in(2)) rule.headers.push_back({name, dice.pick(patterns)});
    }
    if (dice.one_in(3)) rule.ja4 = {kFingerprint};
  }
  const std::map<std::string, std::set<std::string>> matched_by{{"^x", {"x", "xy"}},
                                                                {"y$", {"y", "xy", "zxy"}},
                                                                {"^$", {""}},
                                                                {"xy", {"xy", "zxy"}},
                                                                {"^[xy]+$", {"x", "y", "xy"}}};
  const rules::RuleSet rules{all};
  for (int round = 0; round < 300; ++round) {
    std::map<std::string, std::vector<std::string>> sent;
    std::string fields;
    for (std::uint32_t left = dice.below(6); left > 0; --left) {
      const std::string name = dice.pick(names);
      fields += name + ": " + sent[name].emplace_back(dice.pick(values)) + "\r\n";
    }
    for (const char* name : names) sent.try_emplace(name, 1, "");
    const std::string_view ja4 = dice.one_in(2) ? kFingerprint : "";
    const auto is_met = [&](const config::HeaderPattern& header) {
      return std::ranges::any_of(sent[header.name], [&](const std::string& value) {
        return matched_by.at(header.pattern).contains(value);
      });
    };
    std::vector<const config::Rule*> expected;
    for (const config::Rule& rule : rules.all()) {
      if (std::ranges::all_of(rule.headers, is_met) && (rule.ja4.empty() || !ja4.empty()))
        expected.push_back(&rule);
    }
    rules::RuleMatch match;
    rules.match({"GET", "/", fields}, 0, kStart, 0, match, ja4);
    ASSERT_THAT(std::vector(match.limited.begin(), match.limited.end()),
                testing::UnorderedElementsAreArray(expected))
        << fields;
  }
}

}  // namespace
}  // namespace seawall::test
