#pragma once

#include <vector>

#include "engine/limits/client_table.hpp"
#include "engine/limits/rate_limiter.hpp"

namespace seawall::engine {

// Holds what unverified clients may pass during a defence to the service's budget, and shares it max-min
// fairly: each client gets up to the same number in a window, and that number is the highest with which the
// last window's demand would have fitted. Each worker gives out an equal part of the budget.
class BudgetCeilings {
 public:
  BudgetCeilings(RateLimiter& proven, ClientTable& clients, const PollContext& poll, unsigned workers)
      : proven_(proven), clients_(clients), poll_(poll), workers_(workers) {}

  // For connections (Flood::syns) or requests. The context's client is proven.
  // It takes one, or in TLS that is not inspected so many `records`.
  bool admit(const PacketContext& context, Flood flood, std::uint32_t records = 0);
  // Regulars go before all others. admit() tries this first.
  bool admit_regular(const PacketContext& context, Flood flood, std::uint32_t records = 0);
  void prefetch(const PacketContext& context, Flood flood) const {
    proven_.prefetch_internal(context, CounterPurpose::budget_share, static_cast<unsigned>(flood));
  }

 private:
  static constexpr std::size_t kSteps = CumulativeRateHistogram::kSteps;

  // One budget in its current window. Attempts are sorted into steps by how many their client has made
  // before: a step for each of the first seven, and then four steps for each doubling.
  struct Window {
    std::uint32_t number = 0;
    std::uint32_t admitted = 0;
    std::uint32_t to_regulars = 0;  // Of `admitted`.
    std::array<std::uint32_t, kSteps> demand{};
    std::size_t last_step = kSteps;  // Attempts below it pass, and those above do not. kSteps: all fitted.
    double last_step_share = 0;      // Of the attempts at it.
    double credit = 0;
  };

  std::uint32_t part_of(const config::Rate& budget) const { return std::max(budget.count / workers_, 1U); }
  Window& current_window(const PacketContext& context, Flood flood, const config::Rate& budget);
  bool keeps_to_habit(const PacketContext& context, Flood flood, std::uint32_t allowance,
                      std::uint32_t amount);
  void begin_window(Window& window, const BudgetCounter& counter, const config::Rate& budget,
                    std::uint32_t most) const;

  RateLimiter& proven_;
  ClientTable& clients_;
  const PollContext& poll_;
  unsigned workers_;
  std::vector<std::array<Window, 2>> windows_{kMaxServices};  // By service and Flood.
};

}  // namespace seawall::engine
