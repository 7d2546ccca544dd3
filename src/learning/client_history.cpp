#include "learning/client_history.hpp"

#include <algorithm>
#include <utility>

namespace seawall::learning {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t kSecondsRemembered = 7 * 86'400;

std::uint32_t allowance_of(const ClientHistory::Record& record) {
  return static_cast<std::uint32_t>(std::clamp<std::uint64_t>(4ULL * record.in_busiest_minute, 30, 1U << 30));
}

}  // namespace

void ClientHistory::add(Key key, std::uint32_t requests, Instant now) {
  if (records_.size() >= kMostClients) make_room();
  const std::uint32_t second = second_of(now);
  Record& record = records_.try_emplace(key, Record{second, second}).first->second;
  const Record before = record;
  record.in_last_minute = requests + (record.last_seen / 60 == second / 60 ? record.in_last_minute : 0);
  record.in_busiest_minute = std::max(record.in_busiest_minute, record.in_last_minute);
  record.last_seen = second;
  if (record.is_regular() && (!before.is_regular() || allowance_of(record) != allowance_of(before)))
    has_changed_ = true;
}

void ClientHistory::restore(Key key, const Record& record) {
  if (records_.size() < kMostClients) records_[key] = record;
  has_changed_ = true;
}

// Forgets a quarter: those that never came back, and then those that were seen longest ago.
void ClientHistory::make_room() {
  const auto rank_of = [](const Record& record) { return std::pair{record.is_regular(), record.last_seen}; };
  std::vector<std::pair<bool, std::uint32_t>> ranks;
  ranks.reserve(records_.size());
  for (const auto& [key, record] : records_) ranks.push_back(rank_of(record));
  const auto last_to_go = ranks.begin() + std::ssize(ranks) / 4;
  std::ranges::nth_element(ranks, last_to_go);
  std::erase_if(records_, [&](const auto& entry) { return rank_of(entry.second) <= *last_to_go; });
  has_changed_ = has_changed_ || last_to_go->first;
}

bool ClientHistory::renew_if_due(Instant now) {
  if (is_due(next_expiry_, 1h, now)) {
    const auto has_lapsed = [&](const auto& entry) {
      return entry.second.last_seen + kSecondsRemembered < second_of(now);
    };
    has_changed_ = std::erase_if(records_, has_lapsed) > 0 || has_changed_;
  }
  if (!has_changed_ || !is_due(next_renewal_, 1s + std::ssize(records_) * 100us, now)) return false;
  has_changed_ = false;

  std::vector<rules::Regulars::Entry> entries;
  counts_.assign(kMaxServices, 0);
  for (const auto& [key, record] : records_) {
    if (!record.is_regular()) continue;
    entries.push_back({key.client, key.service, allowance_of(record)});
    ++counts_[key.service];
  }
  regulars_ = entries.empty() ? nullptr : std::make_shared<const rules::Regulars>(entries);
  return true;
}

}  // namespace seawall::learning
