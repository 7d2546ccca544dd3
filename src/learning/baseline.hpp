#pragma once

#include <array>
#include <cstdint>

#include "seawall/base/time.hpp"

namespace seawall::learning {

// The peak of a rate over the calm time of the last seven days.
//
// A rate counts only after a delay, so that a flood that builds up does not raise its own baseline. The delay
// grows with the calm time seen so far, up to between five and ten minutes.
class Baseline {
 public:
  struct Hour {
    std::uint32_t number = 0;  // Since 1970.
    float peak = 0;
  };

  // What outlasts a restart.
  struct Memory {
    std::array<Hour, 7 * 24> hours{};
    double calm_seconds = 0;
  };

  // `span` is the time since the last rate.
  void learn(double rate, Duration span, Instant now);
  // Drops what is still delayed, since it led up to a flood.
  void discard_recent() { newer_ = older_ = 0; }
  void restore(const Memory& memory, Instant now);

  double peak() const { return peak_; }
  const Memory& memory() const { return memory_; }

 private:
  void update_peak(Instant now);

  Memory memory_;
  double peak_ = 0;
  double newer_ = 0;  // The peaks of the two periods that do not count yet.
  double older_ = 0;
  Instant next_period_;
};

}  // namespace seawall::learning
