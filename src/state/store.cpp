#include "state/store.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include "api/prefixes.hpp"
#include "api/request_error.hpp"
#include "config/peers_config.hpp"

namespace seawall::state {
namespace {

using engine::EscalationLevel;
using engine::EscalationState;

// Each prefix may cost the copy of a shard, so more than about 50 are applied in the background.
constexpr std::size_t kMostForegroundPrefixBytes = 256;
constexpr Duration kBetweenExpirySweeps = std::chrono::seconds{2};
constexpr std::size_t kListBytesWorthReleasing = 1 << 20;

bool is_unblock(const v1::Record& record) {
  return record.remove().list() == v1::LIST_KIND_BLOCK;
}

void check_reloadable(const config::Config& running, const config::Config& next) {
  const auto require = [](bool same, std::string_view part) {
    if (!same) throw Error(fmt::format("{} has changed, and only a restart applies that", part));
  };
  const auto same = [](const auto& one, const auto& other) {
    return one && other ? *one == *other : one == other;
  };
  require(!running.ports || !next.ports || running.ports->routing == next.ports->routing, "[routing]");
  require(running.ports == next.ports, "[ports]");
  require(running.tables == next.tables, "[tables]");
  require(running.inspector_threads == next.inspector_threads, "[inspector]");
  require(running.admin == next.admin, "[admin]");
  require(running.quota.setup == next.quota.setup, "[quota], other than `wire`,");
  require(same(running.bgp, next.bgp), "[bgp]");
  require(same(running.fleet, next.fleet), "[fleet]");
  require(running.state_dir == next.state_dir, "state_dir");
}

}  // namespace

// Holds the locks for one piece of slow work. Other changes wait, except while that work runs.
class Store::BackgroundChange {
 public:
  explicit BackgroundChange(Store& store) : store_(store) {}

  // Returns the records that other threads wrote during the work.
  std::vector<v1::Record> run_unlocked(const std::function<void()>& work) {
    std::exception_ptr failure;
    store_.concurrent_records_.emplace();
    changes_.unlock();
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    changes_.lock();
    std::vector<v1::Record> concurrent = *std::exchange(store_.concurrent_records_, std::nullopt);
    if (failure) std::rethrow_exception(failure);
    return concurrent;
  }

  // Returns a copy of the state with `change` made, and then the changes that came meanwhile.
  State changed_state(Instant now, const std::function<void(State&)>& change) {
    State next = *store_.state();
    for (const v1::Record& record : run_unlocked([&] { change(next); })) apply(record, next, now);
    return next;
  }

