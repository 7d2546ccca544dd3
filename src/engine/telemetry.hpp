#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/client.hpp"
#include "base/reason.hpp"
#include "base/stat_counter.hpp"
#include "config/service.hpp"
#include "rules/rule_limiter.hpp"
#include "seawall/base/time.hpp"
#include "tables/key.hpp"

// What a worker tells the rest of the program.
namespace seawall::engine {

// `null_routed` is only ever an event: to the worker, such a client stays `blocked`.
enum class EscalationLevel : std::uint8_t { clear, throttled, reset, blocked, null_routed };

constexpr std::string_view name_of(EscalationLevel level) {
  constexpr std::array<std::string_view, 5> names{"clear", "throttled", "reset", "blocked", "null-routed"};
  return names[static_cast<std::size_t>(level)];
}

// A client's or a subnet's escalation level and its cause. As an event, it has just reached `level`.
struct EscalationState {
  ClientId who;
  Scope scope = Scope::client;
  EscalationLevel level = EscalationLevel::clear;
  std::uint8_t strikes = 0;
  std::uint8_t bans = 0;  // How often it has been banned, as far as the table remembers.

  // The limit that it last went over, and the most that it sent in one window while it was over.
  ServiceId service = kNoService;
  Unit unit = Unit::requests;
  bool observed : 1 = false;   // Decided while `enforce` was false, so it never takes effect.
  bool node_wide : 1 = false;  // It covers every service, and not only that one.
  config::Rate limit;
  std::uint32_t seen = 0;
  std::uint32_t dropped = 0;  // With `null_routed`: the packets that its ban has dropped lately.

  Instant since;        // When it reached this level.
  Instant last_excess;  // To the second. The epoch if there never was one.
  Instant banned_until;
  std::uint64_t rule = 0;  // The id of the rule that `limit` is of, if any. `seen` then counts refusals.

  Prefix prefix() const { return who.prefix(scope); }
  // With the prefix, this tells one entry from another. kNoService is the whole node.
  ServiceId covered() const { return node_wide ? kNoService : service; }
  bool covers(ServiceId other) const { return node_wide || service == other; }
};

// Whose bans, strikes and counts an operator ends.
struct Unban {
  std::span<const Prefix> prefixes;
  ServiceId service = kNoService;  // kNoService: the node's and every service's.

  bool is_for(ServiceId covered) const { return service == kNoService || service == covered; }
};

// Why the learning asks for a defence, below the budget's ceiling.
enum class Alarm : std::uint8_t {
  none,
  strain,  // Traffic is well above the baseline, and the origin shows strain.
  carpet,  // The sum over the node's services is flooded.
};

// A service's defence against a flood has switched on or off.
struct DefenceEvent {
  ServiceId service = kNoService;
  Flood flood = Flood::requests;
  bool on = false;
  Alarm alarm = Alarm::none;  // That began it. With `none`, the budget was exceeded.
  config::Rate budget;
  std::uint64_t peak = 0;  // The highest rate so far, per second.
  Instant began;
  Instant time;
};

// Why ConnectionSweeper resets a connection.
enum class ResetCause : std::uint8_t { blocked, slow_header, slow_body, idle };

inline constexpr std::array kTimeouts{ResetCause::slow_header, ResetCause::slow_body, ResetCause::idle};
inline constexpr std::array<std::string_view, 4> kResetCauseNames{"blocked", "slow_header", "slow_body",
                                                                  "idle"};

// The counts under which rules have lately refused a client, the latest first. Unused ones are zero.
using RecentRuleCounts = std::array<rules::RuleCount, 8>;

// A client whose packets one service refuses, or in observe mode would. Counts are lower bounds: offenders
// share a small table, where the heavier ones stay.
struct Offender {
  ClientId client;
  ServiceId service = kNoService;
  Reason reason = Reason::blocklisted;  // The latest.
  std::uint32_t per_second = 0;         // Refused packets in the last whole second.
  std::uint64_t total = 0;
  Instant last_seen;
  rules::RuleCount rule;  // Behind `reason`, if a rule is.
  bool unbanned = false;  // Since it was last refused.
  RecentRuleCounts recent_counts{};
};

// A request that a proxy has asked about, and that was decided off the wire.
struct EdgeCheckResult {
  ClientId client;
  ServiceId service = kNoService;
  Reason reason = Reason::within_limits;
  rules::RuleCount rule;
  config::Rate broken_limit;  // If it is on, the refusal counts towards a strike.
  bool unnamed = false;       // It came through a trusted proxy that named no client.
};

// An address's count in the current window of a limit.
struct LimitUsage {
  ServiceId service = kNoService;
  Unit unit = Unit::requests;
  Scope scope = Scope::client;
  std::uint32_t count = 0;
  config::Rate limit;
};

// How many times a client's count reached each step within one window. Steps grow by a quarter octave.
struct CumulativeRateHistogram {
  static constexpr std::size_t kSteps = 124;

