#include "routing/inspector_ports.hpp"

namespace seawall::routing {
namespace {

// Replaces the client's end, which is the source on the way to the origin.
void rewrite_client(std::uint8_t* frame, const net::Packet& packet, net::Toward heading, Address address,
                    std::uint16_t port) {
  const std::size_t family = config::family_of(address);
  const std::size_t size = family == 0 ? 4 : 16;
  const bool is_source = heading == net::Toward::origin;
  std::uint8_t* ip = frame + packet.link_size;
  std::uint8_t* tcp = frame + packet.transport_offset;
  std::uint8_t* address_at = ip + kIpHeaderSize[family] - (is_source ? 2 * size : size);
  std::uint8_t* port_at = tcp + (is_source ? 0 : 2);
  const auto sum = [&] { return add_sums(sum_of({address_at, size}), load<std::uint16_t>(port_at)); };
  const std::uint16_t before = sum();
  put_address(address_at, address);
  put(port_at, Be16{port});
  adjust_checksum(tcp + offsetof(net::TcpHeader, checksum), before, sum());
  if (family == 0) set_ipv4_checksum(ip);
}

}  // namespace

net::Flow InspectorPorts::Slot::flow() const {
  const std::uint32_t both = ports;
  return {{addresses[0], addresses[1]},
          {addresses[2], addresses[3]},
          static_cast<std::uint16_t>(both >> 16),
          static_cast<std::uint16_t>(both)};
}

void InspectorPorts::Slot::set(const net::Flow& flow) {
  ports = 0;
  addresses[0] = flow.client.high;
  addresses[1] = flow.client.low;
  addresses[2] = flow.origin.high;
  addresses[3] = flow.origin.low;
  ports = flow.ports();
}

// A new connection takes the port that has been free for longest, since the origin may still be in TIME-WAIT.
InspectorPorts::Slot* InspectorPorts::find(const net::Flow& flow, bool may_open, std::uint32_t second) {
  constexpr std::size_t choices = 64;
  const std::uint64_t hash = hash_(hash_(flow.client.high, flow.client.low) ^ flow.origin.high,
                                   flow.origin.low ^ std::uint64_t{flow.ports()} << 32);
  Slot* oldest = nullptr;
  std::uint32_t expired = second;
  for (std::size_t step = 0; step < choices; ++step) {
    Slot& slot = slots_[(hash % slots_.size() + step) % slots_.size()];
    const std::uint32_t expires = slot.expires;
    if (expires >= second && slot.ports == flow.ports() && slot.flow() == flow) return &slot;
    if (expires < expired) std::tie(oldest, expired) = std::pair{&slot, expires};
  }
  // If another worker was quicker, the SYN is sent again.
  if (!may_open || oldest == nullptr ||
      !oldest->expires.compare_exchange_strong(expired, second + kOpenLifetime))
    return nullptr;
  oldest->set(flow);
  return oldest;
}

bool InspectorPorts::to_origin(std::uint8_t* frame, const net::Packet& packet, bool may_open,
                               std::uint32_t second) {
  const std::optional<Address>& own = addresses_[config::family_of(packet.source)];
  Slot* slot = own ? find(packet.flow(net::Toward::origin), may_open && packet.is_syn(), second) : nullptr;
  if (slot == nullptr) return false;
  const std::uint32_t expires =
      second + (packet.has(net::kFin | net::kRst) ? kClosedLifetime : kOpenLifetime);
  if (slot->expires != expires) slot->expires = expires;
  rewrite_client(frame, packet, net::Toward::origin, *own,
                 static_cast<std::uint16_t>(kFirstPort + (slot - slots_.data())));
  return true;
}

bool InspectorPorts::to_inspector(std::uint8_t* frame, const net::Packet& packet,
                                  std::uint32_t second) const {
  if (packet.destination != addresses_[config::family_of(packet.destination)] ||
      packet.destination_port() < kFirstPort)
    return false;
  const Slot& slot = slots_[packet.destination_port() - kFirstPort];
  const net::Flow flow = slot.flow();
  if (slot.expires < second || flow.origin != packet.source || flow.origin_port != packet.source_port() ||
      flow.client.is_v4() != packet.source.is_v4())
    return false;
  rewrite_client(frame, packet, net::Toward::client, flow.client, flow.client_port);
  return true;
}

}  // namespace seawall::routing
