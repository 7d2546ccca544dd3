#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "base/client.hpp"
#include "base/hash.hpp"
#include "base/unit.hpp"

namespace seawall::rules {

// The clients that used a service in calm time, as the workers look them up. It is immutable.
class Regulars {
 public:
  struct Entry {
    ClientId client;
    ServiceId service = kNoService;
    std::uint32_t allowance = 0;  // Requests in a minute, while the service defends itself.
  };

  explicit Regulars(std::span<const Entry> entries) : slots_(std::bit_ceil(2 * entries.size() + 1)) {
    for (const Entry& entry : entries) slots_[slot_of(entry.client, entry.service)] = entry;
  }

  // 0 if the client is no regular of the service.
  std::uint32_t allowance_of(ClientId client, ServiceId service) const {
    return slots_[slot_of(client, service)].allowance;
  }

 private:
  // The entry's slot, or the free one that it would take.
  std::size_t slot_of(ClientId client, ServiceId service) const {
    for (std::size_t position = hash_(client.bits(), service);; ++position) {
      const std::size_t slot = position & (slots_.size() - 1);
      const Entry& entry = slots_[slot];
      if (entry.service == kNoService || (entry.client == client && entry.service == service)) return slot;
    }
  }

  KeyedHash hash_{Seed::random()};
  std::vector<Entry> slots_;
};

}  // namespace seawall::rules
