#pragma once

#include <bitset>

#include "engine/worker_state.hpp"

namespace seawall::engine {

// Takes a worker's samples of packets, and follows those that ask something of the origin to see whether it
// answers in time.
class TrafficSampler {
 public:
  explicit TrafficSampler(WorkerState& state) : state_(state) {}

  // Takes a packet with its verdict, after its connection, if it has one, has read it.
  [[gnu::always_inline]] void offer(PacketClass kind, const PacketContext& context, Reason reason,
                                    const Connection* connection = nullptr) {
    if (PacketSample* sample = state_.observations.packets[kind].offer(context.service->id)) [[unlikely]]
      take(*sample, kind, context, reason, connection);
  }

  // Call it in every poll.
  void maintain();

 private:
  // A packet that the origin should answer.
  struct Probe {
    [[no_unique_address]] net::Flow flow;
    bool is_stray = false;        // Otherwise it ends a request.
    bool may_be_one_way = false;  // To a UDP port of the service that is not QUIC's.
    bool is_record = false;       // In TLS that is not inspected.
    ServiceId service = kNoService;
    net::Seq origin_next;  // Of a request: where the answer will begin.
    tables::Key key;
    Instant due;
  };

  // Probes that all wait equally long, and so fall due in their order.
  struct ProbeQueue {
    Duration wait;
    HugeArray<Probe> probes{4096};
    std::uint64_t added = 0;
    std::uint64_t concluded = 0;
  };

  void take(PacketSample& sample, PacketClass kind, const PacketContext& context, Reason reason,
            const Connection* connection);
  void probe_request(const PacketContext& context, const Connection& connection);
  void probe_stray(const PacketContext& context);
  void add(ProbeQueue& queue, Probe probe) const;
  void conclude(const Probe& probe);
  bool can_judge_records(ServiceId service, bool answered);
  void begin_period();

  WorkerState& state_;
  ProbeQueue requests_{OriginHealth::kSlowAfter};
  ProbeQueue strays_{OriginHealth::kUnansweredAfter};
  std::bitset<1 << 18> answering_ports_;  // By the hash of a service and one of its UDP ports.
  // By service: in how many calm seconds a record was answered, and the latest of them.
  std::array<std::pair<std::uint32_t, std::uint32_t>, kMaxServices> calm_records_{};
  Instant next_period_;
};

}  // namespace seawall::engine
