#include "learning/calm_samples.hpp"

namespace seawall::learning {
namespace {

constexpr std::size_t kRowsInAll = 256 * 1024;
constexpr std::size_t kLeastRows = 64;
constexpr std::size_t kMostRows = 4096;
constexpr Duration kHalfLife = std::chrono::hours{1};

}  // namespace

// Algorithm R of Vitter's "Random sampling with a reservoir".
void CalmSamples::add(ServiceId service, SampleKind kind, const Features& row) {
  Reservoir& reservoir = reservoirs_[{service, kind}];
  ++reservoir.seen;
  if (reservoir.rows.size() < capacity_) return reservoir.rows.push_back(row);
  if (const std::uint64_t place = random_() % reservoir.seen; place < capacity_) reservoir.rows[place] = row;
}

void CalmSamples::maintain(std::size_t services, Instant now) {
  capacity_ = std::clamp(kRowsInAll / kSampleKinds.size() / std::max(services, 1UL), kLeastRows, kMostRows);
  if (!is_due(next_ageing_, kHalfLife, now)) return;
  for (auto& [key, reservoir] : reservoirs_) {
    if (reservoir.rows.size() > capacity_) {
      reservoir.rows.resize(capacity_);
      reservoir.rows.shrink_to_fit();
    }
    reservoir.seen = std::max(reservoir.seen / 2, reservoir.rows.size());
  }
}

std::span<const Features> CalmSamples::of(ServiceId service, SampleKind kind) const {
  const auto found = reservoirs_.find({service, kind});
  return found != reservoirs_.end() ? std::span{found->second.rows} : std::span<const Features>{};
}

void CalmSamples::restore(ServiceId service, SampleKind kind, std::vector<Features> rows) {
  const std::size_t size = rows.size();
  reservoirs_[{service, kind}] = {std::move(rows), size};
}

}  // namespace seawall::learning
