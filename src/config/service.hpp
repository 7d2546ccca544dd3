#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/client.hpp"
#include "base/prefetch.hpp"
#include "base/unit.hpp"
#include "config/escalation.hpp"
#include "config/ports.hpp"
#include "config/rate.hpp"
#include "seawall/base/address.hpp"
#include "seawall/base/time.hpp"

namespace seawall::config {

// Whether traffic that cannot be verified or tracked is forwarded or dropped.
enum class Mode : std::uint8_t { fail_open, fail_closed };

constexpr std::string_view name_of(Mode mode) {
  return mode == Mode::fail_open ? "fail-open" : "fail-closed";
}

constexpr std::optional<Mode> mode_named(std::string_view name) {
  for (const Mode mode : {Mode::fail_open, Mode::fail_closed}) {
    if (name == name_of(mode)) return mode;
  }
  return std::nullopt;
}

// A setting with one value for a client, and one for its subnet.
template <typename T>
struct PerScope {
  T client{};
  T subnet{};

  constexpr const T& at(Scope scope) const { return scope == Scope::client ? client : subnet; }
};

using Limit = PerScope<Rate>;
using Cap = PerScope<std::uint32_t>;  // How many may exist at once. 0: no cap.

inline constexpr PerUnit<Limit> kDefaultLimits = [] {
  PerUnit<Limit> limits{};
  limits[Unit::requests] = {{1'000, 1}, {20'000, 1}};
  limits[Unit::connections] = {{1'000, 1}, {20'000, 1}};
  limits[Unit::tls_records] = {{5'000, 1}, {100'000, 1}};
  limits[Unit::packets] = {{20'000, 1}, {200'000, 1}};
  return limits;
}();

// Limits on all of a service's traffic together.
struct Budgets {
  Rate requests{500'000, 1};
  Rate syns{20'000, 1};
  Rate stray{20'000, 1};
  Duration calm = std::chrono::seconds{10};  // How long a flood must be over before its defence ends.
  // Whether a rate is the operator's. If not, it is the ceiling of a budget that is learnt.
  PerFlood<bool> typed{};

  constexpr const Rate& against(Flood flood) const {
    return flood == Flood::requests ? requests : flood == Flood::syns ? syns : stray;
  }
};

// [slow_attacks]: limits on clients that tie up the origin's sockets. 0 turns a setting off.
struct SlowLimits {
  Cap open{10'000, 50'000};
  Cap unfinished{128, 2'048};  // Requests that have begun and not ended.
  Duration header_timeout = std::chrono::seconds{20};
  Duration body_timeout = std::chrono::seconds{30};  // How far a body may fall behind `min_body_rate`.
  Rate min_body_rate{500, 1};
  std::uint64_t max_body = 0;
  Duration idle_timeout = std::chrono::minutes{10};
  std::uint32_t pile_up = 256;  // This many connections waiting for their clients count as an attack.

  // Each byte of a body extends its deadline, up to `latest`, which is one timeout from now.
  constexpr Instant extend_body_deadline(Instant deadline, std::uint64_t bytes, Instant latest) const {
    if (!min_body_rate.is_on() || deadline == kNever) return latest;
    const std::chrono::milliseconds earned{bytes * min_body_rate.window_seconds * 1000 / min_body_rate.count};
    return std::min(deadline + std::min<std::chrono::milliseconds>(earned, std::chrono::days{1}), latest);
  }

  // Whether a timeout's default applies. `waiting` connections are silent or mid-request.
  constexpr bool is_piled_up(std::uint64_t all, std::uint64_t waiting, std::uint64_t overdue) const {
    return waiting >= std::max<std::uint64_t>(pile_up, all / 4) ||
           overdue >= std::max<std::uint64_t>(pile_up / 4, all / 10);
  }
  // Resetting overdue connections ends a pile-up, so it counts for this long after.
  static constexpr Duration kPileUpMemory = std::chrono::minutes{1};

  // The limits that the config sets, which apply at all times. Defaults apply only above `pile_up`.
  struct Always {
    bool unfinished = false;
    bool header = false;
    bool body = false;
    bool idle = false;
  } always;
};

// A file that is read after the config, by another process.
struct NamedFile {
  std::filesystem::path path;
  std::string location;  // How a message about it begins: the config's file, line and key.
};

// PEM files. The certificate's has the leaf before its chain.
struct KeyPairFiles {
  NamedFile certificate;
  std::filesystem::path key;
};

// Whose TLS connections the inspector takes. `suspects` are unverified under a challenge, or near a limit.
enum class Inspect : std::uint8_t { all, suspects };

// When a routed node draws a service's traffic to itself.
enum class Divert : std::uint8_t { on_demand, always };

// Which of the node's lists in the config a service has replaced with its own.
struct OwnLists {
  bool allow = false;
  bool block = false;
  bool trusted_proxies = false;
};

struct ChallengeSettings;

// One [[service]]: protected addresses, with their ports and limits. What is unset is the node's.
struct alignas(kCacheLine) Service {
  static constexpr std::size_t kBytesForPackets = 2 * kCacheLine;  // What most packets read comes first.

  ServiceId id = 0;
  std::optional<bool> enforce;
  bool is_listener = false;  // See add_listeners().
  PerUnit<Limit> limits = kDefaultLimits;
  std::vector<KeyPairFiles> key_pairs;  // Only the inspector reads the files.
  std::string name;
  std::vector<Prefix> addresses;
  Ports http_ports{80};
  Ports tls_ports{443};
  Ports tcp_ports;  // Their payload is not read.
  Ports udp_ports{443};
  std::vector<std::string> hosts;  // See hosts.hpp.
  std::optional<Mode> mode;
  Budgets budgets;
  SlowLimits slow;
  std::optional<Escalation> escalation;
  std::shared_ptr<const ChallengeSettings> challenge;
  OwnLists own_lists;  // The entries are in ListsConfig.
  std::optional<std::string> client_header;
  bool api = false;  // Its clients cannot solve a challenge.
  std::vector<std::string> api_paths;
  Inspect inspect = Inspect::all;
  std::optional<NamedFile> origin_ca;
  std::optional<Divert> divert;
  std::string listener;        // Its name, if the service shares a port.
  std::filesystem::path file;  // The included file that it is from, if any.
  std::string fault;           // Not empty: why it keeps its last good state, and not what its files say now.

  bool speaks_tls() const { return !key_pairs.empty(); }
};

}  // namespace seawall::config
