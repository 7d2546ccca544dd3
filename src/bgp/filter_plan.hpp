#pragma once

#include "bgp/flow_match.hpp"
#include "bgp/route.hpp"
#include "filters/filter_set.hpp"
#include "state/state.hpp"

namespace seawall::bgp {

// The routes that would drop one filter's packets upstream.
struct FilterPlan {
  std::vector<Route> routes;
  std::string obstacle;  // Why there are none.
};

// Works out routes that drop nothing which the node itself would let past the filter. It serves one state,
// which must outlive it, and reads all of that state's lists when it is made.
class FilterPlanner {
 public:
  FilterPlanner(const state::State& state, std::vector<Prefix> peers, Instant now);

  // For a filter of the state's, or for a signature, which is taken to follow them all.
  FilterPlan plan(const filters::FilterSet::Entry& entry, std::span<const FlowMatch> matches) const;

 private:
  std::vector<Route> routes_of(const config::Filter& filter, std::span<const FlowMatch> matches) const;
  void check_earlier_passes(const filters::FilterSet::Entry& entry) const;
  std::vector<Prefix> destinations_of(const config::Filter& filter, const AddressMatch& match) const;
  std::vector<Prefix> spared_sources(const config::Filter& filter) const;

  const state::State& state_;
  std::vector<Prefix> peers_;
  Instant now_;
  std::vector<std::pair<Prefix, ServiceId>> exempt_;  // Allowed, or a trusted proxy's.
};

}  // namespace seawall::bgp
