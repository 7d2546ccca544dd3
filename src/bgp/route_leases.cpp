#include "bgp/route_leases.hpp"

#include <fmt/core.h>

namespace seawall::bgp {

std::vector<Route> RouteLease::routes(const config::Config& config) const {
  if (config.bgp->method == config::RouteMethod::source_rtbh) return {Route{source}};
  std::set<Route> rules;
  for (const config::Service& target : config.services) {
    if (!service.empty() && target.name != service) continue;
    for (const Prefix& address : target.addresses) {
      if (address.is_v4() == source.is_v4()) rules.insert({source, address});
    }
  }
  return {rules.begin(), rules.end()};
}

v1::NullRoute RouteLease::to_message() const {
  v1::NullRoute message;
  message.set_prefix(source.to_string());
  message.set_service(service);
  message.set_source(automatic ? "automatic" : "operator");
  message.set_actor(attribution.actor);
  message.set_comment(attribution.comment);
  message.set_dropped(dropped);
  *message.mutable_since() = api::to_timestamp(attribution.time);
  *message.mutable_expires() = api::to_timestamp(expires);
  return message;
}

RouteLeases::RouteLeases(std::filesystem::path file)
    : file_(std::move(file)), saved_version_(FileVersion::at(file_)) {
  if (!saved_version_) return;
  try {
    v1::StoredNullRoutes stored;
    if (!stored.ParseFromString(read_file(file_))) throw Error("it is damaged");
    for (const v1::NullRoute& message : stored.leases()) {
      put({.source = Prefix::parse(message.prefix()),
           .service = message.service(),
           .automatic = message.source() == "automatic",
           .dropped = message.dropped(),
           .expires = api::to_instant(message.expires()),
           .attribution = {message.actor(), message.comment(), api::to_instant(message.since())}});
    }
    changed_ = false;
  } catch (const Error& error) {
    damage_ = fmt::format("null routes were lost with {}: {}; it is kept as {}", file_.string(), error.what(),
                          back_up_damaged_file(file_).string());
    changed_ = true;
  }
}

void RouteLeases::put(const RouteLease& lease) {
  leases_.insert_or_assign(key_of(lease), lease);
  changed_ = true;
}

std::vector<RouteLease> RouteLeases::erase_if(const std::function<bool(const RouteLease&)>& matches) {
  std::vector<RouteLease> erased;
  std::erase_if(leases_, [&](const auto& entry) {
    if (!matches(entry.second)) return false;
    erased.push_back(entry.second);
    return true;
  });
  changed_ = changed_ || !erased.empty();
  return erased;
}

void RouteLeases::trim(std::size_t most) {
  if (leases_.size() <= most) return;
  for (std::vector<const RouteLease*> order = ranked(); order.size() > most && order.back()->automatic;
       order.pop_back()) {
    leases_.erase(key_of(*order.back()));
    changed_ = true;
  }
}

void RouteLeases::save() {
  changed_ = changed_ || FileVersion::at(file_) != saved_version_;
  if (!changed_ && (leases_.empty() || !saved_in_.was_stepped())) return;
  const state::Boot boot = state::Boot::current();
  v1::StoredNullRoutes stored;
  for (const auto& [key, lease] : leases_) *stored.add_leases() = lease.to_message();
  saved_version_ = replace_file(file_, stored.SerializeAsString());
  changed_ = false;
  saved_in_ = boot;
}

std::vector<const RouteLease*> RouteLeases::ranked() const {
  std::vector<const RouteLease*> order;
  order.reserve(leases_.size());
  for (const auto& [key, lease] : leases_) order.push_back(&lease);
  std::ranges::stable_sort(order, {}, [](const RouteLease* lease) {
    return std::tuple{lease->automatic, -std::int64_t{lease->dropped}, lease->attribution.time};
  });
  return order;
}

std::vector<Route> RouteLeases::wanted(const config::Config& config,
                                       std::span<const std::vector<Route>> of_filters) const {
  std::vector<Route> order;
  std::set<Route> chosen;
  const auto add = [&](std::vector<Route> more) {
    std::erase_if(more, [&](const Route& route) { return chosen.contains(route); });
    if (order.size() + more.size() > config.bgp->max_routes) return;
    order.insert(order.end(), more.begin(), more.end());
    chosen.insert(more.begin(), more.end());
  };
  const std::vector<const RouteLease*> leases = ranked();
  auto lease = leases.begin();
  for (; lease != leases.end() && !(*lease)->automatic; ++lease) add((*lease)->routes(config));
  for (const std::vector<Route>& routes : of_filters) add(routes);
  for (; lease != leases.end(); ++lease) add((*lease)->routes(config));
  return order;
}

}  // namespace seawall::bgp
