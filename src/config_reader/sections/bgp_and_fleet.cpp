// [bgp] and [fleet]: the servers that a node may work with.

#include <unistd.h>

#include <array>
#include <cmath>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"

namespace seawall::config {
namespace {

constexpr std::uint32_t kBlackholeCommunity = 0xffff'029a;

// HOST:PORT, or one of the URLs that etcd's own tools print.
std::string read_endpoint(const Value& value, const ClientTls& tls) {
  std::string_view text = value.text();
  if (text.starts_with("https://") && tls.ca.empty()) value.refuse("https needs `ca`");
  if (text.starts_with("http://") && !tls.ca.empty()) value.refuse("is http, but `ca` asks for TLS");
  if (text.starts_with("http://") || text.starts_with("https://")) text.remove_prefix(text.find("//") + 2);

  const std::size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']') && Address::parse(trim(host, "[]"));
  const bool plain = !host.empty() && host.find_first_of(":/[]@?# ") == std::string_view::npos;
  if (colon == std::string_view::npos ||
      parse_number<std::uint16_t>(text.substr(colon + 1)).value_or(0) == 0 || !(bracketed || plain)) {
    value.refuse(quote(value.text()) + " is not a host and port, such as 127.0.0.1:2379 or [::1]:2379");
  }
  return std::string{text};
}

ClientTls read_client_tls(Section& section) {
  ClientTls tls;
  section.get("ca", tls.ca, &Value::existing_file);
  if (section.files_together({{"certificate", &tls.certificate}, {"key", &tls.key}}) && tls.ca.empty()) {
    section.self().refuse("a certificate needs `ca`, the authority of the server's own");
  }
  return tls;
}

}  // namespace

std::uint32_t read_community(const Value& value) {
  const std::string_view text = value.text();
  const std::size_t colon = text.find(':');
  const auto high = parse_number<std::uint16_t>(text.substr(0, colon));
  const auto low =
      colon == std::string_view::npos ? std::nullopt : parse_number<std::uint16_t>(text.substr(colon + 1));
  if (!high || !low)
    value.refuse(quote(text) + " is not a community: two numbers up to 65535, such as 64512:666");
  const std::uint32_t community = std::uint32_t{*high} << 16 | *low;
  if (community == kBlackholeCommunity) {
    value.warn("BLACKHOLE (RFC 7999) asks routers to drop traffic to the attacker, not from it");
  }
  return community;
}

namespace {

Address read_next_hop(const Value& value, bool is_v4) {
  const std::optional<Address> address = Address::parse(value.text());
  if (!address || address->is_v4() != is_v4)
    value.refuse(is_v4 ? "must be an IPv4 address" : "must be an IPv6 address");
  return *address;
}

Rate read_rate_not_off(const Value& value) {
  if (!value.rate().is_on()) value.refuse(R"(must be a rate such as "50/s")");
  return value.rate();
}

// "10Gbit", "2.5 Gbit/s" or "500Mbps", in bits a second.
std::uint64_t read_line_rate(const Value& value) {
  const std::string text = lower_case(value.text());
  const std::size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string_view unit = trim(std::string_view{text}.substr(end));
  const std::size_t power = unit.empty() ? std::string_view::npos : std::string_view{"kmgt"}.find(unit[0]);
  const double number = parse_number<double>(text.substr(0, end)).value_or(0);
  if (power != std::string_view::npos && is_one_of(unit.substr(1), {"bit", "bit/s", "bps"})) {
    const double bits = number * std::pow(1000, power + 1);
    if (bits >= 1e3 && bits <= 1e14) return static_cast<std::uint64_t>(bits);
  }
  value.refuse(quote(value.text()) +
               R"( is not a speed from 1kbit to 100Tbit, such as "10Gbit" or "500Mbit")");
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace

void read_bgp(Section& section, Config& config) {
  using enum RouteMethod;
  BgpConfig bgp{.tls = read_client_tls(section)};
  section.get("gobgp", bgp.gobgp, read_endpoint, bgp.tls);
  section.choice("method", bgp.method, {{name_of(flowspec), flowspec}, {name_of(source_rtbh), source_rtbh}});
  section.append("community", bgp.communities, read_community);
  section.get("next_hop_v4", bgp.next_hop_v4, read_next_hop, true);
  section.get("next_hop_v6", bgp.next_hop_v6, read_next_hop, false);
  section.integer("path_id", bgp.path_id, 1, UINT32_MAX);
  section.get("dry_run", bgp.dry_run, &Value::boolean);
  section.append("never", bgp.never, &Value::prefix);
  section.integer("shortest_v4", bgp.shortest_v4, 8, 32);
  section.integer("shortest_v6", bgp.shortest_v6, 16, 128);
  section.integer("max_routes", bgp.max_routes, 1, 10'000);
  section.get("updates", bgp.updates, read_rate_not_off);
  section.get("announce_filters", bgp.announce_filters, &Value::boolean);
  section.get("line_rate", bgp.line_rate, read_line_rate);
  section.integer("announce_above", bgp.announce_above, 1, 100);
  section.duration("announce_for", bgp.announce_for, 1s, 24h);
  config.bgp = std::make_shared<const BgpConfig>(std::move(bgp));

  Escalation& escalation = config.escalation;
  const Value* after = section.find("after");
  escalation.null_routes = after == nullptr || !after->is_off();
  if (escalation.null_routes) section.duration("after", escalation.null_route_after, 1s);
  section.get("flooding", escalation.still_flooding, read_rate_not_off);
}

void read_fleet(Section& section, Config& config) {
  FleetConfig fleet{.node = host_name(), .tls = read_client_tls(section)};
  section.get("node", fleet.node, &Value::identifier);
  section.get("name", fleet.name, &Value::identifier);
  section.get("user", fleet.user, &Value::text);
  section.get("password_file", fleet.password_file, &Value::existing_file);
  section.integer("bans_per_batch", fleet.bans_per_batch, 0, 2000);
  section.integer("max_shared_bans", fleet.max_shared_bans, 0, 1'000'000);
  section.append("etcd", fleet.etcd, read_endpoint, fleet.tls);
  if (fleet.etcd.empty()) section.require("etcd").refuse("needs at least one member's address");
  if (fleet.user.empty() != fleet.password_file.empty())
    section.self().refuse("user and password_file go together");
  config.fleet = std::make_shared<const FleetConfig>(std::move(fleet));
}

}  // namespace seawall::config