 private:
  Store& store_;
  std::lock_guard<std::mutex> one_at_a_time_{store_.background_mutex_};
  std::shared_ptr<const State> old_state_ = store_.state();  // Frees a large table only after unlocking.
  std::unique_lock<std::mutex> changes_{store_.change_mutex_};
};

std::string not_stored_warning(std::string_view cause) {
  return fmt::format(
      "this is in force, but could not be stored: {}. It will be stored as soon as that is possible, and a "
      "restart before then undoes it",
      cause);
}

Store::Store(config::Config config, EventLog& events, Instant now) : events_(events) {
  State state;
  for (config::Service& service : config.services) service.id = state.names.add(service.name);
  state = make_state(compile_config(std::move(config)), state);
  const auto replay = [&](const v1::Record& as_written, const v1::Record& record) {
    last_id_ = std::max(last_id_, record.id());
    apply(record, state, now);
    keep_attribution(record);
    if (const auto service = state.names.find(unbanned_by(record.remove())); service && is_unblock(record))
      forget_bans({api::unpack(record.remove().prefixes()), *service});
    adopt_bans(record, state, now);
    for (EventRecord& entry : events_of(as_written)) events_.remember(std::move(entry));
  };
  journal_.emplace(state.config->state_dir / "journal", now, replay);
  state_ = std::make_shared<const State>(std::move(state));
  if (found_damage()) compact(now);
}

Committed Store::commit(v1::Record record, Instant now) {
  return replicator_ ? replicator_(record, now) : commit_locally(std::move(record), now);
}

Committed Store::commit_locally(v1::Record record, Instant now) {
  Committed committed;
  if (record.add().prefixes().size() + record.remove().prefixes().size() <= kMostForegroundPrefixBytes) {
    const std::lock_guard lock{change_mutex_};
    stamp(record, now);
    State next = *state();
    Applied applied = apply(record, next, now);
    // A record that changes nothing here is written too, since it may change a background change's result.
    record.set_restated(applied.changed == 0 && !record.has_bans());
    write(record);
    committed = enforce(record, std::move(next), std::move(applied), now);
  } else {
    BackgroundChange change{*this};
    stamp(record, now);
    // It must precede the concurrent changes in the journal, so it is written before its effect is known.
    record.set_restated(true);
    write(record);
    Applied applied;
    State next = change.changed_state(now, [&](State& state) { applied = apply(record, state, now); });
    committed = enforce(record, std::move(next), std::move(applied), now);
  }
  if (has_unstored() && !flush(now)) {
    const std::string failure = journal_->write_failure();
    if (!failure.empty()) committed.warnings.assign({not_stored_warning(failure)});
  }
  return committed;
}

void Store::stamp(v1::Record& record, Instant now) {
  // A ban that the workers reported before an unblock must precede it in the journal.
  if (is_unblock(record)) record_escalations(enforcer_.take_events(), now);
  record.set_id(++last_id_);
  *record.mutable_time() = api::to_timestamp(now);
}

void Store::queue(const v1::Record& record) {
  journal_->add(record);
  keep_attribution(record);
  if (concurrent_records_) concurrent_records_->push_back(record);
}

void Store::write(const v1::Record& record) {
  queue(record);
  journal_->flush();
}

// Puts a record that has been written and applied in force, and logs it if it had any effect.
Committed Store::enforce(v1::Record& record, State next, Applied applied, Instant now) {
  install(std::move(next));
  const Escalations bans = adopt_bans(record, *state(), now);
  bool had_effect = applied.changed > 0 || record.has_bans();
  Committed committed{std::move(applied)};
  Escalations later;
  if (is_unblock(record)) had_effect |= unban(record.remove(), committed, later);

  const bool was_written_as_event = !record.restated();
  record.set_restated(!had_effect);
  for (EventRecord& entry : events_of(record)) {
    if (!was_written_as_event) write(history_record(entry));
    events_.announce(std::move(entry), now);
  }
  if (!bans.empty()) enforcer_.restore(bans);
  record_escalations(later, now);
  return committed;
}

// Returns whether anything ended. `later` gets the workers' events that are to follow the unblock.
bool Store::unban(const v1::RemoveEntries& unblock, Committed& committed, Escalations& later) {
  const std::optional<ServiceId> service = state()->names.find(unbanned_by(unblock));
  if (!service) return false;
  const std::vector<Prefix> prefixes = api::unpack(unblock.prefixes());
  const engine::Unban whom{prefixes, *service};
  bool had_effect = forget_bans(whom);
  std::set<BanKey> lifted;
  for (const EscalationState& cleared : enforcer_.unban(whom)) {
    had_effect = true;
    if (cleared.level == EscalationLevel::blocked && lifted.insert(key_of(cleared)).second)
      committed.lifted.push_back(cleared);
  }
  // A ban made just before the unblock is lifted already, and must not be stored after it.
  later = enforcer_.take_events();
  std::erase_if(later, [&](const EscalationState& one) { return lifted.contains(key_of(one)); });
  return (observer_.on_unblock && observer_.on_unblock(whom, committed.warnings)) || had_effect;
}

void Store::install(State next) {
  const auto installed = std::make_shared<const State>(std::move(next));
  std::unique_lock lock{read_mutex_};
  const std::shared_ptr<const State> previous = std::exchange(state_, installed);
  lock.unlock();
  const std::size_t before = previous->snapshot.lists->bytes();
  if (const std::size_t after = installed->snapshot.lists->bytes(); after < before) {
    freed_list_bytes_ += before - after;
    last_larger_lists_ = previous->snapshot.lists;
  }
  enforcer_.publish({installed, &installed->snapshot});
}

void Store::announce(EventRecord entry, Instant now) {
  std::unique_lock lock{change_mutex_};
  write(history_record(entry));
  events_.announce(std::move(entry), now);
  lock.unlock();
  if (has_unstored()) flush(now);
}

void Store::prepare_reload(config::Config& config) {
  const BackgroundChange change{*this};
  State next = *state();
  try {
    check_reloadable(*next.config, config);
    for (config::Service& service : config.services) service.id = next.names.add(service.name);
  } catch (const Error& error) {
    throw api::conflict(error.what());
  }
  if (next.names.size() > state()->names.size()) install(std::move(next));
}

void Store::reload(CompiledConfig compiled, Instant now) {
  BackgroundChange change{*this};
  install(change.changed_state(now, [&](State& state) { state = make_state(std::move(compiled), state); }));
}

void Store::set_penalty_box_entries(std::span<const tables::ListEntry> entries, Instant now) {
  BackgroundChange change{*this};
  install(change.changed_state(now, [&](State& state) { apply_penalty_boxes(entries, state, now); }));
}

void Store::collect_events(Instant now) {
  const std::lock_guard lock{change_mutex_};
  record_escalations(enforcer_.take_events(), now);
}

void Store::recover_bans(Escalations bans, Instant now) {
  if (bans.empty()) return;
  const std::shared_ptr<const State> current = state();
  std::set<std::tuple<Prefix, std::string, Instant>> stored;
  for (const auto& event : events_.latest(SIZE_MAX, [](const auto& one) { return one.kind() == "ban"; })) {
    const v1::Standing& ban = event->standing();
    if (const auto prefix = Prefix::try_parse(ban.prefix()))
      stored.emplace(*prefix, covered_by(ban), api::to_instant(ban.since()));
  }
  std::erase_if(bans, [&](const EscalationState& ban) {
    return stored.contains({ban.prefix(), current->names.name_of(ban.covered()), ban.since});
  });
  const std::lock_guard lock{change_mutex_};
  record_escalations(bans, now);
}

// A ban of observe mode is stored only as history, so nothing can restore, share or null-route it.
void Store::record_escalations(const Escalations& escalations, Instant now) {
  if (escalations.empty()) return;
  const std::shared_ptr<const State> current = state();
  v1::Record batch;
  const auto queue_batch = [&] {
    if (!batch.has_bans()) return;
    stamp(batch, now);
    queue(std::exchange(batch, {}));
  };
  std::vector<EventRecord> entries;
  for (const EscalationState& escalation : escalations) {
    v1::Standing message = to_message(escalation, *current);
    entries.push_back(make_event(message));
    if (observer_.on_escalation && !escalation.observed) observer_.on_escalation(escalation);
    if (escalation.level == EscalationLevel::blocked && !escalation.observed) {
      *batch.mutable_bans()->add_bans() = std::move(message);
      const std::lock_guard lock{read_mutex_};
      bans_.insert_or_assign(key_of(escalation), escalation);
    } else if (escalation.level >= EscalationLevel::blocked) {
      queue_batch();  // So that the history keeps its order.
      queue(history_record(entries.back()));
    }
  }
  queue_batch();
  if (journal_->has_queued()) journal_->flush();
  for (EventRecord& entry : entries) events_.announce(std::move(entry), now);
}

// Keeps the bans of a record from the journal or another node, unless longer ones are held. Returns all
// that cover anything here.
Escalations Store::adopt_bans(const v1::Record& record, const State& state, Instant now) {
  Escalations bans;
  for (const v1::Standing& message : record.bans().bans()) {
    const std::optional<EscalationState> known = from_message(message, state.names);
    if (!known) continue;
    const EscalationState& ban = bans.emplace_back(*known);
    if (message.observed() || ban.banned_until <= now) continue;
    const std::lock_guard lock{read_mutex_};
    EscalationState& held = bans_[key_of(ban)];
    if (held.banned_until < ban.banned_until) held = ban;
  }
  return bans;
}

// Returns whether any ban overlapped the prefixes.
bool Store::forget_bans(const engine::Unban& whom) {
  const std::lock_guard lock{read_mutex_};
  const std::size_t before = bans_.size();
  const auto forget = [&](const Prefix& first, const BanKey& last, const Prefix& within) {
    for (auto ban = bans_.lower_bound({first, 0}); ban != bans_.end() && ban->first <= last;) {
      const auto& [prefix, covered] = ban->first;
      ban = within.contains(prefix) && whom.is_for(covered) ? bans_.erase(ban) : std::next(ban);
    }
  };
  for (const Prefix& prefix : whom.prefixes) {
    if (bans_.empty()) break;
    for (const Scope scope : {Scope::client, Scope::subnet}) {
      const Prefix around = ClientId{prefix.first()}.prefix(scope);
      forget(around, {around, kNoService}, around);
    }
    forget(prefix, {Prefix{prefix.last()}, kNoService}, prefix);
  }
  return bans_.size() < before;
}

bool Store::flush(Instant now) {
  std::unique_lock lock{change_mutex_};
  journal_->flush();
  const bool needs_rewrite = journal_->needs_rewrite();
  lock.unlock();
  if (needs_rewrite) compact(now);
  return !has_unstored();
}

void Store::run_maintenance(Instant now) {
  if (now >= state()->next_expiry) {
    BackgroundChange change{*this};
    if (is_due(next_expiry_sweep_, kBetweenExpirySweeps, now))
      install(change.changed_state(now, [&](State& state) { erase_expired(state, now); }));
  }
  std::unique_lock lock{change_mutex_};
  const bool compacts = journal_->is_compaction_due(now);
  const bool lists_shrank = freed_list_bytes_ >= kListBytesWorthReleasing && last_larger_lists_.expired();
  if (lists_shrank) freed_list_bytes_ = 0;
  lock.unlock();
  if (compacts) compact(now);
  if (compacts || lists_shrank) malloc_trim(0);  // The allocator would keep the many small blocks.
}

void Store::compact(Instant now) {
  BackgroundChange change{*this};
  const std::shared_ptr<const State> current = state();
  const Escalations in_force = bans(now);
  const std::vector<EventRecord> history = events_.persistent();
  const std::uint32_t last_id = last_id_;
  journal_->rewrite(now, [&](Journal::Draft& draft) {
    const auto write_all = [&] {
      draft.sync();  // On a full disk this fails before the long work.
      const std::set<std::uint32_t> ids_in_use = write_checkpoint(*current, in_force, draft, now);
      for (const EventRecord& entry : history) draft.add(history_record(entry));
      for (const std::string& record : journal_->unknown_records()) draft.add(record);
      draft.sync();
      const std::lock_guard lock{read_mutex_};
      std::erase_if(bans_, [&](const auto& ban) { return ban.second.banned_until <= now; });
      std::erase_if(attributions_, [&](const auto& entry) {
        return entry.first <= last_id && !ids_in_use.contains(entry.first);
      });
    };
    for (const v1::Record& record : change.run_unlocked(write_all)) draft.add(record);
  });
}

void Store::keep_attribution(const v1::Record& record) {
  if (!record.has_add()) return;
  const std::lock_guard lock{read_mutex_};
  attributions_.insert_or_assign(record.id(), attribution_of(record));
}

std::shared_ptr<const State> Store::state() const {
  const std::lock_guard lock{read_mutex_};
  return state_;
}

Attribution Store::attribution(std::uint32_t id) const {
  const std::lock_guard lock{read_mutex_};
  const auto found = attributions_.find(id);
  return found == attributions_.end() ? Attribution{} : found->second;
}

Escalations Store::bans(Instant now) const {
  const std::lock_guard lock{read_mutex_};
  Escalations in_force;
  for (const auto& [key, ban] : bans_) {
    if (now < ban.banned_until) in_force.push_back(ban);
  }
  return in_force;
}

Escalations Store::bans_of(const Prefix& prefix, Instant now) const {
  const std::lock_guard lock{read_mutex_};
  Escalations in_force;
  for (auto ban = bans_.lower_bound({prefix, 0}); ban != bans_.end() && ban->first.first == prefix; ++ban) {
    if (now < ban->second.banned_until) in_force.push_back(ban->second);
  }
  return in_force;
}

}  // namespace seawall::state
