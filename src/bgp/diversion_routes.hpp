#pragma once

#include <functional>

#include "bgp/gobgp.hpp"
#include "config/config.hpp"

namespace seawall::bgp {

// The routes in GoBGP that draw traffic to a routed node. They have a path identifier of their own, so they
// and the null routes never touch each other. Calls throw rpc::Failure.
class DiversionRoutes {
 public:
  DiversionRoutes(const config::BgpConfig& bgp, const config::RoutingConfig& routing);

  // Including those of earlier runs.
  std::set<Prefix> held() const;
  void announce(const Prefix& prefix) const { gobgp_.announce({.source = prefix}); }
  void withdraw(const Prefix& prefix) const { gobgp_.withdraw({.source = prefix}); }
  // Returns the number withdrawn.
  std::size_t withdraw_unless(const std::function<bool(const Prefix&)>& stays) const;

 private:
  Gobgp gobgp_;
};

}  // namespace seawall::bgp
