#include "config_reader/rule_checks.hpp"

#include <fmt/core.h>

#include <set>

#include "base/text.hpp"
#include "config/rule_scope.hpp"
#include "rules/pattern_database.hpp"
#include "rules/rule_set.hpp"

namespace seawall::config {
namespace {

// A request that the rule's prefix, host and first method match.
std::string request_for(const Rule& rule) {
  std::string target;
  for (const char letter : rule.path_prefix + rule.path) {
    target += letter == '/' ? "/" : fmt::format("%{:02x}", static_cast<std::uint8_t>(letter));
  }
  return fmt::format("{} {} HTTP/1.1\r\nHost: {}\r\n\r\n", rule.methods.empty() ? "GET" : rule.methods[0],
                     target.empty() ? "/" : target, rule.hosts.empty() ? "" : rule.hosts[0]);
}

// Only the names and ids of the services that the rules name.
std::shared_ptr<const ServiceMap> services_named_by(std::span<const Rule> rules) {
  std::set<std::string> names;
  for (const Rule& rule : rules) names.insert(rule.services.begin(), rule.services.end());
  std::vector<Service> services;
  for (const std::string& name : names) {
    if (services.size() == kMaxServices) break;
    services.push_back({.id = static_cast<ServiceId>(services.size()), .name = name});
  }
  return std::make_shared<const ServiceMap>(std::move(services));
}

}  // namespace

// A request that matches too many rules is refused, so a config in which ordinary requests would is an error.
void check_overlaps(std::span<const ParsedRule* const> parsed) {
  constexpr std::size_t most = rules::RuleMatch::kMaxMatches;
  if (parsed.size() <= most) return;
  std::vector<Rule> by_prefix;
  for (const ParsedRule* each : parsed) {
    if (each->rule.path_regex.empty() && each->rule.headers.empty()) by_prefix.push_back(each->rule);
  }
  const std::shared_ptr<const ServiceMap> services = services_named_by(by_prefix);
  const rules::RuleSet rules{by_prefix, nullptr, services};
  rules::RuleMatch match;
  for (auto each = parsed.rbegin(); each != parsed.rend(); ++each) {
    const Rule& rule = (*each)->rule;
    const std::string request = request_for(rule);
    const auto matches_too_many = [&](const std::string& name) {
      const Service* service = services->named(name);
      rules.match(http::RequestHead{request}, service != nullptr ? service->id : kNoService, {},
                  rules::RuleSet::kNotAWorker, match, rule.ja4.empty() ? std::string_view{} : rule.ja4[0]);
      return match.too_many;
    };
    if (rule.services.empty() ? !matches_too_many("") : std::ranges::none_of(rule.services, matches_too_many))
      continue;
    throw BadRule{*(*each)->table,
                  fmt::format("a request for {} would match more than {} rules; narrow or merge some",
                              quote(rule.name), most)};
  }
}

// Patterns are compiled together, which is much quicker than one by one.
std::shared_ptr<const rules::PatternDatabase> compile_patterns(std::span<const ParsedRule* const> parsed,
                                                               const std::filesystem::path& state_dir) {
  std::vector<Rule> with_pattern;
  for (const ParsedRule* each : parsed) {
    if (!each->rule.path_regex.empty() || !each->rule.headers.empty()) with_pattern.push_back(each->rule);
  }
  try {
    return rules::PatternDatabase::of(with_pattern, nullptr, state_dir);
  } catch (const rules::BadPattern& bad) {
    const auto found = std::ranges::find(parsed, bad.rule, [](auto* each) { return each->rule.name; });
    throw BadRule{*(*found)->table->member(bad.header.empty() ? "path_regex" : "headers"), bad.what()};
  }
}

void warn_of_unlisted_hosts(const ParsedRule& parsed, std::span<const Service> services) {
  const Rule& rule = parsed.rule;
  if (rule.hosts.empty()) return;
  const Service* without_hosts = nullptr;
  bool is_listed = false;
  for (const Service& service : services) {
    if (!rule.services.empty() && std::ranges::find(rule.services, service.name) == rule.services.end())
      continue;
    is_listed = is_listed || lists_host_of(service, rule);
    const bool is_web = !service.http_ports.empty() || !service.tls_ports.empty();
    if (without_hosts == nullptr && is_web && service.hosts.empty()) without_hosts = &service;
  }
  // A rule for all services is taken to be meant for those that list its host.
  if (without_hosts != nullptr && (!is_listed || !rule.services.empty())) {
    parsed.table->warn(
        fmt::format("{} has no `hosts`, so a request with an unknown Host passes {} there, and the origin "
                    "may still serve "
                    "it as {}; list the service's hosts",
                    quote(without_hosts->name), quote(rule.name), rule.hosts[0]));
  } else if (!is_listed && !services.empty()) {
    parsed.table->warn(
        fmt::format("no service of {} has {} among its `hosts`", quote(rule.name), rule.hosts[0]));
  }
}

}  // namespace seawall::config
