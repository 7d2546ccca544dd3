#pragma once

#include <string>
#include <vector>

#include "engine/sampling/samples.hpp"
#include "seawall/base/time.hpp"

namespace seawall::admin {

// A bounded number of packets, spread evenly over all that it is offered.
class PacketReservoir {
 public:
  explicit PacketReservoir(std::size_t most) : most_(most) {}

  void offer(const engine::PacketSample& sample, Instant now);

  std::size_t size() const { return packets_.size(); }
  // A pcap file of raw IP.
  std::string to_pcap() const;

 private:
  std::size_t most_;
  std::uint64_t offered_ = 0;
  std::uint64_t stride_ = 1;
  std::vector<std::pair<Instant, engine::PacketSample>> packets_;
};

}  // namespace seawall::admin
