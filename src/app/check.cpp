#include <fmt/format.h>

#include "app/commands.hpp"
#include "app/printing.hpp"
#include "config/config.hpp"
#include "config/peers_config.hpp"
#include "config/rule_scope.hpp"
#include "config_reader/load.hpp"
#include "inspector/keyring.hpp"
#include "rules/rule_text.hpp"
#include "state/tls_coverage.hpp"
#include "supervisor/certificate_watcher.hpp"

namespace seawall::app {
namespace {

using config::Config;
using config::Service;

constexpr std::size_t kMostServicesInFull = 50;  // Beyond that, each gets one line.

std::string port_list(const config::Ports& ports) {
  return ports.empty() ? "none" : to_string(ports);
}

std::string after_strikes(unsigned strikes) {
  return strikes == config::Escalation::kOff ? "never" : "after " + counted(strikes, "strike");
}

std::string describe(const config::Escalation& escalation) {
  std::vector<std::string> causes;
  if (escalation.widen_after != config::Escalation::kOff)
    causes.push_back(counted(escalation.widen_after, "service"));
  if (escalation.widen_at.is_on()) causes.push_back(to_string(escalation.widen_at));
  return fmt::format("reset {}, block {}; a ban lasts {}, and up to {} when repeated; it {}",
                     after_strikes(escalation.reset_after), after_strikes(escalation.block_after),
                     format_duration(escalation.block_for), format_duration(escalation.block_at_most),
                     causes.empty() ? "never widens" : "widens to the node at " + joined(causes, " or at "));
}

std::string describe(const config::ChallengeSettings& challenge) {
  return fmt::format("difficulty {}; a pass lasts {}{}", challenge.difficulty,
                     format_duration(std::chrono::seconds{challenge.pass_seconds}),
                     challenge.page ? "; a page from a template" : "");
}

std::string_view describe_enforcement(bool enforces) {
  return enforces ? "enforcing" : "observing only (enforce = false)";
}

std::string addresses_of(const Service& service) {
  std::vector<std::string> addresses;
  addresses.reserve(service.addresses.size());
  for (const Prefix& prefix : service.addresses) addresses.push_back(prefix.to_string());
  return joined(addresses, ", ");
}

void print_node(const Config& config) {
  fmt::print("mode        {}, {}\n", name_of(config.mode), describe_enforcement(config.enforce));
  if (config.ports) {
    fmt::print("ports       outside {}, inside {}, {}\n", config.ports->outside.device,
               config.ports->inside.device, counted(config.ports->workers, "worker"));
  } else {
    fmt::print("ports       none: enough for replay, but run needs [ports]\n");
  }
  if (config.ports && config.ports->routing) {
    fmt::print("topology    routed, with replies {}\n",
               config.ports->topology == config::Topology::one_way ? "going directly" : "coming through");
  }
  if (config.needs_inspector()) fmt::print("inspector   {}\n", counted(config.inspector_threads, "thread"));
  fmt::print("admin       gRPC on {}, HTTP on {}\n", config.admin.grpc, config.admin.http);
  fmt::print("state       {}\n", config.state_dir.string());
  if (const auto& bgp = config.bgp) {
    fmt::print("null routes {} through GoBGP on {}{}\n", name_of(bgp->method), bgp->gobgp,
               bgp->dry_run ? ", as a dry run" : "");
    if (bgp->announce_filters) {
      fmt::print("flowspec    filters are announced above {}% of the line rate, for {}\n",
                 bgp->announce_above, format_duration(bgp->announce_for));
    }
  }
  if (const auto& fleet = config.fleet) {
    fmt::print("fleet       {} as {}, on {}\n", fleet->name, fleet->node,
               counted(fleet->etcd.size(), "etcd member"));
  }
  fmt::print("escalation  {}\n", describe(config.escalation));
  fmt::print("challenge   {}\n", describe(config.challenge));
  for (const config::Filter& filter : config.filters) {
    fmt::print("filter      {}, {}{}{}: {}{}\n", filter.name, name_of(filter.action),
               filter.limit.is_on() ? " " + to_string(filter.limit) : "", filter.observe ? ", observes" : "",
               filter.match, filter.services.empty() ? "" : "; services " + joined(filter.services, ", "));
  }
  for (const config::Rule& rule : config.rules) {
    if (!rule.services.empty() && config.services.size() > kMostServicesInFull) continue;
    const bool challenges = rule.action == config::RuleAction::challenge;
    fmt::print("rule        {}, limit {}{}{}{}{}\n", rule.name, to_string(rule.limit),
               challenges                                ? ", challenges"
               : rule.action == config::RuleAction::deny ? ", refuses every match"
                                                         : "",
               rules::describe_client_conditions(rule),
               rule.hosts.empty() ? "" : "; hosts " + joined(rule.hosts, ", "),
               rule.services.empty() ? "" : "; services " + joined(rule.services, ", "));
  }
}

bool has_list_in(const std::vector<config::PrefixList>& lists, const Service& service) {
  return std::ranges::count(lists, service.name, &config::PrefixList::service) > 0;
}

// As in "allowlist (with the node's)".
std::vector<std::string> own_lists_of(const Config& config, const Service& service) {
  std::vector<std::string> own;
  const auto add = [&](const std::string& kind, bool replaces, const auto& lists) {
    if (replaces || has_list_in(lists, service)) own.push_back(kind + (replaces ? "" : " (with the node's)"));
  };
  add("allowlist", service.own_lists.allow, config.lists.allow);
  add("blocklist", service.own_lists.block, config.lists.block);
  add("trusted proxies", service.own_lists.trusted_proxies, config.lists.trusted_proxies);
  return own;
}

void print_in_brief(const Config& config, const Service& service, std::size_t rules) {
  std::vector<std::string> parts{addresses_of(service)};
  if (!service.hosts.empty())
    parts.push_back(service.hosts.size() == 1 ? service.hosts[0] : counted(service.hosts.size(), "host"));
  if (!config.enforces(service)) parts.emplace_back("observing");
  if (service.mode) parts.emplace_back(name_of(*service.mode));
  if (service.api || !service.api_paths.empty()) parts.emplace_back(service.api ? "API" : "API paths");
  parts.push_back("requests " + to_string(service.limits[Unit::requests].client));
  if (service.speaks_tls()) parts.push_back(counted(service.key_pairs.size(), "certificate"));
  if (rules > 0) parts.push_back(counted(rules, "rule"));
  std::vector<std::string> own = own_lists_of(config, service);
  if (service.escalation) own.emplace_back("escalation");
  if (service.challenge) own.emplace_back("challenge");
  if (!own.empty()) parts.push_back("own " + joined(own, ", "));
  fmt::print("service     {}: {}\n", service.name, joined(parts, "; "));
}

// What it does not take from the node.
void print_own_settings(const Config& config, const Service& service) {
  if (service.mode) fmt::print("  mode         {}\n", name_of(*service.mode));
  if (config.enforces(service) != config.enforce)
    fmt::print("  enforce      {}\n", describe_enforcement(config.enforces(service)));
  if (service.escalation) fmt::print("  escalation   {}\n", describe(*service.escalation));
  if (service.challenge) fmt::print("  challenge    {}\n", describe(*service.challenge));
  if (const auto own = own_lists_of(config, service); !own.empty())
    fmt::print("  own lists    {}\n", joined(own, ", "));
  if (service.client_header) fmt::print("  client in    {}\n", *service.client_header);
  if (service.api || !service.api_paths.empty())
    fmt::print("  api          {}\n", service.api ? "all paths" : joined(service.api_paths, ", "));
}

void print_service(const Config& config, const Service& service, std::span<const config::Rule* const> rules) {
  fmt::print("\nservice {}\n", service.name);
  if (!service.file.empty()) fmt::print("  file         {}\n", service.file.string());
  fmt::print("  addresses    {}\n", addresses_of(service));
  fmt::print("  ports        HTTP {}; TLS {}; UDP {}{}\n", port_list(service.http_ports),
             port_list(service.tls_ports), port_list(service.udp_ports),
             service.tcp_ports.empty() ? "" : "; other TCP " + to_string(service.tcp_ports));
  if (!service.hosts.empty()) fmt::print("  hosts        {}\n", joined(service.hosts, ", "));
  if (!service.listener.empty()) fmt::print("  shares       {}\n", service.listener);
  for (const config::KeyPairFiles& pair : service.key_pairs)
    fmt::print("  certificate  {}\n", pair.certificate.path.string());
  if (service.origin_ca) fmt::print("  origin_ca    {}\n", service.origin_ca->path.string());
  if (service.speaks_tls())
    fmt::print("  inspect      {}, but no name that the certificates lack: the origin should refuse those\n",
               service.inspect == config::Inspect::all ? "all" : "suspects");
  print_own_settings(config, service);
  std::vector<std::string> names(rules.size());
  std::ranges::transform(rules, names.begin(), &config::Rule::name);
  if (!names.empty()) fmt::print("  rules        {}\n", joined(names, ", "));
  for (const Unit unit : kUnits) {
    fmt::print("  {:<12} client {:<12} subnet {}\n", name_of(unit), to_string(service.limits[unit].client),
               to_string(service.limits[unit].subnet));
  }
  const auto budget = [&](Flood flood) {
    return (service.budgets.typed[flood] ? "" : "auto up to ") + to_string(service.budgets.against(flood));
  };
  fmt::print("  budgets      requests {}, syns {}, stray {}\n", budget(Flood::requests), budget(Flood::syns),
             budget(Flood::stray));
}

void print_services(const Config& config) {
  const config::RulesByService rules{config.rules};
  for (const Service& service : config.services) {
    if (service.is_listener) {
      const auto sites = std::ranges::count(config.services, service.name, &Service::listener);
      fmt::print("\nlistener {}: {} sites; for a name that none lists, requests client {}, subnet {}\n",
                 service.name, sites, to_string(service.limits[Unit::requests].client),
                 to_string(service.limits[Unit::requests].subnet));
    } else if (config.services.size() > kMostServicesInFull) {
      print_in_brief(config, service, rules.of(service).size());
    } else {
      print_service(config, service, rules.of(service));
    }
  }
}

void print_lists(std::string_view kind, const std::vector<config::PrefixList>& lists) {
  if (!lists.empty()) fmt::print("\n{}\n", kind);
  for (const config::PrefixList& list : lists) {
    const bool has_ranges = list.prefixes.size() != list.entries;
    fmt::print("  {}: {}{}{}\n", list.source, counted(list.entries, "entry", "entries"),
               has_ranges ? fmt::format(", as {} prefixes", list.prefixes.size()) : "",
               list.service.empty() ? "" : ", for " + list.service);
  }
}

}  // namespace

void check(const std::filesystem::path& config_file) {
  std::vector<std::string> faults;
  Config config = config::load_config(config_file, faults);
  inspector::Keyring keyring;
  const auto ask = std::bind_front(&inspector::Keyring::answer, &keyring);
  std::ranges::copy(supervisor::check_certificates(config.services, ask, faults),
                    std::back_inserter(config.warnings));
  config::refuse_faults(faults);
  std::ranges::copy(state::tls_coverage_warnings(config), std::back_inserter(config.warnings));
  print_node(config);
  print_services(config);
  print_lists("allowlist", config.lists.allow);
  print_lists("blocklist", config.lists.block);
  print_lists("trusted proxies", config.lists.trusted_proxies);
  fmt::print("\n");
  print_warnings(config.warnings);
  fmt::print("{} is valid{}\n", config_file.string(),
             config.warnings.empty() ? "" : ", with " + counted(config.warnings.size(), "warning"));
}

}  // namespace seawall::app
