#include "config/shared_port.hpp"

#include <boost/pending/disjoint_sets.hpp>
#include <map>
#include <set>

#include "config/hosts.hpp"

namespace seawall::config {
namespace {

bool overlap(const Ports& some, const Ports& others) {
  return std::ranges::any_of(some, [&](PortRange range) {
    return std::ranges::any_of(others, [&](PortRange other) { return range.overlaps(other); });
  });
}

bool share_a_port(const Service& one, const Service& other) {
  return overlap(one.http_ports, other.http_ports) || overlap(one.tls_ports, other.tls_ports);
}

// "off" is above every rate.
bool is_below(const Rate& one, const Rate& other) {
  if (!one.is_on() || !other.is_on()) return one.is_on();
  return std::uint64_t{one.count} * other.window_seconds < std::uint64_t{other.count} * one.window_seconds;
}

template <typename T>
void add_all(std::vector<T>& to, const std::vector<T>& more) {
  for (const T& item : more) {
    if (std::ranges::find(to, item) == to.end()) to.push_back(item);
  }
}

// What is counted before a name is known must not undercut any site's limit. A request for an unknown name
// may be served by any site, so it gets the lowest limit of those that enforce.
void derive_limits(Service& listener, std::span<Service* const> sites) {
  std::vector<Service*> enforcing;
  std::ranges::copy_if(sites, std::back_inserter(enforcing), [](Service* site) { return *site->enforce; });
  listener.enforce = !enforcing.empty();
  const auto highest = [&](auto rate_of) {
    return rate_of(*std::ranges::max(sites, is_below, [&](Service* site) { return rate_of(*site); }));
  };
  const auto lowest = [&](auto rate_of) {
    return rate_of(*std::ranges::min(enforcing.empty() ? sites : std::span<Service* const>{enforcing},
                                     is_below, [&](Service* site) { return rate_of(*site); }));
  };
  for (const Unit unit : kUnits) {
    const auto client = [&](const Service& site) { return site.limits[unit].client; };
    const auto subnet = [&](const Service& site) { return site.limits[unit].subnet; };
    const bool is_named = unit == Unit::requests || unit == Unit::tls_records;
    listener.limits[unit] =
        is_named ? Limit{lowest(client), lowest(subnet)} : Limit{highest(client), highest(subnet)};
  }
  listener.budgets.requests = lowest([](const Service& site) { return site.budgets.requests; });
  listener.budgets.syns = highest([](const Service& site) { return site.budgets.syns; });
  listener.budgets.stray = highest([](const Service& site) { return site.budgets.stray; });
  for (const Flood flood : kFloods) {
    const auto is_typed = [&](const Service* site) { return site->budgets.typed[flood]; };
    listener.budgets.typed[flood] = flood == Flood::requests ? std::ranges::all_of(sites, is_typed)
                                                             : std::ranges::any_of(sites, is_typed);
  }

  const auto raise = [](std::uint32_t& cap, std::uint32_t own) {
    cap = cap == 0 || own == 0 ? 0 : std::max(cap, own);
  };
  listener.slow.open = sites[0]->slow.open;
  for (const Service* site : sites) {
    raise(listener.slow.open.client, site->slow.open.client);
    raise(listener.slow.open.subnet, site->slow.open.subnet);
  }
}

// Fail-closed only if every site is. Unset, it follows the node's mode, as do the sites that have none.
std::optional<Mode> mode_for(std::span<Service* const> sites) {
  const auto count = [&](std::optional<Mode> mode) {
    return std::ranges::count(sites, mode, &Service::mode);
  };
  if (count(Mode::fail_open) > 0) return Mode::fail_open;
  return count(std::nullopt) > 0 ? std::nullopt : std::optional{Mode::fail_closed};
}

Service listener_for(std::span<Service* const> sites, const std::set<Prefix>& addresses,
                     const Service& defaults) {
  Service listener{.is_listener = true,
                   .addresses = {addresses.begin(), addresses.end()},
                   .http_ports = {},
                   .tls_ports = {},
                   .udp_ports = {},
                   .mode = mode_for(sites),
                   .slow = defaults.slow};
  derive_limits(listener, sites);
  for (const Service* site : sites) {
    add_all(listener.http_ports, site->http_ports);
    add_all(listener.tls_ports, site->tls_ports);
    add_all(listener.udp_ports, site->udp_ports);
    std::ranges::copy(site->key_pairs, std::back_inserter(listener.key_pairs));
    listener.own_lists.allow |= site->own_lists.allow;
    listener.own_lists.block |= site->own_lists.block;
    listener.own_lists.trusted_proxies |= site->own_lists.trusted_proxies;
  }
  // No name in a config has a colon. This one changes only with the lowest address or port.
  const Ports& ports = listener.http_ports.empty() ? listener.tls_ports : listener.http_ports;
  listener.name = "shared:" + addresses.begin()->first().to_string() + ':' +
                  std::to_string(std::ranges::min(ports).first);
  return listener;
}

}  // namespace

SharedPort::SharedPort(const Service& listener, std::span<const Service* const> sites) : others_(&listener) {
  for (const Service* site : sites) {
    if (site->hosts.empty()) others_ = site;
    for (std::string_view host : site->hosts) {
      if (host.starts_with('*')) host.remove_prefix(1);
      names_.push_back({name_hash(host), host, site});
    }
  }
  std::ranges::sort(names_, {}, &Name::hash);
}

const Service* SharedPort::find(std::string_view text) const {
  for (const Name& name : std::ranges::equal_range(names_, name_hash<to_lower>(text), {}, &Name::hash)) {
    if (equals_lower(text, name.text)) return name.site;
  }
  return nullptr;
}

const Service& SharedPort::service_for(std::string_view host) const {
  constexpr std::size_t longest_name = 253;
  host = bare_host(host);
  if (const Service* site = host.starts_with('.') ? nullptr : find(host)) return *site;
  // A server may take a longer name for its wildcard, but each suffix costs a hash.
  const std::size_t from = host.size() > longest_name ? host.size() - longest_name : 1;
  for (std::size_t dot = host.find('.', from); dot != host.npos; dot = host.find('.', dot + 1)) {
    if (const Service* site = find(host.substr(dot))) return *site;
  }
  return *others_;
}

void add_listeners(std::vector<Service>& services, const Service& defaults, bool enforce) {
  std::map<Prefix, std::vector<std::size_t>> by_address;
  for (std::size_t index = 0; index < services.size(); ++index) {
    for (const Prefix& address : services[index].addresses) by_address[address].push_back(index);
  }
  boost::disjoint_sets_with_storage<> groups{services.size()};
  std::vector<std::pair<std::size_t, Prefix>> shared;
  for (const auto& [address, indices] : by_address) {
    // Most sites have the same ports, and it is enough to compare with the first of those.
    std::vector<std::size_t> distinct;
    for (const std::size_t later : indices) {
      bool is_distinct = true;
      for (const std::size_t earlier : distinct) {
        if (!share_a_port(services[earlier], services[later])) continue;
        groups.union_set(earlier, later);
        if (shared.empty() || shared.back() != std::pair{later, address}) shared.emplace_back(later, address);
        is_distinct = is_distinct && (services[earlier].http_ports != services[later].http_ports ||
                                      services[earlier].tls_ports != services[later].tls_ports);
      }
      if (is_distinct) distinct.push_back(later);
    }
  }

  std::map<std::size_t, std::set<Prefix>> addresses;
  for (const auto& [index, address] : shared) addresses[groups.find_set(index)].insert(address);
  std::map<std::size_t, std::vector<Service*>> members;
  for (std::size_t index = 0; index < services.size(); ++index)
    members[groups.find_set(index)].push_back(&services[index]);
  std::vector<Service> listeners;
  std::map<std::string, unsigned> namesakes;
  for (const auto& [group, own] : addresses) {
    const std::vector<Service*>& sites = members[group];
    for (Service* site : sites) site->enforce = site->enforce.value_or(enforce);
    Service& listener = listeners.emplace_back(listener_for(sites, own, defaults));
    listener.id = static_cast<ServiceId>(services.back().id + listeners.size());
    // Prefixes may begin alike, and a site may have the lowest port on another of its addresses only.
    if (const unsigned number = ++namesakes[listener.name]; number > 1)
      listener.name += '-' + std::to_string(number);
    for (Service* site : sites) site->listener = listener.name;
  }
  std::ranges::move(listeners, std::back_inserter(services));
}

}  // namespace seawall::config
