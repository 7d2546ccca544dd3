#pragma once

#include <memory>
#include <span>

#include "config/filter.hpp"
#include "config/service_map.hpp"
#include "filters/filter_counters.hpp"
#include "filters/preselector.hpp"
#include "filters/program.hpp"

namespace seawall::filters {

// Filters in order, ready to run. It never changes, apart from its counters, and any thread may use it. A
// packet that it is given must be neither Kind::not_ip nor Kind::malformed.
class FilterSet {
 public:
  struct Entry {
    config::Filter filter;
    std::uint64_t id = 0;  // The hash of its name.
    std::shared_ptr<const Program> program;
    std::shared_ptr<FilterCounters> counters;
  };

  FilterSet() = default;
  // Throws Error with the filter's name and libpcap's message. A service that is not in the map gets no
  // packets. A filter of the same name in `previous` hands on its counters.
  FilterSet(std::span<const config::Filter> filters, const config::ServiceMap& services,
            const FilterSet* previous = nullptr);

  // The first filter of the service that matches and has not expired, or null. It counts nothing.
  const Entry* first_match(const net::Packet& packet, ServiceId service, Instant now) const {
    return find_match(packet, service, now, [](const Entry&) { return true; });
  }

  // Counts the packet at each filter that it matches, up to the one that drops or passes it. Returns that
  // one, or null. Neither a filter that only observes nor a limit with room ends the search.
  [[gnu::always_inline]] const Entry* decide(const net::Packet& packet, ServiceId service, Instant now,
                                             unsigned worker) const {
    return find_match(packet, service, now,
                      [&](const Entry& entry) { return apply(entry, packet, now, worker); });
  }

  bool empty() const { return entries_.empty(); }
  std::span<const Entry> entries() const { return entries_; }
  // Both return null if there is none.
  const Entry* named(std::string_view name) const;
  const Entry* with_id(std::uint64_t id) const;

 private:
  // The patterns of some filters that follow each other, for one IP version.
  struct Group {
    struct Owner {
      std::size_t entry = 0;
      std::uint64_t patterns = 0;  // All of that filter's.
    };

    std::uint64_t patterns_for(ServiceId service) const {
      return service < by_service.size() ? by_service[service] : for_other_services;
    }

    std::vector<std::uint64_t> by_service;
    std::uint64_t for_other_services = 0;
    std::vector<Owner> owners;  // By pattern.
    Preselector preselector;
  };

  [[gnu::always_inline]] const Entry* find_match(const net::Packet& packet, ServiceId service, Instant now,
                                                 auto ends_search) const {
    const IpPacket ip = IpPacket::of(packet);
    for (const Group& group : groups_[ip.is_v4() ? 0 : 1]) {
      for (std::uint64_t left = group.preselector.narrow(ip, group.patterns_for(service)); left != 0;) {
        const Group::Owner& owner = group.owners[static_cast<unsigned>(__builtin_ctzll(left))];
        left &= ~owner.patterns;
        const Entry& entry = entries_[owner.entry];
        if (now < entry.filter.expires && entry.program->matches(ip) && ends_search(entry)) return &entry;
      }
    }
    return nullptr;
  }

  static bool apply(const Entry& entry, const net::Packet& packet, Instant now, unsigned worker);
  void add_group(bool is_v4, std::size_t& next, const config::ServiceMap& services);

  std::vector<Entry> entries_;
  std::array<std::vector<Group>, 2> groups_;  // IPv4, then IPv6.
};

}  // namespace seawall::filters
