#include "bgp/filter_plan.hpp"

#include <fmt/core.h>

#include <set>

#include "base/prefix_set.hpp"
#include "seawall/base/error.hpp"

namespace seawall::bgp {
namespace {

bool is_for(const config::Filter& filter, const std::string& service) {
  return filter.services.empty() || std::ranges::count(filter.services, service) > 0;
}

[[noreturn]] void refuse_as_too_many(std::size_t most) {
  throw Error(fmt::format("it would take more than the {} routes of bgp.max_routes", most));
}

// The fewest prefixes that hold all of `whole` but the excluded. Throws Error if they are more than `most`.
std::vector<Prefix> remainder_of(const Prefix& whole, const PrefixSet& excluded, std::size_t most) {
  std::vector<Prefix> kept;
  for (std::vector<Prefix> pending{whole}; !pending.empty();) {
    const Prefix prefix = pending.back();
    pending.pop_back();
    const Prefix* hit = excluded.overlapping(prefix);
    if (hit == nullptr) kept.push_back(prefix);
    if (kept.size() > most) refuse_as_too_many(most);
    if (hit == nullptr || hit->contains(prefix)) continue;
    for (const Address end : {prefix.last(), prefix.first()}) {
      // ::ffff:0:0/96 stands for IPv4.
      if (end.is_v4() == whole.is_v4()) pending.emplace_back(end, prefix.length() + 1);
    }
  }
  return kept;
}

}  // namespace

FilterPlanner::FilterPlanner(const state::State& state, std::vector<Prefix> peers, Instant now)
    : state_(state), peers_(std::move(peers)), now_(now) {
  state.snapshot.lists->for_each([&](const tables::ListEntry& entry) {
    if (entry.listing != tables::Listing::blocked && now < entry.expires)
      exempt_.emplace_back(entry.prefix, entry.service);
  });
}

FilterPlan FilterPlanner::plan(const filters::FilterSet::Entry& entry,
                               std::span<const FlowMatch> matches) const {
  try {
    check_earlier_passes(entry);
    return {routes_of(entry.filter, matches)};
  } catch (const Error& error) {
    return {.obstacle = error.what()};
  }
}

void FilterPlanner::check_earlier_passes(const filters::FilterSet::Entry& entry) const {
  for (const filters::FilterSet::Entry& earlier : state_.snapshot.filters->entries()) {
    if (&earlier == &entry) return;
    const config::Filter& pass = earlier.filter;
    if (pass.action != config::FilterAction::pass || pass.observe || pass.expires <= now_) continue;
    const bool shares_a_service =
        pass.services.empty() || std::ranges::any_of(pass.services, [&](const std::string& name) {
          return is_for(entry.filter, name);
        });
    if (shares_a_service && earlier.program->may_match_with(*entry.program))
      throw Error(fmt::format("the earlier filter {} may pass some of its packets", pass.name));
  }
}

// A router sees only addresses, so one is left out if any service on it lacks the filter or only observes.
std::vector<Prefix> FilterPlanner::destinations_of(const config::Filter& filter,
                                                   const AddressMatch& match) const {
  std::set<Prefix> covered;
  std::vector<Prefix> excluded = match.except;
  for (const config::Service& service : state_.config->services) {
    const bool drops = is_for(filter, service.name) && state_.snapshot.enforces(service);
    for (const Prefix& address : service.addresses) {
      if (!drops) excluded.push_back(address);
      if (drops && address.overlaps(match.within))
        covered.insert(address.contains(match.within) ? match.within : address);
    }
  }
  const PrefixSet others{excluded};
  std::vector<Prefix> destinations;
  const Prefix* outer = nullptr;
  for (const Prefix& prefix : covered) {
    if (outer != nullptr && outer->contains(prefix)) continue;
    outer = &prefix;
    std::ranges::copy(remainder_of(prefix, others, state_.config->bgp->max_routes),
                      std::back_inserter(destinations));
  }
  return destinations;
}

std::vector<Prefix> FilterPlanner::spared_sources(const config::Filter& filter) const {
  std::vector<Prefix> spared = state_.config->bgp->never;
  bool has_v4 = false;
  for (const auto& [prefix, service] : exempt_) {
    if (service != kNoService && !is_for(filter, state_.names.name_of(service))) continue;
    spared.push_back(prefix);
    has_v4 |= prefix.is_v4();
  }
  // The lists hold an IPv4 host behind any NAT64 too.
  if (has_v4) spared.push_back(Prefix::parse("64:ff9b::/32"));
  return spared;
}

// Rules that accept the spared sources would be fewer, but a router that lacks one of those drops too much.
std::vector<Route> FilterPlanner::routes_of(const config::Filter& filter,
                                            std::span<const FlowMatch> matches) const {
  const std::size_t most = state_.config->bgp->max_routes;
  const std::vector<Prefix> spared = spared_sources(filter);
  const PrefixSet sessions{peers_};
  std::set<Route> routes;
  bool has_destination = false;
  for (const FlowMatch& match : matches) {
    const std::vector<Prefix> destinations = destinations_of(filter, match.destination);
    if (destinations.empty()) continue;
    has_destination = true;
    std::vector<Prefix> excluded = spared;
    std::ranges::copy(match.source.except, std::back_inserter(excluded));
    const auto has_session = [&](const Prefix& destination) {
      return sessions.overlapping(destination) != nullptr;
    };
    if (std::ranges::any_of(destinations, has_session))
      std::ranges::copy(peers_, std::back_inserter(excluded));

    for (const Prefix& source : remainder_of(match.source.within, PrefixSet{excluded}, most)) {
      for (const Prefix& destination : destinations) routes.insert({source, destination, match.conditions});
      if (routes.size() > most) refuse_as_too_many(most);
    }
  }
  if (!has_destination) throw Error("it is for no address on which every service has it and enforces");
  if (routes.empty()) throw Error("all of its sources are allowed");
  return {routes.begin(), routes.end()};
}

}  // namespace seawall::bgp