  // The last step at or below a count of at least 1.
  static constexpr std::size_t step_of(std::uint32_t count) {
    if (count < 8) return count;
    const auto shift = static_cast<unsigned>(std::bit_width(count)) - 3;
    return 4 * shift + (count >> shift);
  }
  static constexpr std::uint32_t count_at(std::size_t step) {
    return static_cast<std::uint32_t>(step < 8 ? step : (4 + step % 4) << (step / 4 - 1));
  }

  // reached[1] is the number of client windows. An attacker's window is taken back, and counted in [0].
  std::array<StatCounter, kSteps> reached;
};

// One worker's statistics for one service.
struct alignas(kCacheLine) ServiceStats {
  // What a packet that passes adds to is all in the first cache line.
  StatCounter passed_bytes;  // By the verdict, so in observe mode what would have passed.
  StatCounter refused_bytes;
  StatCounter requests;  // Every HTTP request framed, refused ones too.
  StatCounter refused_requests;
  StatCounter syns;
  StatCounter stray;  // Packets outside any known connection, but for SYNs.
  PerReason<StatCounter> packets;
  EnumArray<ResetCause, StatCounter, kResetCauseNames.size()> cuts;
  PerReason<StatCounter> checked;     // Requests that a proxy asked about. They are in `requests` too.
  PerReason<StatCounter> inspected;   // Requests that the inspector read. So are these.
  PerReason<StatCounter> violations;  // Connections for the inspector that were refused or cut.
};

using tables::TableStats;

enum class TableId : std::uint8_t {
  proven_counters,
  unproven_counters,
  connections,
  half_open,
  offenders,  // The EscalationTable.
  clients,
  heads,
  splices,
  pending_splices
};

inline constexpr std::array<std::string_view, 9> kTableNames{
    "proven_counters", "unproven_counters", "connections",    "half_open", "offenders", "clients",
    "heads",           "splices",           "pending_splices"};

// One worker's statistics. Only that worker writes them; any thread may read them.
struct WorkerStats {
  std::array<ServiceStats, kMaxServices + 1> services;  // By id; the last is kNoService.
  EnumArray<TableId, TableStats, kTableNames.size()> tables;
  StatCounter forwarded;  // With `withheld`, what really happened: observe mode withholds nothing.
  StatCounter withheld;
  StatCounter cookies_sent;
  StatCounter resets_sent;
  StatCounter sent_without_data;     // To the origin, instead of a packet whose request is not proven yet.
  StatCounter splice_segments_sent;  // All that a worker makes for spliced connections, but for resets.
  StatCounter spliced;
  StatCounter splices_refused;  // By the origin.
  StatCounter splices_unanswered;
  StatCounter uninspected;             // Connections that passed because the inspector was busy or down.
  StatCounter inspector_packets_sent;  // From the inspector, to either port.
  StatCounter inspector_packets_lost;  // To the inspector, whose ring was full.
  StatCounter replies_over_budget;
  StatCounter slow_path_full;  // A 429 became a reset.
  StatCounter verified;        // Clients that passed the challenge.
  StatCounter strikes;
  StatCounter bans;
  StatCounter bans_in_force;
  StatCounter events_lost;
  StatCounter unnamed_requests;  // From trusted proxies that named no client.
  StatCounter unnamed_by;        // The bits of the latest such proxy's subnet,
  StatCounter unnamed_at;        // and the second.
};

}  // namespace seawall::engine
