#pragma once

#include "seawall/dataplane/sender.hpp"
#include "seawall/responder/responder.hpp"

namespace seawall::dataplane {

// The lcore that speaks TCP to clients: it moves mbufs between the workers' rings, its responder and the
// outside port.
class SlowPath : private responder::FrameSink {
 public:
  SlowPath(unsigned index, Fabric& fabric, const policy::TableSizes& sizes, const Seed& seed);

  // One turn of the loop. Returns how many packets it handled.
  std::size_t poll(const policy::Snapshot& policy, Instant now);

  const responder::Responder& responder() const { return responder_; }
  LcoreStats& stats() { return stats_; }

 private:
  void answer(std::span<const ReferredPacket> packets, const policy::Snapshot& policy, Instant now);
  bool shake_hands(const policy::Snapshot& policy, Instant now, bool backlog);

  std::span<std::uint8_t> reserve() override;
  void commit(std::size_t size) override;
  bool admit(const engine::Pass& pass) override;
  void remember(rte_mbuf* chain);

  unsigned index_;
  Fabric& fabric_;
  LcoreStats stats_;
  Sender to_clients_;
  rte_mbuf* reserved_ = nullptr;
  bool enforcing_ = true;
  Instant last_handshake_;
  std::array<ReferredPacket, engine::kBurst> referred_;
  std::array<responder::Responder::Incoming, engine::kBurst> incoming_;
  responder::Responder responder_;
};

}  // namespace seawall::dataplane
