// The records that a compacted journal holds.

#include "api/prefixes.hpp"
#include "state/challenges.hpp"
#include "state/filters.hpp"
#include "state/store.hpp"

namespace seawall::state {
namespace {

constexpr int kBansInRecord = 1000;
// Writing a record makes several copies of it, so a long list goes in pieces.
constexpr std::size_t kPrefixBytesInRecord = 1 << 20;

v1::Record restatement(const Attribution& attribution, v1::Record record = {}) {
  record.set_restated(true);
  record.set_actor(attribution.actor);
  record.set_comment(attribution.comment);
  *record.mutable_time() = api::to_timestamp(attribution.time);
  return record;
}

void write_modes_and_challenges(const State& state, Journal::Draft& draft) {
  for (const auto& [service, choice] : state.modes) {
    v1::Record record = restatement(choice.attribution);
    record.mutable_set_mode()->set_service(service);
    record.mutable_set_mode()->set_mode(std::string{name_of(choice.mode)});
    draft.add(record);
  }
  if (state.pass_keys_made_at)
    draft.add(
        restatement({"seawall", "", *state.pass_keys_made_at}, pass_keys_record(*state.snapshot.pass_keys)));
  for (const auto& [key, challenge] : state.challenges) {
    v1::Record record = restatement(challenge.attribution);
    v1::AddChallenge& add = *record.mutable_add_challenge();
    add.set_path_prefix(challenge.written);
    add.set_service(key.service);
    if (challenge.expires != kNever) *add.mutable_expires() = api::to_timestamp(challenge.expires);
    draft.add(record);
  }
}

// Entries that came from one record stay together, and keep its id.
std::set<std::uint32_t> write_lists(const Store& store, const State& state, Journal::Draft& draft,
                                    Instant now) {
  // The id alone would do, but two records that shared one would turn a block into an allow.
  using Group = std::tuple<std::uint32_t, tables::Listing, ServiceId, Instant>;
  std::set<std::uint32_t> ids;
  const auto write = [&](const Group& group, std::string prefixes) {
    const auto& [id, listing, service, expires] = group;
    ids.insert(id);
    v1::Record record = restatement(store.attribution(id));
    record.set_id(id);
    v1::AddEntries& add = *record.mutable_add();
    add.set_list(listing == tables::Listing::blocked ? v1::LIST_KIND_BLOCK : v1::LIST_KIND_ALLOW);
    add.set_service(state.names.name_of(service));
    add.set_prefixes(std::move(prefixes));
    if (expires != kNever) *add.mutable_expires() = api::to_timestamp(expires);
    draft.add(record);
  };

  std::map<Group, std::string> groups;
  state.snapshot.lists->for_each([&](const tables::ListEntry& entry) {
    if (entry.layer != tables::Layer::admin || entry.expires <= now) return;
    const Group group{entry.source_id, entry.listing, entry.service, entry.expires};
    std::string& prefixes = groups[group];
    if (prefixes.size() >= kPrefixBytesInRecord) write(group, std::exchange(prefixes, {}));
    prefixes += api::pack(std::array{entry.prefix});
  });
  for (auto& [group, prefixes] : groups) write(group, std::move(prefixes));
  return ids;
}

}  // namespace

// Returns the record ids that list entries still refer to.
std::set<std::uint32_t> Store::write_checkpoint(const State& state, const Escalations& bans,
                                                Journal::Draft& draft, Instant now) const {
  write_modes_and_challenges(state, draft);
  for (const StoredFilter* stored : stored_filters(state))
    draft.add(restatement(stored->attribution, filter_record(stored->filter, stored->position)));
  std::set<std::uint32_t> ids = write_lists(*this, state, draft, now);
  v1::Record batch = restatement({});
  for (const engine::EscalationState& ban : bans) {
    *batch.mutable_bans()->add_bans() = to_message(ban, state);
    if (batch.bans().bans_size() < kBansInRecord && &ban != &bans.back()) continue;
    draft.add(batch);
    batch.clear_bans();
  }
  return ids;
}

}  // namespace seawall::state
