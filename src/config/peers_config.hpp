#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "config/service.hpp"
#include "seawall/base/address.hpp"

namespace seawall::config {

// PEM files for a connection that Seawall makes. Without `ca` it has no TLS.
struct ClientTls {
  std::filesystem::path ca;
  std::filesystem::path certificate;
  std::filesystem::path key;

  friend bool operator==(const ClientTls&, const ClientTls&) = default;
};

enum class RouteMethod : std::uint8_t { flowspec, source_rtbh };

constexpr std::string_view name_of(RouteMethod method) {
  return method == RouteMethod::flowspec ? "flowspec" : "source-rtbh";
}

struct BgpConfig {
  std::string gobgp = "127.0.0.1:50051";
  ClientTls tls;
  RouteMethod method = RouteMethod::flowspec;
  bool dry_run = false;
  std::vector<std::uint32_t> communities;
  Address next_hop_v4 = Address::v4(0xc000'0201);  // 192.0.2.1, as in RFC 5635.
  Address next_hop_v6{0x0100ULL << 48, 1};         // 100::1, in the discard prefix of RFC 6666.
  std::uint32_t path_id = 5635;                    // Tells our paths from others' in GoBGP.

  std::vector<Prefix> never;
  unsigned shortest_v4 = 24;
  unsigned shortest_v6 = 48;
  std::size_t max_routes = 1000;
  Rate updates{50, 1};

  // Filters and signatures as FlowSpec rules.
  bool announce_filters = false;
  std::uint64_t line_rate = 0;   // Bits a second. 0: what the outside port reports.
  unsigned announce_above = 80;  // Percent of that.
  Duration announce_for = std::chrono::minutes{5};

  friend bool operator==(const BgpConfig&, const BgpConfig&) = default;
};

struct FleetConfig {
  std::vector<std::string> etcd;
  std::string node;
  std::string name = "default";  // Fleets of different names share an etcd and nothing else.
  ClientTls tls;
  std::string user;
  std::filesystem::path password_file;
  std::size_t bans_per_batch = 100;
  std::size_t max_shared_bans = 100'000;

  friend bool operator==(const FleetConfig&, const FleetConfig&) = default;
};

}  // namespace seawall::config
