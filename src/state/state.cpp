#include "state/state.hpp"

#include <fmt/core.h>

#include <set>

#include "api/prefixes.hpp"
#include "seawall/base/error.hpp"
#include "state/challenges.hpp"
#include "state/filters.hpp"
#include "state/tls_coverage.hpp"

namespace seawall::state {
namespace {

namespace pb = google::protobuf;
using tables::Layer;
using tables::ListEntry;
using tables::Listing;
using tables::PrefixTable;

const std::string& no_name() {
  static const std::string none;
  return none;
}

// Replaces the state's table with a copy that may be changed.
PrefixTable& copy_lists(State& state) {
  auto lists = std::make_shared<PrefixTable>(*state.snapshot.lists);
  state.snapshot.lists = lists;
  return *lists;
}

void compile_modes(State& state) {
  const auto chosen = [&](const std::string& name) -> std::optional<config::Mode> {
    const auto choice = state.modes.find(name);
    return choice == state.modes.end() ? std::nullopt : std::optional{choice->second.mode};
  };
  state.snapshot.mode = chosen("").value_or(state.config->mode);
  for (const config::Service& service : state.config->services) {
    state.snapshot.service_modes[service.id] = chosen(service.name) ? chosen(service.name) : service.mode;
  }
  // A listener is fail-closed only while all its sites are, whoever has set their modes.
  rules::Snapshot& snapshot = state.snapshot;
  const auto is_closed = [&](const config::Service* site) {
    return snapshot.mode_of(*site) == config::Mode::fail_closed;
  };
  for (const config::Service& service : snapshot.services->all()) {
    if (!service.is_listener || chosen(service.name)) continue;
    const bool closed = std::ranges::all_of(snapshot.services->sites_of(service), is_closed);
    snapshot.service_modes[service.id] = closed ? config::Mode::fail_closed : config::Mode::fail_open;
  }
}

// A listener is named after its lowest address and port, which a new site can change.
void warn_of_renamed_listeners(const State& state, std::vector<std::string>& warnings) {
  std::set<ServiceId> gone;
  for (ServiceId id = 0; id < static_cast<ServiceId>(state.names.size()); ++id) {
    if (state.names.name_of(id).starts_with("shared:") && state.snapshot.services->with_id(id) == nullptr)
      gone.insert(id);
  }
  if (gone.empty()) return;
  state.snapshot.lists->for_each([&](const ListEntry& entry) {
    if (gone.erase(entry.service) == 0) return;
    warnings.push_back(fmt::format("{} has list entries, but is no longer a listener, so they have no effect",
                                   state.names.name_of(entry.service)));
  });
}

void warn_of_idle_filters(const State& state, std::vector<std::string>& warnings) {
  for (const auto& [name, stored] : state.filters) {
    if (const std::string fault = fault_of(*stored, state); !fault.empty())
      warnings.push_back(fmt::format("the added filter {} is not in force: {}", name, fault));
  }
}

Applied add_entries(const v1::Record& record, State& state, Instant now) {
  const v1::AddEntries& add = record.add();
  ListEntry entry{.listing = listing_of(add.list()),
                  .layer = Layer::admin,
                  .expires = expiry_of(add),
                  .source_id = record.id()};
  if (entry.expires <= now) return {};
  entry.service = state.names.add(add.service());
  state.next_expiry = std::min(state.next_expiry, entry.expires);

  Applied applied;
  PrefixTable& lists = copy_lists(state);
  for (const Prefix& prefix : api::unpack(add.prefixes())) {
    entry.prefix = prefix;
    const std::optional<ListEntry> present = lists.find(entry);
    const bool outlasted = present && present->expires >= entry.expires;
    if (!outlasted) lists.put(entry);
    ++(outlasted ? applied.unchanged : applied.changed);
  }
  return applied;
}

Applied remove_entries(const v1::RemoveEntries& remove, State& state, Instant now) {
  const Listing listing = listing_of(remove.list());
  const std::optional<ServiceId> service = state.names.find(remove.service());
  Applied applied;
  PrefixTable& lists = copy_lists(state);
  for (const Prefix& prefix : api::unpack(remove.prefixes())) {
    for (const ListEntry& entry : lists.covering(prefix.first())) {
      if (entry.prefix != prefix || entry.listing != listing || entry.layer != Layer::admin) continue;
      if (service != kNoService && service != entry.service) continue;
      lists.erase(entry);
      if (entry.expires <= now) continue;
      if (++applied.changed <= Applied::kMostNamed) applied.removed.push_back(entry);
    }
  }
  return applied;
}

Applied set_mode(const v1::Record& record, State& state) {
  const v1::SetMode& choice = record.set_mode();
  const std::optional<config::Mode> mode = config::mode_named(choice.mode());
  const auto present = state.modes.find(choice.service());
  if (present == state.modes.end() ? !mode : mode == present->second.mode) return {.unchanged = 1};
  if (mode) {
    state.modes.insert_or_assign(choice.service(), ModeOverride{*mode, attribution_of(record)});
  } else {
    state.modes.erase(present);
  }
  compile_modes(state);
  return {.changed = 1};
}

template <typename Values>
auto value_named(const Values& values, const std::string& name) {
  const auto found = std::ranges::find_if(values, [&](auto value) { return name_of(value) == name; });
  if (found == values.end()) throw Error(fmt::format("a record holds the unknown name {:?}", name));
  return *found;
}

// A strike for an attack on the inspector has this in place of a rule's id.
std::uint64_t violation_id(std::string_view reason) {
  return config::name_hash(fmt::format("inspector:{}", reason));
}

std::uint64_t rule_id_in(const v1::Standing& message) {
  if (!message.violation().empty()) return violation_id(message.violation());
  return message.rule().empty() ? 0 : config::name_hash(message.rule());
}

}  // namespace

ServiceId ServiceNames::add(const std::string& name) {
  if (const std::optional<ServiceId> known = find(name)) return *known;
  if (size() == kMaxServices) {
    throw Error(
        fmt::format("{} service names have been in use since the start: restart to add more", size()));
  }
  if (table_.use_count() > 1) table_ = std::make_shared<Table>(*table_);
  const auto id = static_cast<ServiceId>(size());
  table_->names.push_back(name);
  table_->ids.emplace(name, id);
  return id;
}

std::optional<ServiceId> ServiceNames::find(std::string_view name) const {
  if (name.empty()) return kNoService;
  const auto found = table_->ids.find(name);
  return found == table_->ids.end() ? std::nullopt : std::optional{found->second};
}

const std::string& ServiceNames::name_of(ServiceId id) const {
  return id < size() ? table_->names[id] : no_name();
}

CompiledConfig compile_config(config::Config config) {
  rules::Snapshot snapshot = rules::make_snapshot(config);
  for (auto* lists : {&config.lists.allow, &config.lists.block, &config.lists.trusted_proxies}) {
    for (config::PrefixList& list : *lists) list.prefixes = std::vector<Prefix>{};  // The snapshot has them.
  }
  return {std::make_shared<const config::Config>(std::move(config)), std::move(snapshot)};
}

State make_state(CompiledConfig compiled, const State& previous) {
  State state = previous;
  state.snapshot = std::move(compiled.snapshot);
  state.config = std::move(compiled.config);
  compile_modes(state);
  if (!previous.snapshot.lists) return state;  // The first config.

  state.snapshot.pass_keys = previous.snapshot.pass_keys;
  compile_challenges(state, Instant{});
  state.snapshot.filters = previous.snapshot.filters;  // For its counters.
  compile_filters(state, Instant{});
  PrefixTable& lists = copy_lists(state);
  previous.snapshot.lists->for_each([&](const ListEntry& entry) {
    if (entry.layer != Layer::config) lists.put(entry);
  });
  return state;
}

std::vector<std::string> config_warnings(const State& state) {
  std::vector<std::string> warnings = state.config->warnings;
  std::ranges::copy(tls_coverage_warnings(*state.config, state.challenges), std::back_inserter(warnings));
  warn_of_renamed_listeners(state, warnings);
  warn_of_idle_filters(state, warnings);
  for (const auto& [name, choice] : state.modes) {
    const config::Service* service = state.snapshot.services->named(name);
    if (service == nullptr && !name.empty()) continue;
    if (choice.mode == (service != nullptr ? service->mode : state.config->mode)) continue;
    warnings.push_back(fmt::format("{} stays {}, as {} set it; the mode \"config\" ends that",
                                   name.empty() ? "the node" : name, name_of(choice.mode),
                                   choice.attribution.actor));
  }
  return warnings;
}

Applied apply(const v1::Record& record, State& state, Instant now) {
  if (record.has_add()) return add_entries(record, state, now);
  if (record.has_remove()) return remove_entries(record.remove(), state, now);
  if (record.has_set_mode()) return set_mode(record, state);
  if (record.has_add_filter() || record.has_remove_filter()) return apply_filter_record(record, state, now);
  return apply_challenge_record(record, state, now);
}

void apply_penalty_boxes(std::span<const ListEntry> entries, State& state, Instant now) {
  PrefixTable& lists = copy_lists(state);
  for (const ListEntry& entry : entries) {
    if (entry.expires <= now) {
      lists.erase(entry);
    } else {
      lists.put(entry);
      state.next_expiry = std::min(state.next_expiry, entry.expires);
    }
  }
}

void erase_expired(State& state, Instant now) {
  state.next_expiry = kNever;
  compile_challenges(state, now);
  if (!state.filters.empty()) compile_filters(state, now);
  copy_lists(state).erase_if([&](const ListEntry& entry) {
    if (entry.expires <= now) return true;
    state.next_expiry = std::min(state.next_expiry, entry.expires);
    return false;
  });
}

void check_times(const pb::Message& message, std::int64_t earliest, std::int64_t latest) {
  const auto* time = dynamic_cast<const pb::Timestamp*>(&message);
  if (time != nullptr && (time->seconds() < earliest || time->seconds() > latest))
    throw Error("it holds an impossible time");

  const pb::Reflection& reflection = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (field->message_type() == nullptr) continue;
    const int items = field->is_repeated() ? reflection.FieldSize(message, field) : 0;
    for (int index = 0; index < items; ++index)
      check_times(reflection.GetRepeatedMessage(message, field, index), earliest, latest);
    if (!field->is_repeated()) check_times(reflection.GetMessage(message, field), earliest, latest);
  }
}

