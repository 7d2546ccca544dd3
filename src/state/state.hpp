#pragma once

#include <deque>
#include <map>

#include "api/text.hpp"
#include "engine/telemetry.hpp"
#include "rules/snapshot.hpp"
#include "seawall/v1/state.pb.h"

namespace seawall::state {

using Escalations = std::vector<engine::EscalationState>;

// Gives each service name an id for the life of the process. A service that leaves the config keeps its id,
// so its counters and list entries are there when it returns and never pass to another. A copy shares the
// names until one is added.
class ServiceNames {
 public:
  // The empty name is kNoService. Throws Error when the ids are used up.
  ServiceId add(const std::string& name);
  std::optional<ServiceId> find(std::string_view name) const;
  const std::string& name_of(ServiceId id) const;
  std::size_t size() const { return table_->names.size(); }

 private:
  struct Table {
    std::deque<std::string> names;
    std::map<std::string, ServiceId, std::less<>> ids;
  };

  std::shared_ptr<Table> table_ = std::make_shared<Table>();
};

// Who made a change, when and why.
struct Attribution {
  std::string actor;
  std::string comment;
  Instant time;
};

// A mode that an operator has set over the config's.
struct ModeOverride {
  config::Mode mode;
  Attribution attribution;
};

// What a challenge applies to.
struct ChallengeKey {
  std::string prefix;   // Normalised.
  std::string service;  // Empty: every service.

  friend auto operator<=>(const ChallengeKey&, const ChallengeKey&) = default;
};

// A challenge that an operator has put on a path.
struct StoredChallenge {
  std::string written;  // The prefix as the operator gave it.
  Instant expires = kNever;
  Attribution attribution;
};

// A filter that an operator has added.
struct StoredFilter {
  config::Filter filter;
  std::uint64_t position = 0;  // Equal ones go by name.
  Attribution attribution;
  std::string compile_failure;
};

// The config with the operators' changes on top. It is cheap to copy, and never changed once shared.
struct State {
  rules::Snapshot snapshot;
  std::shared_ptr<const config::Config> config;  // Its lists keep their sources, but not their prefixes.
  ServiceNames names;
  std::map<std::string, ModeOverride> modes;  // By service; the empty name is the node.
  Instant next_expiry = kNever;               // No list entry, challenge or filter expires before it.
  std::map<ChallengeKey, StoredChallenge> challenges;
  std::map<std::string, std::shared_ptr<const StoredFilter>> filters;  // By name.
  std::optional<Instant> pass_keys_made_at;  // When the pass keys were made, once they are in the journal.
};

// How many of a record's entries changed the state.
struct Applied {
  static constexpr std::size_t kMostNamed = 100;

  std::uint64_t changed = 0;
  std::uint64_t unchanged = 0;
  std::vector<tables::ListEntry> removed;  // The first kMostNamed.
};

// A config as the lcores read it, without the operators' changes.
struct CompiledConfig {
  std::shared_ptr<const config::Config> config;
  rules::Snapshot snapshot;
};

// For a config whose services have their ids from ServiceNames. Long lists and many rules take seconds.
CompiledConfig compile_config(config::Config config);
// The config, with what operators have changed in `previous`, whose names must include the config's.
State make_state(CompiledConfig compiled, const State& previous);
// What the operator should know after a reload.
std::vector<std::string> config_warnings(const State& state);

// Records that are not about lists, modes, filters or the challenge change nothing.
Applied apply(const v1::Record& record, State& state, Instant now);
void apply_penalty_boxes(std::span<const tables::ListEntry> entries, State& state, Instant now);
void erase_expired(State& state, Instant now);

// Throws Error if a time anywhere in the message is outside these seconds since 1970.
void check_times(const google::protobuf::Message& message, std::int64_t earliest, std::int64_t latest);
// Throws Error for an unknown list.
tables::Listing listing_of(v1::ListKind kind);

template <typename Addition>
Instant expiry_of(const Addition& addition) {
  return addition.has_expires() ? api::to_instant(addition.expires()) : kNever;
}

Attribution attribution_of(const v1::Record& record);
// The attack on the inspector that the strikes were for, if they were for one.
std::optional<Reason> violation_of(const engine::EscalationState& escalation);
v1::Standing to_message(const engine::EscalationState& escalation, const State& state);
// Nothing if it covers only a service that has no id here. Throws Error if the message is not one that
// to_message() made.
std::optional<engine::EscalationState> from_message(const v1::Standing& message, const ServiceNames& names);
// The service that a ban covers, or whose bans an unblock ends. Empty for the node.
const std::string& covered_by(const v1::Standing& ban);
const std::string& unbanned_by(const v1::RemoveEntries& unblock);

}  // namespace seawall::state
