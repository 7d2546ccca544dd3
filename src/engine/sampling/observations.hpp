#pragma once

#include "engine/floods/budgets.hpp"
#include "engine/sampling/origin_health.hpp"
#include "engine/sampling/samples.hpp"

namespace seawall::engine {

// What one worker gathers for the learning, beside its statistics.
struct Observations {
  PerPacketClass<Sampler<PacketSample>> packets;
  Sampler<RequestSample> requests;
  Sampler<PacketSample> stopped;  // For the records of attacks: what is refused, or goes to the inspector.
  std::array<OriginHealth, kMaxServices> origins;
};

// All of one worker that the learning reads or sets.
struct WorkerView {
  const WorkerStats* stats = nullptr;
  BudgetCounters* budgets = nullptr;
  Observations* observations = nullptr;
};

}  // namespace seawall::engine
