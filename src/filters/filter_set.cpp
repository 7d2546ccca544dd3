#include "filters/filter_set.hpp"

#include <fmt/core.h>

#include "config/hosts.hpp"
#include "seawall/base/error.hpp"

namespace seawall::filters {

FilterSet::FilterSet(std::span<const config::Filter> filters, const config::ServiceMap& services,
                     const FilterSet* previous) {
  for (const config::Filter& filter : filters) {
    const Entry* before = previous != nullptr ? previous->named(filter.name) : nullptr;
    Entry& entry = entries_.emplace_back(Entry{filter, config::name_hash(filter.name)});
    entry.counters = before != nullptr ? before->counters : std::make_shared<FilterCounters>();
    try {
      const bool is_same = before != nullptr && before->filter.match == filter.match;
      entry.program = is_same ? before->program : std::make_shared<const Program>(filter.match);
    } catch (const Error& error) {
      throw Error(fmt::format("the filter {}: {}", filter.name, error.what()));
    }
  }
  for (const bool is_v4 : {true, false}) {
    for (std::size_t next = 0; next < entries_.size();) add_group(is_v4, next, services);
  }
}

// Takes as many filters from `next` on as fit.
void FilterSet::add_group(bool is_v4, std::size_t& next, const config::ServiceMap& services) {
  std::vector<const BytePattern*> patterns;
  std::vector<Group::Owner> owners;
  std::vector<std::uint64_t> by_service;
  std::uint64_t for_all = 0;
  for (; next < entries_.size(); ++next) {
    const Entry& entry = entries_[next];
    const std::vector<BytePattern>& own = entry.program->patterns(is_v4);
    if (own.empty()) continue;
    if (patterns.size() + own.size() > Preselector::kMostPatterns) break;
    const std::uint64_t bits = ((1ULL << own.size()) - 1) << patterns.size();
    for (const BytePattern& pattern : own) patterns.push_back(&pattern);
    owners.resize(patterns.size(), {next, bits});

    if (entry.filter.services.empty()) for_all |= bits;
    for (const std::string& name : entry.filter.services) {
      const config::Service* service = services.named(name);
      if (service == nullptr) continue;
      if (service->id >= by_service.size()) by_service.resize(service->id + 1U);
      by_service[service->id] |= bits;
    }
  }
  if (patterns.empty()) return;
  for (std::uint64_t& bits : by_service) bits |= for_all;
  groups_[is_v4 ? 0 : 1].push_back(
      {std::move(by_service), for_all, std::move(owners), Preselector{patterns, is_v4}});
}

// Returns whether the filter has the last word on the packet.
bool FilterSet::apply(const Entry& entry, const net::Packet& packet, Instant now, unsigned worker) {
  using enum config::FilterAction;
  const config::Filter& filter = entry.filter;
  const bool drops = filter.action == drop ||
                     (filter.action == limit && !entry.counters->take(filter.limit, second_of(now)));
  entry.counters->add(worker, packet.frame_size, drops);
  return !filter.observe && (drops || filter.action == pass);
}

const FilterSet::Entry* FilterSet::named(std::string_view name) const {
  const auto found =
      std::ranges::find_if(entries_, [&](const Entry& entry) { return entry.filter.name == name; });
  return found == entries_.end() ? nullptr : &*found;
}

const FilterSet::Entry* FilterSet::with_id(std::uint64_t id) const {
  const auto found = std::ranges::find(entries_, id, &Entry::id);
  return found == entries_.end() ? nullptr : &*found;
}

}  // namespace seawall::filters