Listing listing_of(v1::ListKind kind) {
  if (kind == v1::LIST_KIND_BLOCK) return Listing::blocked;
  if (kind == v1::LIST_KIND_ALLOW) return Listing::allowed;
  throw Error("it names an unknown list");
}

Attribution attribution_of(const v1::Record& record) {
  return {record.actor(), record.comment(), api::to_instant(record.time())};
}

std::optional<Reason> violation_of(const engine::EscalationState& escalation) {
  static const std::map<std::uint64_t, Reason> by_id = [] {
    std::map<std::uint64_t, Reason> all;
    for (const ReasonInfo& info : kReasons) all.emplace(violation_id(info.name), info.reason);
    return all;
  }();
  const auto found = by_id.find(escalation.rule);
  return found == by_id.end() ? std::nullopt : std::optional{found->second};
}

v1::Standing to_message(const engine::EscalationState& escalation, const State& state) {
  v1::Standing message;
  message.set_prefix(escalation.prefix().to_string());
  message.set_scope(std::string{name_of(escalation.scope)});
  message.set_rung(std::string{name_of(escalation.level)});
  message.set_strikes(escalation.strikes);
  message.set_bans(escalation.bans);
  message.set_service(state.names.name_of(escalation.service));
  message.set_service_only(escalation.covered() != kNoService);
  if (const config::Rule* rule = state.snapshot.rules->find(escalation.rule)) message.set_rule(rule->name);
  if (const auto violation = violation_of(escalation))
    message.set_violation(std::string{name_of(*violation)});
  message.set_unit(std::string{name_of(escalation.unit)});
  message.set_limit(config::to_string(escalation.limit));
  message.set_seen(escalation.seen);
  message.set_observed(escalation.observed);
  if (escalation.since != Instant{}) *message.mutable_since() = api::to_timestamp(escalation.since);
  if (escalation.level >= engine::EscalationLevel::blocked)
    *message.mutable_until() = api::to_timestamp(escalation.banned_until);
  return message;
}

