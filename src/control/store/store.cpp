#include "seawall/control/store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "detour.hpp"
#include "seawall/control/prefixes.hpp"
#include "seawall/control/refusal.hpp"
#include "seawall/control/text.hpp"
#include "seawall/policy/peers_config.hpp"

namespace seawall::control {
namespace {

// Each prefix may cost the copy of a shard, so more than about 50 are applied on a detour.
constexpr std::size_t kQuickPrefixBytes = 256;

bool is_quick(const v1::Record& record) {
  return record.add().prefixes().size() + record.remove().prefixes().size() <= kQuickPrefixBytes;
}

bool is_unblock(const v1::Record& record) {
  return record.has_remove() && record.remove().list() == v1::LIST_KIND_BLOCK;
}

void check_reloadable(const policy::Config& running, const policy::Config& next) {
  const auto require = [](bool same, std::string_view part) {
    if (same) return;
    throw Refusal(Refusal::Cause::conflict,
                  fmt::format("{} has changed, and only a restart applies that", part));
  };
  require(running.ports == next.ports, "[ports]");
  require(running.tables == next.tables, "[tables]");
  require(running.admin == next.admin, "[admin]");
  require(running.quota.setup == next.quota.setup, "[quota], other than `wire`,");
  const auto same = [](const auto& one, const auto& other) {
    return one && other ? *one == *other : one == other;
  };
  require(same(running.bgp, next.bgp), "[bgp]");
  require(same(running.fleet, next.fleet), "[fleet]");
  require(running.state_dir == next.state_dir, "state_dir");
}

void check_room_for_names(ServiceNames names, const policy::Config& config) {
  try {
    for (const policy::Service& service : config.services) names.add(service.name);
  } catch (const Error& error) {
    throw Refusal(Refusal::Cause::conflict, error.what());
  }
}

}  // namespace

Store::Store(policy::Config config, EventLog& events, Instant now) : events_(events) {
  const std::filesystem::path file = config.state_dir / "journal";
  State state = make_state(std::move(config));
  journal_.emplace(file, [&](std::string_view bytes) { return replay(bytes, state, now); });
  state_ = std::make_shared<const State>(std::move(state));
  if (!found_damage()) return;
  journal_is_behind_ = true;
  compact(now);
}

bool Store::replay(std::string_view bytes, State& state, Instant now) {
  v1::Record record;
  if (!record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !is_plausible(record))
    return false;
  last_id_ = std::max(last_id_, record.id());
  if (record.kind_case() == v1::Record::KIND_NOT_SET) unknown_records_.emplace_back(bytes);
  if (const std::optional<Boot> boot = Boot::in(record)) {
    marked_boot_ = boot->is_current() ? boot : std::nullopt;
    return true;
  }
  try {
    const v1::Record present = on_present_clock(record, now);
    apply(present, state, now);
    keep_note(present);
    if (is_unblock(record)) forget_bans(unpack(record.remove().prefixes()));
    for (const v1::Standing& ban : present.bans().bans()) replay_ban(ban, state, now);
    // History keeps the times that the clock showed.
    for (const v1::Standing& ban : record.bans().bans()) {
      if (!record.restated()) events_.remember(happening_of(ban, false));
    }
    if (std::optional<Happening> happening = happening_of(record)) events_.remember(std::move(*happening));
  } catch (const Error&) {
    return false;
  }
  if (record.has_past_event()) {
    events_.remember({std::make_shared<v1::Event>(record.past_event().event()),
                      std::make_shared<std::string>(record.past_event().prefixes())});
  }
  return true;
}

// Unless the journal has it right already, the next compaction stores the result.
v1::Record Store::on_present_clock(v1::Record record, Instant now) {
  if (!marked_boot_) {
    move_out_of_future(record, now);
    journal_is_behind_ = true;
  } else if (marked_boot_->was_stepped()) {
    move_times(record, marked_boot_->step());
    journal_is_behind_ = true;
  }
  return record;
}

void Store::replay_ban(const v1::Standing& message, const State& state, Instant now) {
  const engine::Standing ban = from_message(message, state.names);
  if (ban.banned_until <= now) return;
  const std::lock_guard lock{read_mutex_};
  engine::Standing& held = bans_[ban.prefix()];
  if (held.banned_until < ban.banned_until) held = ban;
}

Committed Store::commit(v1::Record record, Instant now) {
  return relay_ ? relay_(record, now) : commit_here(std::move(record), now);
}

Committed Store::commit_here(v1::Record record, Instant now) {
  if (is_quick(record)) {
    const std::lock_guard lock{change_mutex_};
    write(record, now);
    State next = *state();
    const Applied applied = apply(record, next, now);
    return finish(record, std::move(next), applied, now);
  }
  Detour detour{*this};
  write(record, now);
  State next = detour.leave();
  const Applied applied = apply(record, next, now);
  detour.rejoin(next, now);
  return finish(record, std::move(next), applied, now);
}

void Store::write(v1::Record& record, Instant now) {
  // A ban that the workers reported before an unblock must stand before it in the journal.
  if (is_unblock(record)) take_in(enforcer_.take_events(), now);
  record.set_id(++last_id_);
  *record.mutable_time() = to_timestamp(now);
  try {
    mark_boot();
    journal_->append(record.SerializeAsString());
  } catch (const Error& error) {
    note_write(error.what());
    throw Refusal(Refusal::Cause::not_stored, fmt::format("nothing was changed: {}", error.what()));
  }
  note_write("");
  keep_note(record);
  if (meanwhile_ != nullptr) meanwhile_->push_back(record);
}

// A mark tells by which clock the records after it were dated.
void Store::mark_boot() {
  if (marked_boot_ && !marked_boot_->was_stepped()) return;
  const Boot boot = Boot::current();
  journal_->append(boot.to_record().SerializeAsString());
  journal_is_behind_ |= marked_boot_.has_value();
  marked_boot_ = boot;
}

Committed Store::finish(const v1::Record& record, State next, Applied applied, Instant now) {
  install(std::move(next));
  if (std::optional<Happening> happening = happening_of(record)) events_.announce(std::move(*happening), now);
  if (record.has_bans()) adopt_bans(record, now);
  const std::size_t bans_lifted = is_unblock(record) ? pardon(record, now) : 0;
  if (observer_.record) observer_.record(record);
  return {applied, bans_lifted};
}

// Bans that were made on another node.
void Store::adopt_bans(const v1::Record& record, Instant now) {
  const std::shared_ptr<const State> current = state();
  std::vector<engine::Standing> bans;
  for (const v1::Standing& message : record.bans().bans()) {
    replay_ban(message, *current, now);
    bans.push_back(from_message(message, current->names));
    Happening happening = happening_of(message, !current->snapshot.enforce);
    happening.event->set_actor(record.actor());
    events_.announce(std::move(happening), now);
  }
  enforcer_.restore(bans);
}

void Store::install(State next) {
  const auto installed = std::make_shared<const State>(std::move(next));
  std::shared_ptr<const State> previous;
  {
    const std::lock_guard lock{read_mutex_};
    previous = std::exchange(state_, installed);
  }
  enforcer_.publish({installed, &installed->snapshot});
}

std::size_t Store::pardon(const v1::Record& record, Instant now) {
  const std::vector<Prefix> prefixes = unpack(record.remove().prefixes());
  forget_bans(prefixes);
  const std::vector<engine::Standing> lifted = enforcer_.pardon(prefixes);

  // A ban made in the moment before the pardon is lifted already, and must not be stored after it.
  std::vector<engine::Standing> climbs = enforcer_.take_events();
  std::erase_if(climbs, [&](const engine::Standing& climb) {
    return std::ranges::any_of(lifted,
                               [&](const engine::Standing& ban) { return ban.prefix() == climb.prefix(); });
  });
  take_in(climbs, now);
  return lifted.size();
}

void Store::forget_bans(std::span<const Prefix> prefixes) {
  const std::lock_guard lock{read_mutex_};
  for (const Prefix& prefix : prefixes) {
    if (bans_.empty()) return;
    for (const Scope scope : {Scope::client, Scope::subnet})
      bans_.erase(ClientId{prefix.first()}.prefix(scope));
    for (auto ban = bans_.lower_bound(prefix); ban != bans_.end() && ban->first.first() <= prefix.last();) {
      ban = prefix.contains(ban->first) ? bans_.erase(ban) : std::next(ban);
    }
  }
}

void Store::reload(policy::Config config, Instant now) {
  Detour detour{*this};
  const State& running = detour.leave();
  check_reloadable(*running.config, config);
  check_room_for_names(running.names, config);
  State next = make_state(std::move(config), running);
  detour.rejoin(next, now);
  install(std::move(next));
}

void Store::set_boxed(std::span<const table::ListEntry> entries, Instant now) {
  Detour detour{*this};
  State next = detour.leave();
  apply_boxed(entries, next, now);
  detour.rejoin(next, now);
  install(std::move(next));
}

void Store::collect_events(Instant now) {
  const std::lock_guard lock{change_mutex_};
  take_in(enforcer_.take_events(), now);
}

void Store::take_in(const std::vector<engine::Standing>& climbs, Instant now) {
  if (climbs.empty()) return;
  const std::shared_ptr<const State> current = state();
  const bool observed = !current->snapshot.enforce;
  v1::Record record;
  std::vector<Happening> happenings;
  for (const engine::Standing& climb : climbs) {
    v1::Standing message = to_message(climb, current->names);
    happenings.push_back(happening_of(message, observed));
    if (observer_.climb && !observed) observer_.climb(climb);
    if (climb.rung != engine::Rung::blocked || observed) continue;
    *record.mutable_bans()->add_bans() = std::move(message);
    const std::lock_guard lock{read_mutex_};
    bans_.insert_or_assign(climb.prefix(), climb);
  }
  try {
    if (record.has_bans()) write(record, now);
  } catch (const Refusal&) {
    journal_is_behind_ = true;  // The bans hold all the same, and the next compaction stores them.
  }
  for (Happening& happening : happenings) events_.announce(std::move(happening), now);
}

void Store::keep_note(const v1::Record& record) {
  if (!record.has_add()) return;
  const std::lock_guard lock{read_mutex_};
  notes_.insert_or_assign(record.id(), note_of(record));
}

// An empty `failure` is a write that succeeded.
void Store::note_write(const std::string& failure) {
  const std::lock_guard lock{read_mutex_};
  if (!failure.empty()) ++write_failures_;
  if (!failure.empty() && write_failure_.empty()) log_error(failure);
  write_failure_ = failure;
}

std::shared_ptr<const State> Store::state() const {
  const std::lock_guard lock{read_mutex_};
  return state_;
}

Note Store::note(std::uint32_t id) const {
  const std::lock_guard lock{read_mutex_};
  const auto found = notes_.find(id);
  return found == notes_.end() ? Note{} : found->second;
}

std::vector<engine::Standing> Store::bans(Instant now) const {
  const std::lock_guard lock{read_mutex_};
  std::vector<engine::Standing> in_force;
  for (const auto& [prefix, ban] : bans_) {
    if (now < ban.banned_until) in_force.push_back(ban);
  }
  return in_force;
}

bool Store::is_banned(const Prefix& prefix, Instant now) const {
  const std::lock_guard lock{read_mutex_};
  const auto ban = bans_.find(prefix);
  return ban != bans_.end() && now < ban->second.banned_until;
}

std::vector<std::string> Store::warnings() const {
  std::vector<std::string> warnings;
  if (found_damage()) warnings.push_back(journal_->damage());
  if (!unknown_records_.empty()) {
    warnings.push_back(fmt::format("{} holds {} records of a later release, which are kept but not in force",
                                   journal_->path().string(), unknown_records_.size()));
  }
  const std::lock_guard lock{read_mutex_};
  if (!write_failure_.empty()) warnings.push_back("the last write of the state failed: " + write_failure_);
  return warnings;
}

}  // namespace seawall::control
