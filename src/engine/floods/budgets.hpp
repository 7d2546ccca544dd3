#pragma once

#include <array>
#include <vector>

#include "config/service_map.hpp"
#include "engine/telemetry.hpp"

namespace seawall::engine {

// One worker's part in one budget of one service. The worker counts, and BudgetMonitor sets how far. So a
// packet costs a comparison, and a worker that alone uses up what was left defends at once.
class BudgetCounter {
 public:
  BudgetCounter() { allowed_.set(UINT64_MAX); }

  // For the worker. True if the amount is over the budget, so that the defence applies.
  bool spend(std::uint32_t amount) {
    count_.add(amount);
    return is_over();
  }
  // Whether any more would be over the budget.
  bool is_spent() const { return count() >= allowed_.value(); }

  // For any thread.
  std::uint64_t count() const { return count_.value(); }
  bool is_over() const { return count() > allowed_.value(); }
  bool is_defending() const { return allowed_.value() == 0; }
  // The second in which the defence began, while is_defending().
  std::uint32_t defending_since() const { return static_cast<std::uint32_t>(since_.value()); }

  // For BudgetMonitor.
  void allow_up_to(std::uint64_t count, Instant now) {
    if (count == 0 && !is_defending()) since_.set(second_of(now));
    if (count != allowed_.value()) allowed_.set(count);
  }

 private:
  StatCounter count_;
  StatCounter allowed_;
  StatCounter since_;
};

template <typename T>
using PerResetCause = EnumArray<ResetCause, T, kResetCauseNames.size()>;

// One worker's connections to one service. The worker counts, and BudgetMonitor sets `piled_up`.
struct ConnectionLoad {
  StatCounter unfinished;
  StatCounter open;  // `open`, `silent` and `overdue` are as of the latest sweep.
  StatCounter silent;
  PerResetCause<StatCounter> overdue;
  PerResetCause<StatCounter> piled_up;  // 1 while overdue connections are reset.
};

// What the learning has set for one budget. It is the same in every worker.
struct LearntBudget {
  StatCounter alarm;       // An Alarm.
  StatCounter has_risen;   // 1 while the rate is well above the baseline.
  StatCounter per_second;  // It takes the place of the configured rate, unless it is 0.
};

// One worker's counters for one service.
struct alignas(kCacheLine) ServiceLoad : PerFlood<BudgetCounter> {
  ConnectionLoad connections;
  PerFlood<LearntBudget> learnt;

  // What may pass, before a defence and during it.
  config::Rate ceiling(const config::Service& service, Flood flood) const {
    const auto lowered = static_cast<std::uint32_t>(learnt[flood].per_second.value());
    return lowered != 0 ? config::Rate{lowered, 1} : service.budgets.against(flood);
  }
  // Whether the traffic may have a flood in it.
  bool is_disturbed(Flood flood) const {
    return (*this)[flood].is_defending() || learnt[flood].has_risen.value() != 0;
  }
  bool is_piled_up(ResetCause cut) const { return connections.piled_up[cut].value() != 0; }
};

using BudgetCounters = std::array<ServiceLoad, kMaxServices>;

// Compares the sum of the workers' counts with the budgets, and switches defences on and off. A budget is
// exceeded when any stretch of its window's length holds more than its count, or while the learning
// raises an alarm for it. One thread calls it.
class BudgetMonitor {
 public:
  explicit BudgetMonitor(std::vector<BudgetCounters*> workers);

  // Call it often: it acts every 10 ms. The events are valid until the next call.
  std::span<const DefenceEvent> review(const config::ServiceMap& services, Instant now);

 private:
  static constexpr std::size_t kSlots = 10;

  // One budget's sliding window, and its defence.
  struct BudgetState {
    std::array<std::uint64_t, kSlots> totals{};  // When each of the latest slots began.
    std::int64_t slot = 0;
    std::uint64_t last_total = 0;
    Instant last_review;
    DefenceEvent defence;
    Instant last_flood;
    unsigned relapses = 0;

    // Returns the count in the window that ends now.
    std::uint64_t slide(std::uint64_t total, const config::Rate& budget, Instant now);
  };

  void review(const config::Service& service, Flood flood, Instant now);
  void review_connections(const config::Service& service, Instant now);
  void start_defence(BudgetState& state, DefenceEvent defence);

  std::vector<BudgetCounters*> workers_;
  std::vector<PerFlood<BudgetState>> states_;
  std::vector<PerResetCause<Instant>> piled_up_until_{kMaxServices};
  std::vector<DefenceEvent> events_;
  Instant next_review_;
};

}  // namespace seawall::engine
