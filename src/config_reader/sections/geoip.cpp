// `geoip`, and the keys of lists and rules that name an autonomous system or a country.

#include <fmt/core.h>

#include "config_reader/sections/readers.hpp"
#include "lists/geoip.hpp"

namespace seawall::config {
namespace {

using lists::NetworkSelector;

// Each selector's prefixes. `value` is where the selectors are written.
std::vector<std::vector<Prefix>> look_up(std::span<const NetworkSelector> selectors, const Value& value,
                                         const Config& node) {
  if (!node.geoip) value.refuse(selectors.front().to_string() + " needs a database: set geoip");
  auto prefixes = value.located([&] { return node.geoip->prefixes_of(selectors); });
  for (std::size_t index = 0; index < selectors.size(); ++index) {
    if (prefixes[index].empty())
      value.warn(selectors[index].to_string() + " matches nothing: no database of geoip has it");
  }
  return prefixes;
}

NetworkSelector read_asn(const Value& value) {
  if (!value.node().is_integer()) return value.parsed(NetworkSelector::of_asn);
  return {.asn = static_cast<std::uint32_t>(value.integer(1, UINT32_MAX))};
}

NetworkSelector read_country(const Value& value) {
  return value.parsed(NetworkSelector::of_country);
}

}  // namespace

void read_geoip(Section& top, Config& config) {
  const std::span<const Value> files = top.items("geoip");
  if (files.empty()) return;
  auto geoip = std::make_shared<lists::GeoIp>();
  for (const Value& file : files) {
    const std::filesystem::path path = file.existing_file();
    file.located([&] { geoip->add(path); });
  }
  config.geoip = std::move(geoip);
}

void read_inline_list(const Value& value, const ListKind& kind, const Config& node,
                      std::vector<PrefixList>& lists) {
  PrefixList written{.source = value.name()};
  std::vector<NetworkSelector> selectors;
  for (const Value& item : value.items()) {
    const auto selector = item.node().is_string() ? item.parsed(NetworkSelector::parse) : std::nullopt;
    if (selector && kind.lists == &ListsConfig::trusted_proxies)
      item.refuse("a whole network or country cannot be a trusted proxy: list the proxies' addresses");
    selector ? selectors.push_back(*selector) : written.prefixes.push_back(item.prefix());
  }
  written.entries = written.prefixes.size();
  lists.push_back(std::move(written));
  if (selectors.empty()) return;
  // A list for each, so that `explain` can name it.
  for (std::size_t index = 0; std::vector<Prefix> & prefixes : look_up(selectors, value, node)) {
    const std::size_t entries = prefixes.size();
    lists.push_back(
        {fmt::format("{} ({})", value.name(), selectors[index++].to_string()), std::move(prefixes), entries});
  }
}

void read_rule_networks(Section& section, Rule& rule, const Config& node) {
  for (const auto& [key, read] : {std::pair{"asn", &read_asn}, std::pair{"country", &read_country}}) {
    const Value* value = section.find(key);
    if (value == nullptr) continue;
    std::vector<NetworkSelector> selectors;
    section.append(key, selectors, read);
    if (selectors.empty()) value->refuse("must not be empty");
    std::vector<Prefix> all;
    for (const std::vector<Prefix>& prefixes : look_up(selectors, *value, node))
      all.insert(all.end(), prefixes.begin(), prefixes.end());
    rule.networks.push_back(std::make_shared<const PrefixSet>(all));
  }
}

}  // namespace seawall::config
