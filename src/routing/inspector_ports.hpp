#pragma once

#include <atomic>
#include <vector>

#include "base/hash.hpp"
#include "routing/ip.hpp"

namespace seawall::routing {

// With direct replies, the origin's answers to the inspector would go to the client in whose name it
// connects. So each such connection is translated to a port of the inspector's own address. Any worker may
// use the table. A slot that is read while it is claimed anew matches no connection.
class InspectorPorts {
 public:
  static constexpr std::uint16_t kFirstPort = 1024;
  // Seconds after its last packet for which a port stays taken. The inspector sends a keep-alive within 30.
  static constexpr std::uint32_t kOpenLifetime = 120;
  static constexpr std::uint32_t kClosedLifetime = 10;

  InspectorPorts(const config::AddressPair& addresses, const Seed& seed)
      : addresses_(addresses), hash_(seed), slots_(0x1'0000 - kFirstPort) {}

  // Both take a TCP packet and the frame that it views, and return false if they have left that as it was.
  // With `may_open`, a SYN takes a port if one is free.
  bool to_origin(std::uint8_t* frame, const net::Packet& packet, bool may_open, std::uint32_t second);
  bool to_inspector(std::uint8_t* frame, const net::Packet& packet, std::uint32_t second) const;

 private:
  struct Slot {
    net::Flow flow() const;
    void set(const net::Flow& flow);

    std::atomic<std::uint32_t> expires;
    std::atomic<std::uint32_t> ports;
    std::array<std::atomic<std::uint64_t>, 4> addresses;
  };

  Slot* find(const net::Flow& flow, bool may_open, std::uint32_t second);

  config::AddressPair addresses_;
  KeyedHash hash_;
  std::vector<Slot> slots_;  // By port.
};

}  // namespace seawall::routing
