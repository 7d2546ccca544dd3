#include "bgp/diversion_routes.hpp"

namespace seawall::bgp {
namespace {

// A diverting route has the form of a source-based black hole, with Seawall as its next hop.
config::BgpConfig with_seawall_as_next_hop(config::BgpConfig bgp, const config::RoutingConfig& routing) {
  bgp.next_hop_v4 = routing.outside.address[0].value_or(bgp.next_hop_v4);
  bgp.next_hop_v6 = routing.outside.address[1].value_or(bgp.next_hop_v6);
  bgp.communities = routing.communities;
  bgp.path_id = routing.path_id;
  return bgp;
}

}  // namespace

DiversionRoutes::DiversionRoutes(const config::BgpConfig& bgp, const config::RoutingConfig& routing)
    : gobgp_(with_seawall_as_next_hop(bgp, routing)) {}

std::set<Prefix> DiversionRoutes::held() const {
  gobgp_.peers();  // If GoBGP hangs, this times out sooner than a listing would.
  std::set<Prefix> prefixes;
  for (const Route& route : gobgp_.routes()) {
    if (route == Route{.source = route.source}) prefixes.insert(route.source);
  }
  return prefixes;
}

std::size_t DiversionRoutes::withdraw_unless(const std::function<bool(const Prefix&)>& stays) const {
  std::set<Prefix> prefixes = held();
  std::erase_if(prefixes, stays);
  for (const Prefix& prefix : prefixes) withdraw(prefix);
  return prefixes.size();
}

}  // namespace seawall::bgp
