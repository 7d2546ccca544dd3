#include "counter_entries.hpp"

#include <span>
#include <utility>

namespace seawall::quota {
namespace {

unsigned shortness_of(Window window) {
  return (window.length().count() < 60 ? 1 : 0) + (window.length().count() < 10 ? 1 : 0);
}

}  // namespace

const History* CounterEntries::find(Digest key) {
  apply_batch();
  return table_.find(key);
}

std::size_t CounterEntries::size() {
  apply_batch();
  return table_.size();
}

inline CounterEntries::Bound& CounterEntries::enqueue(Digest key, Tick now, std::uint32_t delta) {
  if (batched_ == batch_.size()) apply_batch();
  batch_[batched_++] = {key, now, delta};
  latest_ = now;
  table_.prefetch(key);
  Bound& bound = bounds_[table_.group_of(key)];
  bound.count = std::min<std::uint64_t>(bound.count + std::uint64_t{delta}, Bound::kNone);
  return bound;
}

void CounterEntries::add(Digest key, Tick now, std::uint32_t delta) {
  enqueue(key, now, delta);
}

bool CounterEntries::add_and_check(Digest key, Tick now, std::uint32_t delta, Window window, Limit limit) {
  const std::uint64_t too_many =
      (std::uint64_t{limit.per_second()} + 1) * static_cast<std::uint64_t>(window.length().count());
  const Bound bound = enqueue(key, now, delta);
  const bool within = bound.shortness <= shortness_of(window) &&
                      bound.count < std::min<std::uint64_t>(too_many, Bound::kNone);
  return !within && exact_count(key, now, window) >= too_many;
}

std::uint64_t CounterEntries::exact_count(Digest key, Tick now, Window window) {
  const std::uint64_t count = find(key)->count(now, window);
  // Tightening a bound reads the whole group, and is in vain where one of them stays over the limit.
  constexpr std::size_t counts_for_a_tightening = 16;
  if (++exact_counts_ % counts_for_a_tightening == 0) {
    const std::size_t group = table_.group_of(key);
    bounds_[group].count = std::min<std::uint64_t>(table_.highest_count(group, now, window), Bound::kNone);
    bounds_[group].shortness = shortness_of(window);
  }
  return count;
}

void CounterEntries::apply_batch() {
  for (const Increment& increment : std::span{batch_}.first(std::exchange(batched_, 0))) {
    table_.add(increment.key, increment.tick, increment.delta);
    while (bounds_.size() < table_.groups()) split_bounds();
  }
}

void CounterEntries::split_bounds() {
  const auto half = static_cast<std::ptrdiff_t>(bounds_.size());
  bounds_.resize(2 * bounds_.size());
  std::copy_n(bounds_.begin(), half, bounds_.begin() + half);
}

}  // namespace seawall::quota
