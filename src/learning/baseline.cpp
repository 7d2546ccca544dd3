#include "learning/baseline.hpp"

#include <algorithm>
#include <utility>

namespace seawall::learning {
namespace {

std::uint32_t hour_of(Instant now) {
  return second_of(now) / 3600;
}

}  // namespace

void Baseline::learn(double rate, Duration span, Instant now) {
  memory_.calm_seconds += std::min(in_seconds(span), 1.0);
  newer_ = std::max(newer_, rate);
  const std::chrono::seconds period{static_cast<int>(std::clamp(memory_.calm_seconds / 4, 1.0, 300.0))};
  if (!is_due(next_period_, period, now)) return;

  Hour& hour = memory_.hours[hour_of(now) % memory_.hours.size()];
  if (hour.number != hour_of(now)) hour = {hour_of(now), 0};
  hour.peak = std::max(hour.peak, static_cast<float>(std::exchange(older_, std::exchange(newer_, 0))));
  update_peak(now);
}

void Baseline::restore(const Memory& memory, Instant now) {
  memory_ = memory;
  update_peak(now);
  // With no peak left to go by, the first rates must count as soon as they do at a first start.
  if (peak_ == 0) memory_.calm_seconds = std::min(memory_.calm_seconds, 60.0);
}

void Baseline::update_peak(Instant now) {
  peak_ = 0;
  for (const Hour& hour : memory_.hours) {
    if (hour.number + memory_.hours.size() > hour_of(now)) peak_ = std::max<double>(peak_, hour.peak);
  }
}

}  // namespace seawall::learning
