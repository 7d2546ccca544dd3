#pragma once

#include <rte_ethdev.h>

#include <optional>
#include <string>

#include "config/config.hpp"

// What to ask of a device, given what its driver states and what DPDK 22.11's drivers leave unstated.
namespace seawall::dataplane {

// As deep as common cards go. It is what a worker may fall behind by before frames are lost. No receive queue
// holds more buffers.
inline constexpr std::uint16_t kReceiveDescriptors = 4096;
inline constexpr std::uint16_t kSendDescriptors = 1024;

inline constexpr std::uint64_t kHashedFields = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP;

// What the threads that will use a port need of it.
struct PortRequest {
  unsigned receivers = 1;  // A device may give fewer queues than there are threads.
  unsigned senders = 1;
  std::optional<unsigned> mtu;
  std::size_t buffers_elsewhere = 0;  // How many may lie in rings and in the other port's queues.
  bool mixes_pools = false;           // A send queue may get the buffers of several.
};

struct PortPlan {
  std::uint16_t receivers = 1;
  std::uint16_t senders = 1;
  std::uint16_t receive_descriptors = kReceiveDescriptors;
  rte_eth_conf conf{};
  rte_eth_rxconf receive_conf{};
  bool sets_mtu_apart = false;  // The driver does not pass on the MTU in `conf`.
};

PortPlan plan_port(const rte_eth_dev_info& info, config::PortKind kind, const PortRequest& request);

// Why the neighbour may not see it when Seawall takes the link down, and what to do. `driver` is DPDK's or,
// for a kernel-backed port, the kernel's.
std::optional<std::string> why_link_may_stay_up(const config::PortSpec& spec, std::string_view driver);

}  // namespace seawall::dataplane
