#include "engine/floods/budgets.hpp"

#include <algorithm>

namespace seawall::engine {
namespace {

constexpr Duration kBetweenReviews = std::chrono::milliseconds{10};
// A flood that is back this soon was only held down by the defence, which then stays on twice as long.
constexpr Duration kRelapseWithin = std::chrono::minutes{1};
constexpr unsigned kMostRelapses = 5;

std::uint64_t per_second(std::uint64_t count, Duration span) {
  return static_cast<std::uint64_t>(static_cast<double>(count) / std::chrono::duration<double>{span}.count());
}

}  // namespace

BudgetMonitor::BudgetMonitor(std::vector<BudgetCounters*> workers)
    : workers_(std::move(workers)), states_(kMaxServices) {
  events_.reserve(kMaxServices * kFloods.size());
}

std::span<const DefenceEvent> BudgetMonitor::review(const config::ServiceMap& services, Instant now) {
  if (!is_due(next_review_, kBetweenReviews, now)) return {};
  events_.clear();
  for (const config::Service& service : services.all()) {
    for (const Flood flood : kFloods) review(service, flood, now);
    review_connections(service, now);
  }
  return events_;
}

std::uint64_t BudgetMonitor::BudgetState::slide(std::uint64_t total, const config::Rate& budget,
                                                Instant now) {
  const Duration slot_length = Duration{std::chrono::seconds{budget.window_seconds}} / kSlots;
  const std::int64_t current = now.time_since_epoch() / slot_length;
  const auto total_at = [&](std::int64_t number) -> std::uint64_t& {
    return totals[static_cast<std::uint64_t>(number) % kSlots];
  };
  if (current != slot) {
    if (current == slot + 1)
      defence.peak = std::max(defence.peak, per_second(total - total_at(slot), slot_length));
    // A reload can change the window, and with it the numbering.
    const std::uint64_t fresh = std::min<std::uint64_t>(static_cast<std::uint64_t>(current - slot), kSlots);
    for (std::uint64_t back = 0; back < fresh; ++back)
      total_at(current - static_cast<std::int64_t>(back)) = total;
    slot = current;
  }
  return total - total_at(current + 1);
}

void BudgetMonitor::review(const config::Service& service, Flood flood, Instant now) {
  BudgetState& state = states_[service.id][flood];
  const ServiceLoad& load = (*workers_[0])[service.id];
  // Whether a flood below the configured rate goes on is for the learning to say.
  const config::Rate budget =
      state.defence.on ? service.budgets.against(flood) : load.ceiling(service, flood);
  std::uint64_t total = 0;
  bool tripped = false;
  for (const BudgetCounters* budget_counters : workers_) {
    total += (*budget_counters)[service.id][flood].count();
    tripped = tripped || (*budget_counters)[service.id][flood].is_over();
  }

  const std::uint64_t recent = budget.is_on() ? state.slide(total, budget, now) : 0;
  const auto alarm = static_cast<Alarm>(load.learnt[flood].alarm.value());
  if (!state.defence.on && budget.is_on() && (tripped || recent > budget.count || alarm != Alarm::none)) {
    const std::uint64_t peak = std::max(per_second(total - state.last_total, now - state.last_review),
                                        recent / budget.window_seconds);
    start_defence(state, {service.id, flood, true, alarm, budget, peak, now, now});
  }
  state.last_total = total;
  state.last_review = now;

  // The gap below the budget keeps a load that hovers there from switching the defence back and forth.
  if (recent * 5 > std::uint64_t{budget.count} * 4 || alarm != Alarm::none) state.last_flood = now;
  if (state.defence.on &&
      (!budget.is_on() || now - state.last_flood >= service.budgets.calm * (1 << state.relapses))) {
    state.defence.on = false;
    state.defence.time = now;
    events_.push_back(state.defence);
  }

  for (BudgetCounters* budget_counters : workers_) {
    BudgetCounter& counter = (*budget_counters)[service.id][flood];
    // Never 0, which means that the defence is on.
    const std::uint64_t mark =
        budget.is_on() ? std::max<std::uint64_t>(counter.count() + budget.count - recent, 1) : UINT64_MAX;
    counter.allow_up_to(state.defence.on ? 0 : mark, now);
  }
}

// A busy site always has many slow clients, so they must also be a large share of its connections.
void BudgetMonitor::review_connections(const config::Service& service, Instant now) {
  std::uint64_t open = 0;
  std::uint64_t waiting = 0;
  PerResetCause<std::uint64_t> overdue{};
  for (const BudgetCounters* budget_counters : workers_) {
    const ConnectionLoad& load = (*budget_counters)[service.id].connections;
    open += load.open.value();
    waiting += load.unfinished.value() + load.silent.value();
    for (const ResetCause cut : kTimeouts) overdue[cut] += load.overdue[cut].value();
  }

  for (const ResetCause cut : kTimeouts) {
    Instant& until = piled_up_until_[service.id][cut];
    if (service.slow.is_piled_up(open, waiting, overdue[cut]))
      until = now + config::SlowLimits::kPileUpMemory;
    for (BudgetCounters* budget_counters : workers_) {
      ServiceLoad& own = (*budget_counters)[service.id];
      if (own.is_piled_up(cut) != (now < until)) own.connections.piled_up[cut].set(now < until ? 1 : 0);
    }
  }
}

void BudgetMonitor::start_defence(BudgetState& state, DefenceEvent defence) {
  const bool relapse = defence.time - state.defence.time < kRelapseWithin;
  state.relapses = relapse ? std::min(state.relapses + 1, kMostRelapses) : 0;
  state.last_flood = defence.time;
  state.defence = defence;
  events_.push_back(defence);
}

}  // namespace seawall::engine
