#pragma once

#include "config_reader/definitions.hpp"
#include "config_reader/section.hpp"

// The readers of the config, each in the file of this folder that is named after its section.
//
// To add a key, give it a member with a default in src/config, and a line in its section's reader.
// To add a section, write its reader, and name it in read_config and kEverySection, in top_level.cpp.
namespace seawall::config {

using namespace std::chrono_literals;

void read_config(Section& top, Config& config, Loading& loading);
// A config that has every table, with only its required keys. It serves the message for a misplaced key.
extern const std::string_view kEverySection;

void read_admin(Section& section, AdminConfig& admin);
void read_bgp(Section& section, Config& config);
void read_challenge(Section& section, ChallengeSettings& settings);
void read_escalation(Section& section, Escalation& escalation);
void read_filter(Section& section, Filter& filter);
void read_fleet(Section& section, Config& config);
void read_inspector(Section& section, Config& config);
void read_lists(Section& section, Config& config, Loading& loading);
void read_quota(Section& section, QuotaSettings& settings);
void read_rule(Section& section, Rule& rule, const Config& node);
void read_slow_attacks(Section& section, SlowLimits& limits);
void read_tables(Section& section, TableSizes& sizes);

// The readers of one [[service]], which starts as the node's defaults.
void read_service(Section& section, ParsedService& parsed, const Config& node, Loading& loading);
void read_service_challenge(Section& section, ParsedService& parsed, const Config& node, Loading& loading);
void read_service_lists(Section& section, ParsedService& parsed, const Config& node, Loading& loading);
void read_service_ports(Section& section, Service& service);

// Readers that look up their own keys in the enclosing table.
void read_ports(Section& top, Config& config);
void read_geoip(Section& top, Config& config);
void read_rule_networks(Section& section, Rule& rule, const Config& node);
void read_routing(const Value& table, PortsConfig& ports);
void finish_routing(Section& top, Config& config);  // Once the services are read.
void read_limits(Section& parent, PerUnit<Limit>& limits);

// Values that several sections have.
Mode read_mode(const Value& value);
Divert read_divert(const Value& value);
std::uint32_t read_community(const Value& value);
std::string read_header_name(const Value& value);
std::string read_host(const Value& value);
std::string read_method(const Value& value);
std::string read_path_prefix(const Value& value);

// One kind of list, with its keys in a `lists` table.
struct ListKind {
  std::string_view key;
  std::string_view files_key;
  lists::ListUse use;
  std::vector<PrefixList> ListsConfig::* lists;
  bool OwnLists::* is_own;
};

inline constexpr std::array kListKinds{
    ListKind{"allow", "allow_files", lists::ListUse::allow, &ListsConfig::allow, &OwnLists::allow},
    ListKind{"block", "block_files", lists::ListUse::block, &ListsConfig::block, &OwnLists::block},
    ListKind{"trusted_proxies", "trusted_proxies_files", lists::ListUse::allow, &ListsConfig::trusted_proxies,
             &OwnLists::trusted_proxies}};

// Adds a list of the prefixes that are written out, and one for each "asn:" and "country:".
void read_inline_list(const Value& value, const ListKind& kind, const Config& node,
                      std::vector<PrefixList>& lists);
PrefixList read_list_file(const Value& value, lists::ListUse use, Loading& loading);
// Warns of each blocklist of a `lists` table that overlaps what it is unlikely to be meant for.
void warn_of_overlaps(const Value& table, const ListsConfig& lists, std::span<const Service> services);

// Reads { client = ..., subnet = ... }, or "off" for both. `usage` is the message for anything else.
void read_client_and_subnet(const Value& value, auto& setting, auto convert, std::string_view usage) {
  if (value.is_off()) {
    setting = {};
    return;
  }
  if (!value.node().is_table()) value.refuse(usage);
  Section::read(value, [&](Section& scopes) {
    scopes.get("client", setting.client, convert);
    scopes.get("subnet", setting.subnet, convert);
  });
}

}  // namespace seawall::config
