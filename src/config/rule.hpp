#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/prefix_set.hpp"
#include "config/hosts.hpp"
#include "config/service.hpp"
#include "quota/rules/allowance.hpp"

namespace seawall::config {

enum class RuleAction : std::uint8_t { reject, challenge, delay, throttle, respond, deny };
enum class RuleScope : std::uint8_t { node, fleet };
// What a fleet rule does while Redis is down.
enum class RuleFallback : std::uint8_t { local, refuse };

constexpr std::string_view name_of(RuleAction action) {
  constexpr std::array<std::string_view, 6> names{"reject",   "challenge", "delay",
                                                  "throttle", "respond",   "deny"};
  return names[static_cast<std::size_t>(action)];
}

// What the action `respond` sends.
struct RuleResponse {
  static constexpr std::size_t kLargest = 8192;

  unsigned status = 503;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
};

// One part of what a rule counts by.
struct RuleKey {
  enum class Kind : std::uint8_t { client, subnet, header, cookie, query, ja4 };

  Kind kind = Kind::client;
  std::string name;  // Of the header (in lower case), cookie or query parameter.

  friend bool operator==(const RuleKey&, const RuleKey&) = default;
};

// A pattern that one of a header's values must match.
struct HeaderPattern {
  std::string name;  // In lower case.
  std::string pattern;

  friend bool operator==(const HeaderPattern&, const HeaderPattern&) = default;
};

// One [[rule]]. An empty condition matches every request.
struct Rule {
  static constexpr Duration kLongestHold = std::chrono::seconds{10};

  std::string name;
  std::vector<std::string> services;
  std::vector<std::string> hosts;
  std::vector<std::string> methods;
  std::string path_prefix;
  std::string path_regex;
  std::string path;  // The whole of it, in the form of `path_prefix`.
  std::vector<std::string> ja4;
  std::vector<HeaderPattern> headers;
  std::vector<std::string> header_order;  // See rules/header_order.hpp.
  // The networks of `asn` and of `country`. The client must be in each set.
  std::vector<std::shared_ptr<const PrefixSet>> networks;
  std::vector<RuleKey> key{RuleKey{}};
  Rate limit;
  RuleAction action = RuleAction::reject;
  RuleScope scope = RuleScope::node;
  RuleFallback fallback = RuleFallback::local;
  bool sliding = false;
  bool observe = false;
  Duration hold = std::chrono::seconds{1};  // The wait of `delay`, and the longest wait of `throttle`.
  RuleResponse response;
  std::uint64_t id = 0;  // Set by RuleSet from the name, so that the rule's counters survive a reload.

  // With no limit, challenge, delay, respond and deny apply to every matching request.
  bool has_effect() const {
    return limit.is_on() || (action != RuleAction::reject && action != RuleAction::throttle);
  }
  bool challenges_all() const { return action == RuleAction::challenge && !limit.is_on() && !observe; }
  bool has_key(RuleKey::Kind kind) const { return std::ranges::count(key, kind, &RuleKey::kind) > 0; }
  bool uses_ja4() const { return !ja4.empty() || has_key(RuleKey::Kind::ja4); }
  bool has_request_conditions() const {
    return !methods.empty() || path_prefix.size() > 1 || !path_regex.empty() || !path.empty() ||
           !headers.empty() || !header_order.empty();
  }
  // Whether it also applies to TLS that is not inspected, where all that can be done is to reset.
  bool applies_to_hellos() const {
    using enum RuleKey::Kind;
    const bool refuses =
        action == RuleAction::reject || action == RuleAction::respond || action == RuleAction::deny;
    return refuses && has_effect() && uses_ja4() && !has_request_conditions() && !has_key(header) &&
           !has_key(cookie) && !has_key(query);
  }

  quota::Allowance allowance() const {
    using quota::Counting;
    if (!limit.is_on()) return {};
    if (action == RuleAction::throttle) return {limit.count, limit.window_seconds, Counting::paced, hold};
    return {limit.count, limit.window_seconds, sliding ? Counting::sliding : Counting::fixed};
  }
};

}  // namespace seawall::config
