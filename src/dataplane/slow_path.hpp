#pragma once

#include "dataplane/next_hop.hpp"
#include "slowpath/inspected_refusals.hpp"
#include "slowpath/responder.hpp"

namespace seawall::dataplane {

// The lcore that speaks TCP to clients: it moves mbufs between the workers' rings, its responder and the
// outside port.
class SlowPath : private slowpath::FrameSink {
 public:
  SlowPath(unsigned index, PortsAndRings& io, const config::TableSizes& sizes, const Seed& seed);

  // One iteration of the loop. Returns how many packets it handled.
  std::size_t poll(const rules::Snapshot& policy, Instant now);

  const slowpath::Responder& responder() const { return responder_; }
  LcoreStats& stats() { return stats_; }
  const routing::Counts& routing_counts() const { return next_hop_->router().counts(); }

 private:
  void answer(std::span<const SlowPathPacket> packets, const rules::Snapshot& policy, Instant now);

  std::span<std::uint8_t> reserve() override;
  void commit(std::size_t size) override;
  bool report_verified(const engine::SolvedChallenge& verification) override;
  void pass_earlier_head(rte_mbuf* chain);

  unsigned index_;
  PortsAndRings& io_;
  LcoreStats stats_;
  Sender to_clients_;
  std::unique_ptr<NextHop> next_hop_;  // Null in line.
  rte_mbuf* reserved_ = nullptr;
  bool enforcing_ = true;
  std::array<SlowPathPacket, engine::kBurst> slow_path_packets_;
  std::array<slowpath::Responder::Incoming, engine::kBurst> incoming_;
  slowpath::Responder responder_;
  slowpath::InspectedRefusals inspected_;
};

}  // namespace seawall::dataplane
