#pragma once

#include "rules/snapshot.hpp"
#include "supervisor/bypass_filter.hpp"
#include "supervisor/process.hpp"
#include "supervisor/shared_state.hpp"

namespace seawall::supervisor {

// What becomes of the wire while no data plane runs.
struct FallbackRule {
  Wire wire = Wire::unknown;
  // If not empty, `wire` is shut only for these services, and `filter` picks the frames to forward.
  std::vector<std::string> shut_services;
  BypassFilter filter;
  std::vector<Prefix> shut_prefixes;  // On a routed node, in place of `filter`. Sorted.

  bool is_partial() const { return !shut_services.empty(); }
  bool forwards() const { return wire == Wire::bypass || is_partial(); }
  // On a routed node, a service is shut by leaving its traffic diverted.
  bool keeps_route_to(const Prefix& prefix) const {
    return is_partial() ? std::ranges::binary_search(shut_prefixes, prefix) : wire == Wire::shut;
  }
  std::string_view name() const { return is_partial() ? "partial" : name_of(wire); }

  // For another process on this machine. Bytes that are cut short give a rule that shuts the wire.
  std::string to_bytes() const;
  static FallbackRule from_bytes(std::string_view bytes);

  friend bool operator==(const FallbackRule&, const FallbackRule&) = default;
};

// The rule without its filter, which takes far longer to compile.
FallbackRule fallback_for(const config::Config& config, const rules::Snapshot& policy, bool maintenance);
// Adds the filter. If the filter would be too large, the whole wire is shut instead.
FallbackRule with_filter(FallbackRule rule, const config::ServiceMap& services);

// The latest rule, in memory that stays shared across fork(). One thread at a time may store. A process that
// dies while it stores leaves the previous rule.
class SharedFallbackRule {
 public:
  void store(const FallbackRule& rule);
  // Its wire is unknown before the first store().
  FallbackRule load() const;

 private:
  // The largest filter, and a megabyte for the names.
  static constexpr std::size_t kMaxBytes =
      2 * BypassFilter::kMaxPrograms * BypassFilter::kMaxInstructions * sizeof(BpfInstruction) + (1 << 20);

  struct Slot {
    std::size_t size;
    std::array<char, kMaxBytes> bytes;
  };
  // A store fills the slot that is not in use, and then increments `stores`.
  struct Memory {
    std::atomic<std::uint64_t> stores;
    std::array<Slot, 2> slots;
  };

  std::shared_ptr<Memory> memory_ = make_process_shared<Memory>();
};

}  // namespace seawall::supervisor
