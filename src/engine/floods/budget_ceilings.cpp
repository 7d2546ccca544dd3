#include "engine/floods/budget_ceilings.hpp"

namespace seawall::engine {

bool BudgetCeilings::admit(const PacketContext& context, Flood flood, std::uint32_t records) {
  const config::Rate budget = context.ceiling(flood);
  if (!budget.is_on() || !context.enforce || admit_regular(context, flood, records)) return true;
  const std::uint32_t amount = std::max(records, 1U);
  const std::uint32_t most = part_of(budget);
  Window& window = current_window(context, flood, budget);

  const std::uint32_t count = proven_.count_internal(
      context, CounterPurpose::budget_share, budget.window_seconds, static_cast<unsigned>(flood), amount);
  const std::size_t step = CumulativeRateHistogram::step_of(std::max(count, amount) - amount + 1);
  window.demand[step] += amount;
  if (window.admitted >= most || step > window.last_step) return false;
  if (step == window.last_step) {
    window.credit += window.last_step_share;
    if (window.credit < 1) return false;
    window.credit -= 1;
  }
  // With no share to go by, the more a client has had, the sooner it stops, so some is left for others.
  constexpr std::uint64_t most_of_remainder = 4;  // A client stops at this many times what is left.
  if (window.last_step == kSteps && count - amount > most_of_remainder * (most - window.admitted - 1))
    return false;
  window.admitted += amount;
  return true;
}

bool BudgetCeilings::admit_regular(const PacketContext& context, Flood flood, std::uint32_t records) {
  const rules::Regulars* regulars = poll_.policy->regulars.get();
  const ServiceId service = context.service->id;
  const std::uint32_t allowance =
      regulars != nullptr ? regulars->allowance_of(context.who.client, service) : 0;
  const config::Rate budget = context.ceiling(flood);
  // Where only records are seen, the allowance was learnt in connections.
  if (allowance == 0 || !budget.is_on() || clients_.trusted_from(context.who, service) != 0 ||
      !keeps_to_habit(context, flood, allowance, records == 0 ? 1 : 0))
    return false;
  Window& window = current_window(context, flood, budget);
  // A learnt ceiling is near the calm peak, all of which may come through one proxy and so to one worker.
  const bool is_learnt = budget != context.service->budgets.against(flood);
  if (window.to_regulars >= (is_learnt ? budget.count : part_of(budget))) return false;
  window.to_regulars += std::max(records, 1U);
  window.admitted += std::max(records, 1U);
  return true;
}

// A botnet can visit in calm time too. So a regular that exceeds its allowance is none for the rest of the
// hour.
bool BudgetCeilings::keeps_to_habit(const PacketContext& context, Flood flood, std::uint32_t allowance,
                                    std::uint32_t amount) {
  // budget_share's own subjects are the floods.
  enum Subject : std::uint8_t { excesses = kFloods.size(), in_minute };
  const bool is_over = proven_.count_internal(context, CounterPurpose::budget_share, 60,
                                              in_minute + static_cast<unsigned>(flood), amount) > allowance;
  return proven_.count_internal(context, CounterPurpose::budget_share, 3600, excesses, is_over ? 1 : 0) == 0;
}

BudgetCeilings::Window& BudgetCeilings::current_window(const PacketContext& context, Flood flood,
                                                       const config::Rate& budget) {
  Window& window = windows_[context.service->id][static_cast<std::size_t>(flood)];
  if (window.number != budget.window_at(poll_.second))
    begin_window(window, context.budget(flood), budget, part_of(budget));
  return window;
}

void BudgetCeilings::begin_window(Window& window, const BudgetCounter& counter, const config::Rate& budget,
                                  std::uint32_t most) const {
  Window next{.number = budget.window_at(poll_.second)};
  if (!counter.is_defending() || budget.window_at(counter.defending_since()) == next.number) {
    // The origin had its budget's worth before the defence began, so it gets only the rest of the window's.
    // That is at least a quarter, for the clients that come just then.
    const std::chrono::duration<double> passed = poll_.now - instant_of(next.number * budget.window_seconds);
    next.admitted = static_cast<std::uint32_t>(most * std::min(passed.count() / budget.window_seconds, 0.75));
  } else if (next.number == window.number + 1) {
    // A tenth is kept for clients that were not there in the last window.
    std::uint32_t left = most - most / 10;
    left -= std::min(left, window.to_regulars);
    std::size_t step = 0;
    for (; step < kSteps && window.demand[step] <= left; ++step) left -= window.demand[step];
    next.last_step = step;
    if (step < kSteps) next.last_step_share = static_cast<double>(left) / window.demand[step];
  }
  window = next;
}

}  // namespace seawall::engine
