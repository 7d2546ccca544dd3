#pragma once

#include <atomic>
#include <vector>

#include "challenge/passes.hpp"
#include "routing/ip.hpp"

// A packet in a loop comes round with an ever lower TTL, but anyone can send one like that. So a low TTL only
// has Seawall hand back a signed probe for the same address, and a loop is proven when that comes in again.
namespace seawall::routing {

// Also the TTL that a probe starts with, so that it is noticed.
inline constexpr std::uint8_t kLowTtl = 16;

// An echo request. Returns the size of the IP packet.
std::size_t write_loop_probe(std::uint8_t* out, Address source, Address destination,
                             const challenge::PassKeys& keys, std::uint32_t second);
// Also one of another node of the fleet, since ECMP may bring it here.
bool is_loop_probe(const net::Packet& packet, const challenge::PassKeys& keys, std::uint32_t second);

// The addresses whose hand-back has lately looped. Any thread may use it. An address may displace another,
// which is then found again.
class Loops {
 public:
  static constexpr Duration kLifetime = std::chrono::seconds{1};

  void add(Address address, Instant now);
  bool has_any(Instant now) const { return now < last_expiry_.load(std::memory_order_relaxed); }
  bool has(Address address, Instant now) const;
  std::vector<Address> list(Instant now) const;

 private:
  struct Slot {
    Address address() const { return {high, low}; }

    std::atomic<std::uint64_t> high;
    std::atomic<std::uint64_t> low;
    std::atomic<Instant> expires;
  };

  static std::size_t index_of(Address address) {
    return (address.high ^ address.low) * 0x9e37'79b9'7f4a'7c15 >> 58;
  }

  std::atomic<Instant> last_expiry_;
  std::array<Slot, 64> slots_;
};

}  // namespace seawall::routing
