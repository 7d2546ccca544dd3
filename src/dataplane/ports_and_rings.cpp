#include "dataplane/ports_and_rings.hpp"

#include <bit>

#include "dataplane/held_packets.hpp"

namespace seawall::dataplane {
namespace {

constexpr std::size_t kRelayCapacity = 2048;
constexpr std::size_t kPacketsInRings = 4096;  // On their way to one lcore.

// The capacity of each of the rings from `senders` lcores to one, which together hold about `total`.
std::size_t ring_capacity(std::size_t total, unsigned senders) {
  return std::max<std::size_t>(std::bit_floor(total / senders), 4 * engine::kBurst);
}

}  // namespace

SharedPort::SharedPort(const config::PortSpec& spec, const config::PortsConfig& config)
    : port(spec, PortsAndRings::port_request(config)), workers_(config.workers) {
  // No lcore reads the port yet, and the kernel may be forwarding in our place.
  port.leave_to_kernel();
  for (std::size_t lcore = port.send_queues().size(); lcore < config.workers + config.slow_paths; ++lcore) {
    relays_.emplace_back(kRelayCapacity, port.socket());
  }
}

std::vector<Queue> SharedPort::receive_queues_of(unsigned worker) const {
  std::vector<Queue> queues;
  for (std::size_t queue = worker; queue < port.receive_queues().size(); queue += workers_) {
    queues.push_back(port.receive_queues()[queue]);
  }
  return queues;
}

Ring<rte_mbuf*>* SharedPort::relay_from(unsigned lcore) {
  return lcore < port.send_queues().size() ? nullptr : &relays_[lcore - port.send_queues().size()];
}

std::vector<Ring<rte_mbuf*>*> SharedPort::relays_to(unsigned worker) {
  const std::size_t carriers = std::min<std::size_t>(workers_, port.send_queues().size());
  std::vector<Ring<rte_mbuf*>*> relays;
  for (std::size_t relay = worker; worker < carriers && relay < relays_.size(); relay += carriers) {
    relays.push_back(&relays_[relay]);
  }
  return relays;
}

// Enough buffers that full rings cannot starve the receive queues.
PortRequest PortsAndRings::port_request(const config::PortsConfig& config) {
  const std::size_t workers = config.workers;
  const unsigned lcores = config.workers + config.slow_paths;
  return {.receivers = config.workers,
          .senders = lcores,
          .mtu = config.mtu,
          .buffers_elsewhere = workers * (lcores - 1) * ring_capacity(kPacketsInRings, config.workers) +
                               (lcores - 1) * kRelayCapacity + workers * HeldPackets::kCapacity,
          .mixes_pools = config.routing && !config.has_one_port()};
}

PortsAndRings::PortsAndRings(const config::PortsConfig& config, std::span<const config::Service> services,
                             unsigned inspector_threads)
    : workers(config.workers),
      slow_paths(config.slow_paths),
      outside(config.outside, config),
      second_port(config.has_one_port() ? nullptr : std::make_unique<SharedPort>(config.inside, config)),
      inside(second_port ? *second_port : outside),
      routing(config.routing ? std::make_unique<routing::SharedState>(
                                   routing::Layout{config, outside.port.become_next_hop(config.mtu),
                                                   inside.port.become_next_hop(config.mtu)},
                                   Seed::random())
                             : nullptr),
      owners(workers, Seed::random(), outside.port.steer(services)),
      hand_overs(workers, workers, ring_capacity(kPacketsInRings, workers), outside.port.socket()),
      origin_events(workers, workers, ring_capacity(16384, workers), outside.port.socket()),
      slow_requests(workers, slow_paths, ring_capacity(kPacketsInRings, workers), outside.port.socket()),
      verifications(slow_paths, workers, 1024, outside.port.socket()),
      inspector({workers, slow_paths, inspector_threads}) {}

std::vector<Port*> PortsAndRings::ports() {
  if (!second_port) return {&outside.port};
  return {&outside.port, &inside.port};
}

// Each port's queues hold buffers of the other's pool, so both close before either pool goes.
PortsAndRings::~PortsAndRings() {
  for (Port* port : ports()) port->close();
}

}  // namespace seawall::dataplane
