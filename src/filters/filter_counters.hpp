#pragma once

#include <array>
#include <atomic>

#include "base/prefetch.hpp"
#include "base/stat_counter.hpp"
#include "config/config.hpp"

namespace seawall::filters {

struct FilterTotals {
  std::uint64_t packets = 0;  // Those that matched.
  std::uint64_t bytes = 0;
  std::uint64_t dropped = 0;  // Also those that were only observed.
};

// What the workers count for one filter. It outlasts the sets that the filter is in.
class FilterCounters {
 public:
  // Only that worker may call it.
  void add(unsigned worker, std::uint32_t bytes, bool dropped) {
    Row& row = rows_[worker];
    row.packets.add();
    row.bytes.add(bytes);
    row.dropped.add(dropped ? 1 : 0);
  }

  // Counts a packet against a limit that all workers share. Once that is used up they only read its cache
  // line.
  bool take(const config::Rate& limit, std::uint32_t second) {
    const std::uint64_t fresh = std::uint64_t{limit.window_at(second)} * limit.window_seconds << 32;
    // Relaxed, since the word orders no other memory. A worker whose clock lags counts in the later window.
    std::uint64_t seen = window_.load(std::memory_order_relaxed);
    if (seen < fresh && window_.compare_exchange_strong(seen, fresh + 1, std::memory_order_relaxed))
      return true;
    return static_cast<std::uint32_t>(seen) < limit.count &&
           static_cast<std::uint32_t>(window_.fetch_add(1, std::memory_order_relaxed)) < limit.count;
  }

  FilterTotals totals() const {
    FilterTotals sum;
    for (const Row& row : rows_) {
      sum.packets += row.packets.value();
      sum.bytes += row.bytes.value();
      sum.dropped += row.dropped.value();
    }
    return sum;
  }

 private:
  struct alignas(kCacheLine) Row {
    StatCounter packets;
    StatCounter bytes;
    StatCounter dropped;
  };

  std::array<Row, config::kMaxWorkers> rows_;
  // The window's first second, and below it the packets in that window.
  alignas(kCacheLine) std::atomic<std::uint64_t> window_{0};
};

}  // namespace seawall::filters
