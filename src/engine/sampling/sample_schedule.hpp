#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/bounded_vector.hpp"
#include "base/unit.hpp"

namespace seawall::engine {

// Picks events at random, a bounded number for each service in each period, and all of them while they are
// few. An event that is not picked costs one decrement.
class SampleSchedule {
 public:
  // `most` is for one service in one period. All services together get about twice that.
  explicit SampleSchedule(std::uint32_t most) : most_(most) { countdowns_.fill(1); }

  // How many events this one stands for, or 0 if it is not picked.
  [[gnu::always_inline]] std::uint32_t pick(ServiceId service) {
    return --countdowns_[service] == 0 ? take(service) : 0;
  }

  // Sets each service's interval by its rate in the period that ends. The services for which `is_urgent`
  // holds share a quota of their own.
  void begin_period(auto is_urgent) {
    const auto urgent = static_cast<std::uint32_t>(std::ranges::count_if(active_, is_urgent));
    const std::size_t active = active_.size();
    active_.clear();
    for (std::size_t index = 0; index < active; ++index) {
      const ServiceId service = active_.data()[index];
      Period& period = periods_[service];
      const std::uint64_t events = period.events - countdowns_[service];
      const std::size_t sharers = is_urgent(service) ? urgent : active / 2;
      const auto quota = static_cast<std::uint32_t>(std::max(most_ / std::max(sharers, 1UL), 1UL));
      period = {
          .interval = static_cast<std::uint32_t>(std::clamp<std::uint64_t>(events / quota, 1, kLongest)),
          .quota = quota,
          .left = quota + quota / 4 + 1,
          .is_active = events > 0};
      period.events = countdowns_[service] = draw(period.interval);
      if (period.is_active) active_.push_back(service);
    }
  }

 private:
  static constexpr std::uint32_t kLongest = 1 << 24;
  static constexpr std::uint32_t kFirstQuota = 8;

  struct Period {
    std::uint64_t events = 1;  // With those that the countdown still waits for.
    std::uint32_t interval = 1;
    std::uint32_t quota = kFirstQuota;
    std::uint32_t left = kFirstQuota;  // Until the interval doubles.
    bool is_active = false;
  };

  [[gnu::noinline]] std::uint32_t take(ServiceId service) {
    Period& period = periods_[service];
    if (!period.is_active) active_.push_back(service);
    period.is_active = true;
    const std::uint32_t weight = period.interval;
    if (--period.left == 0) {
      period.interval = std::min(2 * period.interval, kLongest);
      period.left = period.quota / 8 + 1;
    }
    period.events += countdowns_[service] = draw(period.interval);
    return weight;
  }

  // At random, so that no rhythm of the traffic falls in step with it. The mean is `interval`.
  std::uint32_t draw(std::uint32_t interval) {
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    return 1 + static_cast<std::uint32_t>((random_ >> 32) * (2 * interval - 1) >> 32);
  }

  std::array<std::uint32_t, kMaxServices> countdowns_;
  std::array<Period, kMaxServices> periods_;
  BoundedVector<ServiceId, kMaxServices> active_;
  std::uint32_t most_;
  std::uint64_t random_ = 0;
};

}  // namespace seawall::engine
