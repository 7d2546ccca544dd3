#pragma once

#include "base/files.hpp"
#include "bgp/gobgp.hpp"
#include "seawall/v1/routes.pb.h"
#include "state/boot.hpp"
#include "state/state.hpp"

namespace seawall::bgp {

// A request that the routers upstream drop one source, until it expires.
struct RouteLease {
  Prefix source;
  std::string service;  // Empty: every service.
  bool automatic = false;
  std::uint32_t dropped = 0;  // Packets, which rank the automatic leases.
  Instant expires;
  state::Attribution attribution;

  std::vector<Route> routes(const config::Config& config) const;
  v1::NullRoute to_message() const;
};

// The leases, and their file. One thread at a time may use it.
class RouteLeases {
 public:
  // A damaged file is kept aside, and reported by damage().
  explicit RouteLeases(std::filesystem::path file);

  // Replaces the lease of the same source, service and `automatic`.
  void put(const RouteLease& lease);
  std::vector<RouteLease> erase_if(const std::function<bool(const RouteLease&)>& matches);
  // Erases the lowest-ranked automatic leases until at most so many leases remain.
  void trim(std::size_t most);
  // Writes the file if a lease, the file itself or the clock's setting has changed. Throws Error.
  void save();

  bool empty() const { return leases_.empty(); }
  // The operators' leases by age, and then the worst offenders.
  std::vector<const RouteLease*> ranked() const;
  // The first `max_routes` routes in that order, with the filters' before the offenders'. A lease or a filter
  // gets all its routes or none.
  std::vector<Route> wanted(const config::Config& config,
                            std::span<const std::vector<Route>> of_filters = {}) const;
  const std::string& damage() const { return damage_; }

 private:
  using Key = std::tuple<Prefix, std::string, bool>;
  static Key key_of(const RouteLease& lease) { return {lease.source, lease.service, lease.automatic}; }

  std::filesystem::path file_;
  std::map<Key, RouteLease> leases_;
  bool changed_ = false;
  std::optional<FileVersion> saved_version_;
  state::Boot saved_in_ = state::Boot::current();
  std::string damage_;
};

}  // namespace seawall::bgp
