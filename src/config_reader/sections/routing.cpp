// [routing]: the addresses, the hand-back and the diversion of a routed node.

#include <fmt/core.h>

#include "base/text.hpp"
#include "config_reader/sections/readers.hpp"

namespace seawall::config {
namespace {

constexpr PerFamily<std::string_view> kFamilyNames{"IPv4", "IPv6"};

bool is_link_local_v6(Address address) {
  return address.high >> 54 == 0xfe80 >> 6;
}

Address read_unicast(const Value& value, std::string_view text) {
  const std::optional<Address> address = Address::parse(text);
  if (!address) value.refuse(quote(text) + " is not an IP address");
  const std::uint32_t first_byte = address->as_v4() >> 24;
  if (address->is_v4() ? first_byte == 0 || first_byte == 127 || first_byte >= 224
                       : address->high == 0 || address->high >> 56 == 0xff)
    value.refuse(address->to_string() + " is not a unicast address");
  return *address;
}

void put_in_family(const Value& item, AddressPair& pair, Address address) {
  if (pair[family_of(address)])
    item.refuse(fmt::format("only one {} address can be given", kFamilyNames[family_of(address)]));
  pair[family_of(address)] = address;
}

void read_own_addresses(const Value& value, LinkConfig& link) {
  link.address = {};
  for (const Value& item : value.items()) {
    const std::string_view text = item.text();
    const Address address = read_unicast(item, text.substr(0, text.find('/')));
    if (!contains(text, "/")) item.refuse("needs the length of its subnet, as in 192.0.2.2/30");
    if (is_link_local_v6(address)) item.refuse("is link-local, so no ICMP error could be sent from it");
    put_in_family(item, link.address, address);
    link.subnet[family_of(address)] = item.parsed(Prefix::parse);
  }
  if (link.address == AddressPair{}) value.refuse("needs at least one address");
}

void read_gateways(const Value& value, LinkConfig& link) {
  link.gateway = {};
  for (const Value& item : value.items()) {
    const Address gateway = read_unicast(item, item.text());
    const std::size_t family = family_of(gateway);
    if (!link.address[family])
      item.refuse(fmt::format("needs an {} address in `address`", kFamilyNames[family]));
    if (gateway == link.address[family]) item.refuse("is Seawall's own address");
    if (!link.is_on_link(gateway) && !is_link_local_v6(gateway))
      item.refuse(fmt::format("{} is not in {}", gateway.to_string(), link.subnet[family].to_string()));
    put_in_family(item, link.gateway, gateway);
  }
}

void require_gateway(const Value& table, const LinkConfig& link, std::size_t family) {
  if (!link.gateway[family]) table.refuse(fmt::format("needs an {} gateway", kFamilyNames[family]));
}

void read_tunnel(Section& section, RoutingConfig& routing) {
  const Value* gre = section.find("gre");
  const Value* key = section.integer("key", routing.gre_key, 0, UINT32_MAX);
  if (gre == nullptr) {
    if (key != nullptr) key->refuse("needs `gre`");
    return;
  }
  const Address far_end = routing.gre.emplace(read_unicast(*gre, gre->text()));
  const std::size_t family = family_of(far_end);
  LinkConfig& link = routing.handback;
  if (!link.address[family])
    gre->refuse(fmt::format("needs an {} address of Seawall's to come from", kFamilyNames[family]));
  if (far_end == link.address[family]) gre->refuse("is Seawall's own address, and not the far end's");
  if (link.is_on_link(far_end) && section.find("gateway") == nullptr) link.gateway[family] = far_end;
  link.gateway[1 - family].reset();
  require_gateway(section.self(), link, family);
}

void read_handback(Section& section, RoutingConfig& routing, bool has_one_port) {
  LinkConfig& link = routing.handback;
  if (has_one_port) link.vlan = routing.outside.vlan;
  section.integer("vlan", link.vlan, 1, 4094);
  const bool shares_link = has_one_port && link.vlan == routing.outside.vlan;
  if (shares_link) link = routing.outside;

  if (const Value* address = shares_link ? section.find("address") : &section.require("address")) {
    read_own_addresses(*address, link);
    link.gateway = {};
  }
  const Value* gateway = section.find("gateway");
  if (gateway != nullptr) read_gateways(*gateway, link);
  section.integer("mtu", routing.handback_mtu, 1280, 9216);
  read_tunnel(section, routing);
  if (routing.gre) return;
  if (gateway == nullptr) section.self().refuse("needs `gateway` or `gre`");
  for (std::size_t family = 0; family < link.gateway.size(); ++family) {
    if (routing.outside.address[family]) require_gateway(section.self(), link, family);
  }
}

void read_inspector_address(const Value& value, RoutingConfig& routing, Topology topology) {
  if (topology != Topology::one_way)
    value.refuse("is only for direct replies: otherwise the inspector uses the client's");
  for (const Value& item : value.items()) {
    const Address address = read_unicast(item, item.text());
    const std::size_t family = family_of(address);
    if (address == routing.outside.gateway[family] || address == routing.handback.gateway[family] ||
        address == routing.gre)
      item.refuse("is the router's address");
    put_in_family(item, routing.inspector_address, address);
  }
  for (std::size_t family = 0; family < kFamilyNames.size(); ++family) {
    if (routing.outside.address[family] && !routing.inspector_address[family])
      value.refuse(fmt::format("needs an {} address too", kFamilyNames[family]));
  }
}

void read_routing_keys(Section& section, PortsConfig& ports) {
  RoutingConfig& routing = ports.routing.emplace();
  section.integer("vlan", routing.outside.vlan, 1, 4094);
  read_own_addresses(section.require("address"), routing.outside);
  const Value& gateway = section.require("gateway");
  read_gateways(gateway, routing.outside);
  for (std::size_t family = 0; family < kFamilyNames.size(); ++family) {
    if (routing.outside.address[family]) require_gateway(gateway, routing.outside, family);
  }
  Section::read(section.require("handback"), read_handback, routing, ports.has_one_port());

  ports.topology = Topology::one_way;
  section.choice("return", ports.topology, {{"direct", Topology::one_way}, {"seawall", Topology::symmetric}});
  if (const Value* own = section.find("inspector_address"))
    read_inspector_address(*own, routing, ports.topology);
  const Value* replies = section.get("icmp_replies", routing.icmp_replies, &Value::rate);
  if (replies != nullptr && !routing.icmp_replies.is_on())
    replies->refuse(R"(cannot be "off": it bounds what forged packets can make Seawall send)");
  section.duration("gateway_timeout", routing.gateway_timeout, 100ms, 1min);
  section.get("divert", routing.divert, read_divert);
  section.append("community", routing.communities, read_community);
  section.integer("path_id", routing.path_id, 1, UINT32_MAX);
}

void warn_of_service(const Value& table, const RoutingConfig& routing, const Service& service) {
  for (const Prefix& prefix : service.addresses) {
    const std::size_t family = family_of(prefix.first());
    if (!routing.outside.address[family]) {
      return table.warn(fmt::format("has no {} address, so {} of {} cannot be routed", kFamilyNames[family],
                                    prefix.to_string(), service.name));
    }
    if (routing.gre && prefix.contains(*routing.gre)) {
      return table.warn(fmt::format("the tunnel's far end is in {} of {}, so diverting that makes a loop",
                                    prefix.to_string(), service.name));
    }
  }
}

// A null route for any of these would cut the hand-back.
std::shared_ptr<const BgpConfig> sparing_next_hops(BgpConfig bgp, const RoutingConfig& routing) {
  for (const AddressPair& pair :
       {routing.outside.address, routing.outside.gateway, routing.handback.address, routing.handback.gateway,
        routing.inspector_address, AddressPair{routing.gre}}) {
    for (const std::optional<Address>& address : pair) {
      if (address) bgp.never.emplace_back(*address);
    }
  }
  return std::make_shared<const BgpConfig>(std::move(bgp));
}

}  // namespace

Divert read_divert(const Value& value) {
  return value.choice<Divert>({{"always", Divert::always}, {"on-demand", Divert::on_demand}});
}

void read_routing(const Value& table, PortsConfig& ports) {
  Section::read(table, read_routing_keys, ports);
}

void finish_routing(Section& top, Config& config) {
  if (!config.ports || !config.ports->routing) return;
  const RoutingConfig& routing = *config.ports->routing;
  const Value& table = top.require("routing");
  if (config.bgp && config.bgp->path_id == routing.path_id)
    table.refuse("path_id must differ from bgp.path_id, which marks the null routes");
  if (!config.bgp && routing.divert == Divert::always) table.refuse(R"(divert = "always" needs [bgp])");
  if (config.bgp) config.bgp = sparing_next_hops(*config.bgp, routing);
  for (const Service& service : config.services) {
    if (service.is_listener) continue;
    warn_of_service(table, routing, service);
    if (!config.bgp && service.divert == Divert::always)
      table.warn(fmt::format("without [bgp], {} is not diverted", service.name));
  }
}

}  // namespace seawall::config
