#pragma once

#include "bgp/diversion_routes.hpp"
#include "bgp/diversions.hpp"

namespace seawall::bgp {

// Makes GoBGP hold the diverting routes of a plan, and no others. One thread at a time may use it.
class Diverter {
 public:
  struct Status {
    std::set<Prefix> held;
    bool reachable = false;
    std::string failure;  // Empty if all is well.
  };

  Diverter(const config::BgpConfig& bgp, const config::RoutingConfig& routing)
      : routes_(bgp, routing), is_dry_run_(bgp.dry_run) {}

  // Call it several times a second.
  void follow(const Diversions::Plan& plan, Instant now);
  const Status& status() const { return status_; }

 private:
  void poll(Instant now);
  void withdraw_unwanted(const Diversions::Plan& plan);
  void announce(const Prefix& prefix, Instant now);

  DiversionRoutes routes_;
  bool is_dry_run_;
  Status status_;
  std::set<Prefix> announced_;  // By this process. An earlier one may have had another next hop.
  std::map<Prefix, Instant> refused_until_;
  Instant next_poll_;
};

}  // namespace seawall::bgp
