#include <fmt/core.h>

#include <set>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"

namespace seawall::config {
namespace {

constexpr std::size_t kMaxCertificates = 256;
constexpr std::size_t kMaxHosts = 1'000;
constexpr std::size_t kMaxApiPaths = 256;

void read_addresses(const Value& value, Service& service) {
  std::set<Prefix> seen;
  for (const Value& item : value.items()) {
    const Prefix prefix = item.prefix();
    if (!seen.insert(prefix).second) item.refuse(prefix.to_string() + " is listed twice");
    service.addresses.push_back(prefix);
  }
  if (seen.empty()) value.refuse("a service needs at least one address");
}

void read_hosts(Section& section, Service& service) {
  std::set<std::string> seen;
  for (const Value& item : section.items("hosts")) {
    const std::string& host = service.hosts.emplace_back(read_host(item));
    if (!seen.insert(host).second) item.refuse(quote(host) + " is listed twice");
    if (seen.size() > kMaxHosts) item.refuse(fmt::format("a service can have at most {}", kMaxHosts));
  }
}

void read_api(Section& section, Service& service) {
  section.get("api", service.api, &Value::boolean);
  section.append("api_paths", service.api_paths, read_path_prefix);
  if (service.api_paths.size() > kMaxApiPaths)
    section.require("api_paths").refuse(fmt::format("a service can have at most {}", kMaxApiPaths));
}

void read_budgets(Section& section, Budgets& budgets) {
  const auto read = [&](Flood flood, Rate& rate) {
    const Value* value = section.find(name_of(flood));
    budgets.typed[flood] = value != nullptr && value->node().value<std::string_view>() != "auto";
    if (budgets.typed[flood]) rate = value->rate();
  };
  read(Flood::requests, budgets.requests);
  read(Flood::syns, budgets.syns);
  read(Flood::stray, budgets.stray);
  section.duration("calm", budgets.calm, 1s);
}

void read_budgets_or_auto(Section& section, Budgets& budgets) {
  const Value* value = section.find("budgets");
  if (value == nullptr || value->node().value<std::string_view>() == "auto") return;
  if (!value->node().is_table())
    value->refuse(R"(must be "auto", or a table such as { requests = "50000/s" })");
  Section::read(*value, read_budgets, budgets);
}

NamedFile read_pem_file(const Value& value, bool must_exist) {
  return {must_exist ? value.existing_file() : value.path(), value.location()};
}

void read_certificates(Section& section, Service& service, bool must_exist) {
  const std::span<const Value> chains = section.items("certificate");
  const std::span<const Value> keys = section.items("key");
  if (chains.empty() && keys.empty()) return;
  if (keys.empty()) chains[0].refuse(R"(needs "key" as well)");
  if (chains.empty()) keys[0].refuse(R"(needs "certificate" as well)");
  if (keys.size() != chains.size()) keys[0].refuse("give one key for each certificate, in the same order");
  if (chains.size() > kMaxCertificates)
    chains[0].refuse(fmt::format("a service can have at most {}", kMaxCertificates));

  for (std::size_t at = 0; at < chains.size(); ++at)
    service.key_pairs.push_back(
        {read_pem_file(chains[at], must_exist), read_pem_file(keys[at], must_exist).path});
}

void read_inspection(Section& section, Service& service, bool must_exist) {
  const Value* inspect =
      section.choice("inspect", service.inspect, {{"all", Inspect::all}, {"suspects", Inspect::suspects}});
  const Value* origin_ca = section.get("origin_ca", service.origin_ca, read_pem_file, must_exist);
  for (const Value* value : {inspect, origin_ca}) {
    if (value != nullptr && !service.speaks_tls()) value->refuse(R"(needs "certificate" and "key")");
  }
}

}  // namespace

void read_service(Section& section, ParsedService& parsed, const Config& node, Loading& loading) {
  Service& service = parsed.service;
  service.name = section.require("name").identifier();
  read_addresses(section.require("addresses"), service);
  read_service_ports(section, service);
  read_hosts(section, service);
  section.get("enforce", service.enforce, &Value::boolean);
  section.get("mode", service.mode, read_mode);
  section.get("divert", service.divert, read_divert);
  read_limits(section, service.limits);
  section.table("slow_attacks", read_slow_attacks, service.slow);
  read_budgets_or_auto(section, service.budgets);
  section.table("escalation",
                [&](Section& own) { read_escalation(own, service.escalation.emplace(node.escalation)); });
  section.table("challenge", read_service_challenge, parsed, node, loading);
  section.table("lists", read_service_lists, parsed, node, loading);
  read_api(section, service);
  read_certificates(section, service, loading.needs_pem_files);
  read_inspection(section, service, loading.needs_pem_files);
}

}  // namespace seawall::config
