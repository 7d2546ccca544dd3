#include "rules/rule_text.hpp"

#include <fmt/format.h>

#include "base/text.hpp"

namespace seawall::rules {
namespace {

bool is_printable_ascii(char letter) {
  return letter >= ' ' && letter <= '~';
}

// A literal string where that spares escapes, as for most patterns.
std::string toml_string(std::string_view text) {
  if (contains(text, "\\") && !contains(text, "'") && std::ranges::all_of(text, is_printable_ascii))
    return fmt::format("'{}'", text);
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<std::uint8_t>(letter);
    if (letter == '"' || letter == '\\') quoted += '\\';
    byte < ' ' || byte == 0x7f ? quoted += fmt::format("\\u{:04x}", byte) : quoted += letter;
  }
  return quoted + '"';
}

std::string toml_list(const std::vector<std::string>& items) {
  std::string list;
  for (const std::string& item : items) list += (list.empty() ? "" : ", ") + toml_string(item);
  return '[' + list + ']';
}

// The reader decodes a path once, and gives some characters a meaning.
std::string encoded_path(std::string_view path) {
  std::string encoded;
  for (const char letter : path) {
    is_word({&letter, 1}, "/-._~!$&()+,=:@")
        ? encoded += letter
        : encoded += fmt::format("%{:02X}", static_cast<std::uint8_t>(letter));
  }
  return encoded;
}

std::string key_text(const config::RuleKey& part) {
  constexpr std::array<std::string_view, 6> kinds{"client", "subnet", "header:", "cookie:", "query:", "ja4"};
  return std::string{kinds[static_cast<std::size_t>(part.kind)]} + part.name;
}

std::string headers_table(const std::vector<config::HeaderPattern>& headers) {
  std::string members;
  for (const auto& [name, pattern] : headers) {
    members += fmt::format("{}{} = {}", members.empty() ? "" : ", ",
                           is_word(name, "-_") ? name : toml_string(name), toml_string(pattern));
  }
  return "{ " + members + " }";
}

}  // namespace

std::string to_toml(const config::Rule& rule) {
  using config::RuleAction;
  std::string text = "[[rule]]\n";
  const auto add = [&](std::string_view key, bool is_set, const std::string& value) {
    if (is_set) text += fmt::format("{} = {}\n", key, value);
  };
  const auto add_text = [&](std::string_view key, std::string_view value) {
    add(key, !value.empty(), toml_string(value));
  };
  const auto add_list = [&](std::string_view key, const std::vector<std::string>& items) {
    add(key, !items.empty(), toml_list(items));
  };
  add_text("name", rule.name);
  add_list("services", rule.services);
  add_list("hosts", rule.hosts);
  add_list("ja4", rule.ja4);
  add_list("methods", rule.methods);
  add_text("path", encoded_path(rule.path));
  add_text("path_prefix", encoded_path(rule.path_prefix));
  add_text("path_regex", rule.path_regex);
  add("headers", !rule.headers.empty(), headers_table(rule.headers));
  add_list("header_order", rule.header_order);

  const config::Rule defaults;
  std::vector<std::string> key(rule.key.size());
  std::ranges::transform(rule.key, key.begin(), key_text);
  add("key", rule.key != defaults.key, toml_list(key));
  // Without "off", a rule that picks out clients would refuse them all.
  add("limit", rule.limit.is_on() || rule.action == RuleAction::reject, toml_string(to_string(rule.limit)));
  add("window", rule.sliding, R"("sliding")");
  add("scope", rule.scope == config::RuleScope::fleet, R"("fleet")");
  add("fallback", rule.fallback == config::RuleFallback::refuse, R"("refuse")");
  add_text("action", name_of(rule.action));
  add("delay", rule.hold != defaults.hold, toml_string(format_duration(rule.hold)));
  add("response", rule.action == RuleAction::respond,
      fmt::format("{{ status = {}, content_type = {}, body = {} }}", rule.response.status,
                  toml_string(rule.response.content_type), toml_string(rule.response.body)));
  add("observe", rule.observe, "true");
  return text;
}

std::string describe_client_conditions(const config::Rule& rule) {
  std::vector<std::string_view> parts;
  if (!rule.networks.empty()) parts.emplace_back("the client's network");
  if (rule.uses_ja4()) parts.emplace_back("JA4");
  for (const config::HeaderPattern& header : rule.headers) parts.emplace_back(header.name);
  if (!rule.header_order.empty()) parts.emplace_back("the order of headers");
  return parts.empty() ? "" : fmt::format(", which goes by {}", fmt::join(parts, " and "));
}

std::string pattern_for(std::string_view text, bool is_whole) {
  std::string pattern = "^";
  for (const char letter : text) {
    if (!is_printable_ascii(letter) || letter == '\'') {
      pattern += fmt::format("\\x{:02x}", static_cast<std::uint8_t>(letter));
    } else {
      pattern.append(contains("\\^$.|?*+()[]{}", {&letter, 1}) ? 1 : 0, '\\') += letter;
    }
  }
  return is_whole ? pattern + '$' : pattern;
}

}  // namespace seawall::rules
