#pragma once

#include <map>
#include <random>
#include <span>

#include "engine/sampling/samples.hpp"
#include "learning/features.hpp"
#include "seawall/base/time.hpp"

namespace seawall::learning {

// The three classes of packets, in their order, and requests. The numbers are stored.
enum class SampleKind : std::uint8_t { syn, stray, known, request };

inline constexpr std::array kSampleKinds{SampleKind::syn, SampleKind::stray, SampleKind::known,
                                         SampleKind::request};

// A random choice of each service's calm traffic, in which the last hours weigh most.
class CalmSamples {
 public:
  struct Reservoir {
    std::vector<Features> rows;
    std::uint64_t seen = 0;
  };

  void add(ServiceId service, SampleKind kind, const Features& row);
  // Call it now and then, with the number of services that share the memory.
  void maintain(std::size_t services, Instant now);

  std::span<const Features> of(ServiceId service, SampleKind kind) const;
  void restore(ServiceId service, SampleKind kind, std::vector<Features> rows);

 private:
  std::map<std::pair<ServiceId, SampleKind>, Reservoir> reservoirs_;
  std::size_t capacity_ = 0;  // Of each.
  Instant next_ageing_;
  std::mt19937_64 random_;  // NOLINT(cert-msc*): a replay must find the same signatures each time.
};

}  // namespace seawall::learning