std::optional<engine::EscalationState> from_message(const v1::Standing& message, const ServiceNames& names) {
  using engine::EscalationLevel;
  const Instant since = api::to_instant(message.since());
  const engine::EscalationState ban{
      .who = ClientId{Prefix::parse(message.prefix()).first()},
      .scope = value_named(std::array{Scope::client, Scope::subnet}, message.scope()),
      .level = value_named(std::array{EscalationLevel::clear, EscalationLevel::throttled,
                                      EscalationLevel::reset, EscalationLevel::blocked},
                           message.rung()),
      .strikes = static_cast<std::uint8_t>(message.strikes()),
      .bans = static_cast<std::uint8_t>(message.bans()),
      .service = names.find(message.service()).value_or(kNoService),
      .unit = value_named(kUnits, message.unit()),
      .node_wide = covered_by(message).empty(),
      .limit = config::parse_rate(message.limit()),
      .seen = message.seen(),
      .since = since,
      .last_excess = since,
      .banned_until = api::to_instant(message.until()),
      .rule = rule_id_in(message)};
  return ban.node_wide || ban.service != kNoService ? std::optional{ban} : std::nullopt;
}

const std::string& covered_by(const v1::Standing& ban) {
  return ban.service_only() ? ban.service() : no_name();
}

const std::string& unbanned_by(const v1::RemoveEntries& unblock) {
  return unblock.service_only() ? unblock.service() : no_name();
}

}  // namespace seawall::state
