#include "routing/loops.hpp"

#include "challenge/derived_seed.hpp"
#include "routing/icmp.hpp"

namespace seawall::routing {
namespace {

constexpr std::uint32_t kProbePeriodSeconds = 2;

std::uint64_t probe_signature(Address destination, const challenge::PassKeys& keys, std::uint64_t period) {
  return siphash(challenge::derive_seed(keys.current(), challenge::SeedPurpose::loop_probes),
                 std::array{destination.high, destination.low, period});
}

}  // namespace

std::size_t write_loop_probe(std::uint8_t* out, Address source, Address destination,
                             const challenge::PassKeys& keys, std::uint32_t second) {
  std::array<std::uint8_t, 8> body;
  put(body.data(), probe_signature(destination, keys, second / kProbePeriodSeconds));
  return write_icmp(out, {.source = source, .destination = destination, .ttl = kLowTtl},
                    echo_request(config::family_of(source)), body);
}

bool is_loop_probe(const net::Packet& packet, const challenge::PassKeys& keys, std::uint32_t second) {
  if (packet.kind != net::Kind::other || !packet.awaits_answer || packet.payload_size != kIcmpHeaderSize + 8)
    return false;
  const auto signature = load<std::uint64_t>(&packet.payload()[kIcmpHeaderSize]);
  const std::uint32_t period = second / kProbePeriodSeconds;
  return signature == probe_signature(packet.destination, keys, period) ||
         signature == probe_signature(packet.destination, keys, period - 1);
}

void Loops::add(Address address, Instant now) {
  Slot& slot = slots_[index_of(address)];
  slot.expires = Instant{};
  slot.high = address.high;
  slot.low = address.low;
  slot.expires = last_expiry_ = now + kLifetime;
}

bool Loops::has(Address address, Instant now) const {
  const Slot& slot = slots_[index_of(address)];
  return now < slot.expires.load() && slot.address() == address;
}

std::vector<Address> Loops::list(Instant now) const {
  std::vector<Address> addresses;
  for (const Slot& slot : slots_) {
    const Instant expires = slot.expires;
    const Address address = slot.address();
    if (now < expires && expires == slot.expires.load()) addresses.push_back(address);
  }
  return addresses;
}

}  // namespace seawall::routing
