#include "fleet/change_log.hpp"

#include <fmt/core.h>

#include <charconv>

#include "api/prefixes.hpp"
#include "http/path.hpp"
#include "state/challenges.hpp"
#include "state/filters.hpp"

namespace seawall::fleet {
namespace {

constexpr std::size_t kStampDigits = 16;
constexpr std::uint64_t kLatestStampTime = 0x7000'0000'0000'0000;  // In the year 2225.
constexpr std::size_t kPrefixesInChange = 25'000;
constexpr const char* kPassKeysSubject = "keys";

std::uint64_t unix_nanoseconds(Instant instant) {
  return static_cast<std::uint64_t>(Duration{Clock::to_wall(instant).time_since_epoch()}.count());
}

std::uint64_t time_in(const Stamp& stamp) {
  std::uint64_t time = 0;
  const char* end = stamp.data() + std::min(stamp.size(), kStampDigits);
  std::from_chars(stamp.data(), end, time, 16);
  if (time > kLatestStampTime || !stamp.starts_with(fmt::format("{:016x}-", time)))
    throw Error("its key is no stamp");
  return time;
}

std::string unchallenge_subject(const std::string& path, const std::string& service) {
  return fmt::format("unchallenge {:?} {}", service, http::read_path_prefix(path));
}

// Names what a record sets, for the kinds of record of which only the latest counts.
std::optional<std::string> subject_of(const v1::Record& record) {
  if (record.has_set_mode()) return "mode/" + record.set_mode().service();
  if (record.has_pass_keys()) return kPassKeysSubject;
  // One that has expired stays too, since it still overrules the filter that it replaced.
  if (record.has_add_filter()) return "filter/" + record.add_filter().filter().name();
  if (record.has_remove_filter()) return "filter/" + record.remove_filter().name();
  if (record.has_remove_challenge()) {
    return unchallenge_subject(record.remove_challenge().path_prefix(), record.remove_challenge().service());
  }
  return std::nullopt;
}

std::size_t hash_of_addition(const v1::AddEntries& add) {
  return std::hash<std::string>{}(add.prefixes()) ^
         std::hash<std::string>{}(fmt::format("{} {}", static_cast<int>(add.list()), add.service()));
}

}  // namespace

bool ChangeLog::is_shared(const v1::Record& record) {
  return record.has_add() || record.has_remove() || record.has_bans() || record.has_add_challenge() ||
         subject_of(record);
}

v1::Record ChangeLog::read(const Stamp& stamp, const std::string& bytes, const state::State& state) {
  // The readers below are called for the errors that they throw.
  time_in(stamp);
  v1::Record record;
  if (!record.ParseFromString(bytes)) throw Error("it is no record");
  if (!is_shared(record)) throw Error("it is of a kind that this release does not know");
  state::check_times(record, 0, kLatestStampTime / 1'000'000'000);
  if (record.has_add()) state::listing_of(record.add().list());
  if (record.has_remove()) state::listing_of(record.remove().list());
  api::unpack(record.has_add() ? record.add().prefixes() : record.remove().prefixes());
  for (const v1::Standing& ban : record.bans().bans()) {
    state::from_message(ban, state.names);
    if (ban.rung() != name_of(engine::EscalationLevel::blocked) || ban.observed())
      throw Error("it holds a ban that is none");
  }
  if (record.has_add_filter()) state::from_message(record.add_filter().filter());
  if (record.has_pass_keys()) state::read_pass_keys(record.pass_keys());
  if (record.has_add_challenge()) http::read_path_prefix(record.add_challenge().path_prefix());
  state::ServiceNames{state.names}.add(record.has_add() ? record.add().service()
                                                        : record.add_challenge().service());
  const std::string& mode = record.set_mode().mode();
  if (!mode.empty() && !config::mode_named(mode))
    throw Error(fmt::format("it names the unknown mode {:?}", mode));
  return record;
}

std::vector<v1::Record> ChangeLog::split(const v1::Record& record) {
  if (!record.has_add() && !record.has_remove()) return {record};
  v1::Record part = record;
  std::string* packed =
      part.has_add() ? part.mutable_add()->mutable_prefixes() : part.mutable_remove()->mutable_prefixes();
  const std::vector<Prefix> prefixes = api::unpack(std::exchange(*packed, ""));
  std::vector<v1::Record> parts;
  for (std::size_t first = 0; first < prefixes.size(); first += kPrefixesInChange) {
    *packed =
        api::pack(std::span{prefixes}.subspan(first, std::min(kPrefixesInChange, prefixes.size() - first)));
    parts.push_back(part);
  }
  return parts;
}

Stamp ChangeLog::next_stamp(const std::string& node, Instant now) {
  latest_time_ = std::max(latest_time_ + 1, unix_nanoseconds(now));
  return fmt::format("{:016x}-{}", latest_time_, node);
}

void ChangeLog::add(const Stamp& stamp, v1::Record record) {
  const auto raise = [&](Stamp& latest) { latest = std::max(latest, stamp); };
  latest_time_ = std::max(latest_time_, time_in(stamp));
  if (const std::optional<std::string> subject = subject_of(record)) raise(latest_by_subject_[*subject]);
  if (record.has_add()) raise(latest_additions_[hash_of_addition(record.add())]);
  for (const Prefix& prefix : api::unpack(record.remove().prefixes())) {
    raise(latest_removals_[prefix][{record.remove().list(), record.remove().service()}]);
    if (record.remove().list() == v1::LIST_KIND_BLOCK)
      raise(latest_unbans_[prefix][state::unbanned_by(record.remove())]);
  }
  for (const v1::Standing& ban : record.bans().bans()) {
    BanPeriod& known = bans_[{Prefix::parse(ban.prefix()), state::covered_by(ban)}];
    known = {std::max(known.since, api::to_instant(ban.since())),
             std::max(known.until, api::to_instant(ban.until()))};
  }
  changes_.emplace(stamp, std::move(record));
}

void ChangeLog::forget(const Stamp& stamp) {
  const auto latest = latest_additions_.find(hash_of_addition(changes_.at(stamp).add()));
  if (latest != latest_additions_.end() && latest->second == stamp) latest_additions_.erase(latest);
  changes_.erase(stamp);
}

void ChangeLog::forget_ended_bans(Instant now) {
  std::erase_if(bans_, [&](const auto& ban) { return ban.second.until <= now; });
}

// An earlier release's unblock for one service ended every ban, which a later one for that service does not.
template <typename Entries>
bool ChangeLog::is_latest_unban(const Entries& entries, const Prefix& prefix, const Stamp& stamp) const {
  if constexpr (std::is_same_v<Entries, v1::RemoveEntries>) {
    return entries.list() == v1::LIST_KIND_BLOCK &&
           latest_unbans_.at(prefix).at(state::unbanned_by(entries)) == stamp && !entries.service_only();
  }
  return false;
}

// Only a later removal overrules a removal, so an unblock stays on record for a node that was away, however
// many blocks follow it. Returns whether any prefix is left.
template <typename Entries>
bool ChangeLog::drop_removed(Entries& entries, const Stamp& stamp) const {
  std::vector<Prefix> prefixes = api::unpack(entries.prefixes());
  std::erase_if(prefixes, [&](const Prefix& prefix) {
    if (is_latest_unban(entries, prefix, stamp)) return false;
    const auto removals = latest_removals_.find(prefix);
    return removals != latest_removals_.end() &&
           std::ranges::any_of(removals->second, [&](const auto& removal) {
             const auto& [list, service] = removal.first;
             return removal.second > stamp && list == entries.list() &&
                    (service.empty() || service == entries.service());
           });
  });
  entries.set_prefixes(api::pack(prefixes));
  return !prefixes.empty();
}

// A feed sends the same entries again and again. The latest addition replaces those that expire no later.
bool ChangeLog::is_repeated(const v1::Record& record, const Stamp& stamp) const {
  const v1::AddEntries& add = record.add();
  const auto latest = latest_additions_.find(hash_of_addition(add));
  if (latest == latest_additions_.end() || latest->second <= stamp) return false;
  const v1::AddEntries& later = changes_.at(latest->second).add();
  return state::expiry_of(add) <= state::expiry_of(later) && later.list() == add.list() &&
         later.service() == add.service() && later.prefixes() == add.prefixes();
}

bool ChangeLog::is_unchallenged(const v1::Record& record, const Stamp& stamp) const {
  const v1::AddChallenge& add = record.add_challenge();
  return std::ranges::any_of(std::array{add.service(), std::string{}}, [&](const std::string& service) {
    const auto removal = latest_by_subject_.find(unchallenge_subject(add.path_prefix(), service));
    return removal != latest_by_subject_.end() && removal->second > stamp;
  });
}

// A ban counts from when it was made, not from when its batch was sent.
bool ChangeLog::is_unbanned(const v1::Standing& ban) const {
  const Prefix prefix = Prefix::parse(ban.prefix());
  const Stamp made = fmt::format("{:016x}", unix_nanoseconds(api::to_instant(ban.since())));
  const auto unblocks = [&](const auto& unbans) {
    return unbans.first.overlaps(prefix) && std::ranges::any_of(unbans.second, [&](const auto& unban) {
             const auto& [service, stamp] = unban;
             return stamp > made && (service.empty() || service == state::covered_by(ban));
           });
  };
  for (unsigned length = 0; length < prefix.length(); ++length) {
    const auto wider = latest_unbans_.find({prefix.first(), length});
    if (wider != latest_unbans_.end() && unblocks(*wider)) return true;
  }
  return std::any_of(latest_unbans_.lower_bound(prefix), latest_unbans_.upper_bound(Prefix{prefix.last()}),
                     unblocks);
}

std::optional<v1::Record> ChangeLog::in_force(const Stamp& stamp, Instant now) const {
  v1::Record record = changes_.at(stamp);
  bool left = false;
  if (const std::optional<std::string> subject = subject_of(record)) {
    left = latest_by_subject_.at(*subject) == stamp;
  } else if (record.has_add_challenge()) {
    left = now < state::expiry_of(record.add_challenge()) && !is_unchallenged(record, stamp);
  } else if (record.has_add()) {
    left = now < state::expiry_of(record.add()) && !is_repeated(record, stamp) &&
           drop_removed(*record.mutable_add(), stamp);
  } else if (record.has_remove()) {
    left = drop_removed(*record.mutable_remove(), stamp);
  } else {
    auto& bans = *record.mutable_bans()->mutable_bans();
    const auto is_over = [&](const v1::Standing& ban) {
      return api::to_instant(ban.until()) <= now || is_unbanned(ban);
    };
    bans.erase(std::remove_if(bans.begin(), bans.end(), is_over), bans.end());
    left = !bans.empty();
  }
  return left ? std::optional{std::move(record)} : std::nullopt;
}

std::vector<Stamp> ChangeLog::undone_by(const Stamp& stamp) const {
  const v1::Record& change = changes_.at(stamp);
  if (!change.has_remove() && !change.has_remove_challenge()) return {};
  const PrefixSet removed{api::unpack(change.remove().prefixes())};
  const auto is_removed = [&](const Prefix& prefix) { return removed.overlapping(prefix) != nullptr; };
  std::vector<Stamp> undone;
  for (auto later = changes_.upper_bound(stamp); later != changes_.end(); ++later) {
    std::vector<Prefix> added = api::unpack(later->second.add().prefixes());
    for (const v1::Standing& ban : later->second.bans().bans()) added.push_back(Prefix::parse(ban.prefix()));
    const bool challenges_again = change.has_remove_challenge() && later->second.has_add_challenge();
    if (challenges_again || std::ranges::any_of(added, is_removed)) undone.push_back(later->first);
  }
  return undone;
}

std::optional<Stamp> ChangeLog::latest_pass_keys() const {
  const auto latest = latest_by_subject_.find(kPassKeysSubject);
  return latest == latest_by_subject_.end() ? std::nullopt : std::optional{latest->second};
}

bool ChangeLog::has_ban(const engine::EscalationState& ban, const state::ServiceNames& names) const {
  // A time that has been through a message may be off by a little.
  constexpr Duration rounding = std::chrono::milliseconds{100};
  const auto known = bans_.find({ban.prefix(), names.name_of(ban.covered())});
  return known != bans_.end() && ban.since <= known->second.since + rounding;
}

}  // namespace seawall::fleet
