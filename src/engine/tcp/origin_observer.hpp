#pragma once

#include <array>

#include "engine/limits/window_counter.hpp"
#include "engine/packet_context.hpp"
#include "engine/sampling/observations.hpp"

namespace seawall::engine {

// Picks out of the origin's packets what their clients' owners need to know.
class OriginObserver {
 public:
  OriginObserver(const KeyedHash& hash, const PollContext& poll, Observations& observations)
      : hash_(hash), poll_(poll), observations_(observations) {}

  // True if it has filled in `event`, which is then to be sent.
  bool observe(const net::Packet& packet, OriginEvent& event);

 private:
  // Events are sampled: a flow gives one of each kind in 268 ms, and all flows together 2,048 in 17 ms.
  static constexpr unsigned kRepeatBits = 28;
  static constexpr unsigned kSliceBits = 24;
  static constexpr unsigned kSamplesPerSlice = 2048;
  // Beside that, a flow's data is reported in batches that double up to this, since it earns the client
  // credit.
  static constexpr std::uint8_t kLargestBatch = 16;

  // A flow's data segments that have not been reported yet.
  struct UnreportedSegments {
    std::uint32_t flow_tag = 0;
    std::uint8_t segments = 0;
    std::uint8_t most = 1;
    net::Seq bulk_record;  // Where the latest full TLS record began.
  };

  bool take_sample(const OriginEvent& event, std::uint64_t flow_hash);
  UnreportedSegments& batch_of(std::uint64_t flow_hash);
  static std::uint8_t count_tls_responses(const net::Packet& packet, UnreportedSegments& batch);
  bool count_segment(OriginEvent& event, std::uint64_t flow_hash, bool is_needed);

  const KeyedHash& hash_;
  const PollContext& poll_;
  Observations& observations_;
  std::array<std::uint32_t, 1 << 14> sampled_{};
  std::array<UnreportedSegments, 1 << 14> batches_{};
  WindowCounter tcp_samples_;
  WindowCounter udp_samples_;
};

}  // namespace seawall::engine
