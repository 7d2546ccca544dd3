#include "state/tls_coverage.hpp"

#include <fmt/format.h>

#include <set>

#include "config/rule_scope.hpp"

namespace seawall::state {
namespace {

constexpr std::size_t kMostNamesShown = 20;

// "the rule a", "the rules a, b", and at most so many names.
std::string list_of(std::string_view kind, std::span<const std::string> names) {
  const std::size_t shown = std::min(names.size(), kMostNamesShown);
  return fmt::format("the {}{} {}{}", kind, names.size() == 1 ? "" : "s", fmt::join(names.first(shown), ", "),
                     shown == names.size() ? "" : fmt::format(" and {} more", names.size() - shown));
}

bool share_a_tls_port(const config::Service& one, const config::Service& other) {
  const auto overlaps = [&](config::PortRange range) {
    return std::ranges::any_of(other.tls_ports, std::bind_front(&config::PortRange::overlaps, range));
  };
  return std::ranges::any_of(one.tls_ports, overlaps) &&
         std::ranges::find_first_of(one.addresses, other.addresses) != one.addresses.end();
}

// The sites of one listener.
struct Sites {
  std::vector<const config::Service*> unread;
  std::vector<const config::Service*> guarded;  // Inspected, and with a rule or a challenged path.
};

// The origin may serve whichever site the Host names, inside a connection that Seawall cannot read.
void warn_of_open_sites(const Sites& sites, std::vector<std::string>& warnings) {
  const auto names_beside = [](const auto& some, const auto& others) {
    std::vector<std::string> names;
    for (const config::Service* one : some) {
      if (std::ranges::any_of(others, [&](const auto* other) { return share_a_tls_port(*one, *other); }))
        names.push_back(one->name);
    }
    return names;
  };
  const std::vector<std::string> unread = names_beside(sites.unread, sites.guarded);
  if (unread.empty()) return;
  warnings.push_back(fmt::format(
      "HTTPS is not inspected for {}, so a client that gives such a server name and another Host passes the "
      "rules of {} on the same port, unless the origin refuses a Host that differs",
      list_of("site", unread), list_of("site", names_beside(sites.guarded, sites.unread))));
}

// With one-way routing a ClientHello may be forged, and so is not counted.
bool reaches_hellos(const config::Config& config, const config::Rule& rule) {
  const bool one_way = config.ports && config.ports->topology == config::Topology::one_way;
  return rule.applies_to_hellos() && !(one_way && rule.limit.is_on());
}

void warn_of_ja4_rules(const config::Config& config, const config::Service& service,
                       std::span<const config::Rule* const> rules, const std::string& why_not_inspected,
                       std::vector<std::string>& warnings) {
  std::vector<std::string> without_tls;
  std::vector<std::string> by_connection;
  for (const config::Rule* rule : rules) {
    if (!rule->ja4.empty() && service.tls_ports.empty() && !service.is_listener)
      without_tls.push_back(rule->name);
    if (!why_not_inspected.empty() && rule->limit.is_on() && reaches_hellos(config, *rule))
      by_connection.push_back(rule->name);
  }
  if (!without_tls.empty()) {
    warnings.push_back(fmt::format("{} cannot match on {}: it has no TLS port, and cleartext has no JA4",
                                   list_of("rule", without_tls), service.name));
  }
  if (!by_connection.empty()) {
    warnings.push_back(fmt::format(
        "{} can count only connections, not requests, in HTTPS on {} (port {}): {}",
        list_of("rule", by_connection), service.name, to_string(service.tls_ports), why_not_inspected));
  }
}

}  // namespace

std::string why_not_inspected(const config::Config& config, const config::Service& service) {
  if (service.tls_ports.empty() || service.is_listener) return "";
  if (!service.speaks_tls()) return "it has no certificate";
  if (config.ports && config.ports->topology == config::Topology::one_way &&
      !(config.ports->routing && config.ports->routing->inspector_has_address()))
    return "with one-way routing the inspector cannot reach the origin";
  if (!config.enforces(service)) return "nothing is inspected while enforce is false";
  return service.inspect == config::Inspect::suspects ? "only suspects are inspected" : "";
}

std::vector<std::string> tls_coverage_warnings(const config::Config& config,
                                               const std::map<ChallengeKey, StoredChallenge>& challenges) {
  const config::RulesByService all_rules{config.rules};
  std::multimap<std::string_view, std::string> all_paths;
  for (const auto& [key, stored] : challenges) all_paths.emplace(key.service, stored.written);
  std::map<std::string_view, Sites> by_listener;
  std::set<std::string_view> with_unread_site;
  for (const config::Service& service : config.services) {
    if (!service.listener.empty() && !why_not_inspected(config, service).empty())
      with_unread_site.insert(service.listener);
  }

  const bool has_ja4_rules = std::ranges::any_of(config.rules, &config::Rule::uses_ja4);
  std::vector<std::string> warnings;
  for (const config::Service& service : config.services) {
    const std::string cause = why_not_inspected(config, service);
    if (has_ja4_rules) warn_of_ja4_rules(config, service, all_rules.of(service), cause, warnings);
    if (cause.empty() && !with_unread_site.contains(service.listener)) continue;
    std::vector<std::string> rules;
    for (const config::Rule* rule : all_rules.of(service)) {
      if (rule->has_effect() && (cause.empty() || !reaches_hellos(config, *rule)))
        rules.push_back(rule->name);
    }
    std::vector<std::string> paths;
    for (const std::string_view owner : {std::string_view{}, std::string_view{service.name}}) {
      for (auto [each, end] = all_paths.equal_range(owner); each != end; ++each)
        paths.push_back(each->second);
    }
    if (cause.empty()) {
      if (!rules.empty() || !paths.empty()) by_listener[service.listener].guarded.push_back(&service);
      continue;
    }
    by_listener[service.listener].unread.push_back(&service);
    std::vector<std::string> unreached;
    if (!rules.empty()) unreached.push_back(list_of("rule", rules));
    if (!paths.empty()) unreached.push_back(list_of("challenged path", paths));
    if (unreached.empty()) continue;
    warnings.push_back(fmt::format("{} cannot reach HTTPS on {} (port {}): {}", fmt::join(unreached, " and "),
                                   service.name, to_string(service.tls_ports), cause));
  }
  for (const auto& [listener, sites] : by_listener) warn_of_open_sites(sites, warnings);
  return warnings;
}

}  // namespace seawall::state
