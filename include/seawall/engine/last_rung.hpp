#pragma once

#include "seawall/engine/syns.hpp"

namespace seawall::engine {

// Finds the banned who go on flooding. Their packets could be anyone's forgeries, so a few of their SYNs get
// a cookie, and only a completed one makes the event `null_routed`: once in each ban. The origin sees none of
// it.
class LastRung {
 public:
  static constexpr std::uint8_t kSamplesPerSecond = 4;

  LastRung(WorkerState& state, Syns& syns) : state_(state), syns_(syns) {}

  // For a packet that is dropped for this reason.
  void watch(const Arrival& arrival, Reason reason);

 private:
  void sample(const Arrival& arrival, Reason reason, Persistence& persistence);
  void report(const Arrival& arrival, const Standing& ban, Persistence& persistence);

  WorkerState& state_;
  Syns& syns_;
};

}  // namespace seawall::engine
