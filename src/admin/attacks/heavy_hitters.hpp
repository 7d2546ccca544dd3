#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace seawall::admin {

// The heaviest keys of a stream, in bounded memory. As in Space-Saving, a new key ranks above all that have
// been dropped, so a late one can still win. The counts leave that lead out, and are lower bounds.
template <typename Key>
class HeavyHitters {
 public:
  static constexpr std::size_t kKept = 128;

  struct Row {
    Key key{};
    std::uint64_t count = 0;
    std::uint64_t marked = 0;  // The part of `count` that was added with `is_marked`.
  };

  void add(const Key& key, std::uint64_t count, bool is_marked = false) {
    if (entries_.size() >= 2 * kKept) drop_lightest();
    Entry& entry = entries_.try_emplace(key, Entry{.lead = lead_}).first->second;
    entry.count += count;
    if (is_marked) entry.marked += count;
    total_ += count;
  }

  // The heaviest first.
  std::vector<Row> top(std::size_t most) const {
    std::vector<std::pair<std::uint64_t, const typename Entries::value_type*>> ranked;
    for (const auto& item : entries_) ranked.emplace_back(item.second.count, &item);
    std::ranges::stable_sort(ranked,
                             [](const auto& one, const auto& other) { return one.first > other.first; });
    ranked.resize(std::min(most, ranked.size()));
    std::vector<Row> rows;
    rows.reserve(ranked.size());
    for (const auto& [count, item] : ranked) rows.push_back({item->first, count, item->second.marked});
    return rows;
  }

  std::uint64_t total() const { return total_; }

 private:
  struct Entry {
    std::uint64_t lead = 0;
    std::uint64_t count = 0;
    std::uint64_t marked = 0;
  };
  using Entries = std::map<Key, Entry>;

  void drop_lightest() {
    std::vector<std::uint64_t> ranks;
    for (const auto& [key, entry] : entries_) ranks.push_back(entry.lead + entry.count);
    std::ranges::nth_element(ranks, ranks.begin() + kKept, std::greater{});
    lead_ = ranks[kKept];
    std::erase_if(entries_, [&](const auto& item) { return item.second.lead + item.second.count <= lead_; });
  }

  Entries entries_;
  std::uint64_t lead_ = 0;
  std::uint64_t total_ = 0;
};

}  // namespace seawall::admin
