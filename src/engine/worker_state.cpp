#include "seawall/engine/worker_state.hpp"

namespace seawall::engine {

WorkerState::WorkerState(const policy::TableSizes& sizes, const Seed& seed, unsigned index, unsigned count)
    : worker(index),
      workers(count),
      hash(seed),
      proven(sizes.counters, stats.tables[TableId::proven_counters], stats, turn),
      unproven(sizes.counters, stats.tables[TableId::unproven_counters], stats, turn),
      connections(sizes.connections, stats.tables[TableId::connections]),
      half_open(sizes.half_open, stats.tables[TableId::half_open]),
      heads(sizes.heads, connections, stats.tables[TableId::heads]),
      // A SYN is repeated after a second, by when a flood has brought millions more.
      repeats(32 * sizes.half_open),
      clients(sizes.clients, stats.tables[TableId::clients], turn),
      ladder(sizes.offenders, stats, turn),
      replier(stats, turn) {
  for (const Unit unit : kUnits) (unit == Unit::packets ? unproven : proven).describe_rates_of(unit);
}

Target WorkerState::target_of(const wire::Packet& packet, const policy::ServiceMap::Site& site) {
  policy::Destination destination{&site.fallback(), policy::PortRole::other};
  if (packet.kind == wire::Kind::tcp) destination = site.tcp(packet.destination_port());
  if (packet.kind == wire::Kind::udp) destination = site.udp(packet.destination_port());
  const ServiceId id = destination.service->id;
  return {destination.service, &stats.services[id], &gauges[id], destination.role};
}

}  // namespace seawall::engine
