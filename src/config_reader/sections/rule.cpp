#include <fmt/core.h>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"
#include "http/path.hpp"
#include "net/ja4.hpp"
#include "rules/header_order.hpp"

namespace seawall::config {
namespace {

// RFC 9110, section 5.6.2.
constexpr std::string_view kTokenMarks = "!#$%&'*+-.^_`|~";

RuleKey read_rule_key(const Value& value) {
  using enum RuleKey::Kind;
  const std::string& text = value.text();
  if (text == "client") return {client};
  if (text == "subnet") return {subnet};
  if (text == "ja4") return {ja4};
  const std::string name = text.substr(text.find(':') + 1);
  if (text.starts_with("header:") && is_word(name, kTokenMarks)) return {header, lower_case(name)};
  if (text.starts_with("cookie:") && is_word(name, kTokenMarks)) return {cookie, name};
  if (text.starts_with("query:") && !name.empty()) return {query, name};
  value.refuse(quote(text) +
               " is not a key: write client, subnet, ja4, header:NAME, cookie:NAME or query:NAME");
}

// An empty list would read as "any", which is the opposite of what it says.
void read_names(Section& section, std::string_view key, std::vector<std::string>& names, auto convert) {
  if (const Value* value = section.find(key); value != nullptr && value->items().empty())
    value->refuse("must not be empty");
  for (const Value& item : section.items(key)) {
    std::string name = std::invoke(convert, item);
    if (std::ranges::find(names, name) == names.end()) names.push_back(std::move(name));
  }
}

std::string read_ja4(const Value& value) {
  const std::optional<net::Ja4> ja4 = net::Ja4::parse(trim(value.text()));
  if (!ja4) {
    value.refuse(quote(value.text()) +
                 R"( is not a JA4 fingerprint, which looks like "t13d1516h2_8daaf6152771_02713d6af862")");
  }
  if (!ja4->text().starts_with('t'))
    value.warn(quote(ja4->text()) + " never matches: it is of QUIC or DTLS, and only TLS over TCP is read");
  return std::string{ja4->text()};
}

std::string read_field_name(const Value& value, std::string_view name) {
  if (name.starts_with(':'))
    value.refuse(quote(name) + " is a pseudo-header, which rules see as `methods`, `hosts` and the path");
  if (!is_word(name, kTokenMarks)) value.refuse(quote(name) + " is not a header's name");
  return lower_case(name);
}

void read_headers(const Value& table, Rule& rule) {
  if (table.members().empty()) table.refuse("must not be empty");
  for (const Value& member : table.members()) {
    std::string name = read_field_name(member, member.key());
    if (std::ranges::count(rule.headers, name, &HeaderPattern::name) > 0)
      member.refuse("names the header again: case is ignored");
    if (member.any_text().empty())
      member.refuse(
          R"(must not be empty: "^$" matches a missing or empty header, and ".*" any that is there)");
    rule.headers.push_back({std::move(name), member.text()});
  }
}

void read_header_order(const Value& list, Rule& rule) {
  if (list.items().empty()) list.refuse("must not be empty");
  for (const Value& item : list.items()) {
    const std::string& name = rule.header_order.emplace_back(read_field_name(item, item.text()));
    if (!rules::counts_in_header_order(name))
      item.refuse(quote(name) + " comes and goes between a client's requests, so it is no part of the order");
  }
}

std::string read_whole_path(const Value& value) {
  if (contains(value.text(), "*"))
    value.refuse(R"(is a whole path: for "*" write path_prefix or path_regex)");
  return read_path_prefix(value);
}

void read_conditions(Section& section, Rule& rule) {
  read_names(section, "services", rule.services, &Value::identifier);
  read_names(section, "host", rule.hosts, read_host);
  read_names(section, "hosts", rule.hosts, read_host);
  section.append("methods", rule.methods, read_method);
  section.get("path_prefix", rule.path_prefix, read_path_prefix);
  const Value* regex = section.get("path_regex", rule.path_regex, &Value::text);
  if (regex && !rule.path_prefix.empty()) regex->refuse("a rule has path_prefix or path_regex, not both");
  const Value* path = section.get("path", rule.path, read_whole_path);
  if (path && (regex || !rule.path_prefix.empty()))
    path->refuse("a rule has only one of path, path_prefix and path_regex");
  read_names(section, "ja4", rule.ja4, read_ja4);
  if (const Value* headers = section.find("headers")) read_headers(*headers, rule);
  if (const Value* order = section.find("header_order")) read_header_order(*order, rule);
}

void read_response(Section& section, Rule& rule) {
  if (rule.action != RuleAction::respond) section.self().refuse(R"(needs action = "respond")");
  RuleResponse& response = rule.response;
  section.integer("status", response.status, 200, 599);
  if (response.status == 204 || response.status == 205 || response.status == 304)
    section.require("status").refuse("must be a status that can have a body");
  section.get("content_type", response.content_type, &Value::text);
  section.get("body", response.body, &Value::any_text);
  if (response.body.size() + response.content_type.size() > RuleResponse::kLargest)
    section.self().refuse(fmt::format("can be at most {} bytes", RuleResponse::kLargest));
}

void read_action(Section& section, Rule& rule) {
  using enum RuleAction;
  const auto named = [](RuleAction action) { return std::pair{name_of(action), action}; };
  section.choice(
      "action", rule.action,
      {named(reject), named(challenge), named(delay), named(throttle), named(respond), named(deny)});
  section.get("observe", rule.observe, &Value::boolean);
  const Value* hold = section.duration("delay", rule.hold, 1ms, Rule::kLongestHold);
  if (hold && rule.action != delay && rule.action != throttle)
    hold->refuse(R"(needs action = "delay" or "throttle")");
  section.table("response", read_response, rule);
}

void read_counting(Section& section, Rule& rule) {
  if (const Value* key = section.find("key")) {
    rule.key.clear();
    section.append("key", rule.key, read_rule_key);
    if (rule.key.empty()) key->refuse("must not be empty");
  }
  section.get("limit", rule.limit, &Value::rate);
  const Value* window = section.choice("window", rule.sliding, {{"fixed", false}, {"sliding", true}});
  if (window && rule.action == RuleAction::throttle)
    window->refuse(R"(does not go with action = "throttle")");
  section.choice("scope", rule.scope, {{"node", RuleScope::node}, {"fleet", RuleScope::fleet}});
  const Value* fallback = section.choice("fallback", rule.fallback,
                                         {{"local", RuleFallback::local}, {"refuse", RuleFallback::refuse}});
  if (fallback && rule.scope != RuleScope::fleet) fallback->refuse(R"(needs scope = "fleet")");
}

// A rule that picks out clients, and has no `limit`, refuses them all. One that picks out only paths or hosts
// would take a site down if its limit were forgotten, so it must say "deny".
void settle_refusal(Section& section, Rule& rule) {
  const Value* limit = section.find("limit");
  const bool picks_clients =
      !rule.ja4.empty() || !rule.headers.empty() || !rule.header_order.empty() || !rule.networks.empty();
  if (rule.action == RuleAction::reject && limit == nullptr && picks_clients) rule.action = RuleAction::deny;
  if (rule.action != RuleAction::deny) return;
  if (limit != nullptr) limit->refuse(R"(does not go with action = "deny", which refuses every match)");
  for (const std::string_view key : {"key", "window", "scope"}) {
    if (const Value* value = section.find(key))
      value->refuse("needs a limit: without one this rule refuses every match, and counts nothing");
  }
}

}  // namespace

std::string read_host(const Value& value) {
  std::string host = lower_case(value.text());
  if (host.ends_with('.')) host.pop_back();
  const bool literal = host.starts_with('[') && host.ends_with(']') && is_word(host, "[]:.");
  if (!literal && !is_word(std::string_view{host}.substr(host.starts_with("*.") ? 2 : 0), ".-_")) {
    value.refuse(quote(host) + R"( is not a host: write "site.test" or "*.site.test", without a port)");
  }
  return host;
}

std::string read_path_prefix(const Value& value) {
  return value.parsed([](std::string_view text) { return http::read_path_prefix(text); });
}

std::string read_method(const Value& value) {
  std::string method = value.text();
  if (!is_word(method, kTokenMarks)) value.refuse(quote(method) + " is not an HTTP method");
  for (char& letter : method) {
    if (is_letter(letter)) letter = static_cast<char>(to_lower(letter) - 'a' + 'A');
  }
  return method;
}

void read_rule(Section& section, Rule& rule, const Config& node) {
  rule.name = section.require("name").identifier();
  read_conditions(section, rule);
  read_rule_networks(section, rule, node);
  read_action(section, rule);
  read_counting(section, rule);
  settle_refusal(section, rule);
  if (!rule.has_effect()) {
    section.self().warn(
        fmt::format(R"({} has no limit, so it {}s nothing; action = "deny" would refuse every match)",
                    quote(rule.name), name_of(rule.action)));
  } else if (rule.scope == RuleScope::fleet && !node.quota.setup.fleet) {
    section.require("scope").warn("without quota.redis each node counts by itself");
  }
}

}  // namespace seawall::config
