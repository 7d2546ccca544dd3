#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "history.hpp"
#include "seawall/base/huge_array.hpp"
#include "seawall/quota/digest.hpp"

namespace seawall::quota {

// One counter's histories by key. It doubles up to its capacity, and then drops the least recently
// incremented. A cell of the index gathers a second's increments, so most touch nothing else.
class CounterTable {
 public:
  // Counts in `evictions` when it drops an entry that had not lapsed.
  CounterTable(std::size_t capacity, std::uint64_t& evictions);

  void prefetch(Digest key) const { prefetch_lines(&storage_->index[home_of(key)], 2 * kCacheLine); }
  void add(Digest key, Tick now, std::uint32_t delta);
  // Null if the key is absent.
  const History* find(Digest key);

  // Keys with neighbouring homes form a group. When the groups double, group g splits into g and g +
  // groups().
  std::size_t groups() const { return storage_->index.size() / kHomesInGroup; }
  std::size_t group_of(Digest key) const { return home_of(key) / kHomesInGroup; }
  std::uint64_t highest_count(std::size_t group, Tick now, Window window);

  std::size_t size() const { return size_; }

 private:
  static constexpr std::size_t kHomesInGroup = 8;
  static constexpr unsigned kTicksInSecond = 10;
  static constexpr unsigned kBitsForTick = 6;
  static constexpr std::uint64_t kMostInTick = (1 << kBitsForTick) - 1;

  struct Cell {
    Digest key = 0;
    std::uint64_t turn = 0;      // Of its latest increment, among all of the table's. 0: the cell is free.
    std::uint64_t gathered = 0;  // For each tick of `second`, what its history does not have yet.
    std::uint32_t second = 0;
    std::uint32_t history = 0;
  };
  struct Candidate {
    std::uint64_t turn;
    Digest key;
  };
  struct Storage {
    explicit Storage(std::size_t room);

    HugeArray<History> histories;
    HugeArray<Cell> index;  // Linear probing, at most four fifths full.
  };

  std::size_t home_of(std::uint64_t position) const { return position & (storage_->index.size() - 1); }
  Cell& cell_of(Digest key);
  History& settled_history(Cell& cell);
  Cell& insert(Digest key, Tick now);
  std::uint32_t make_room(Tick now);
  Cell& oldest();
  void choose_candidates();
  void grow();
  void erase(const Cell& cell);

  std::size_t capacity_;
  std::uint64_t& evictions_;
  std::uint32_t size_ = 0;
  std::uint64_t turns_ = 0;
  std::unique_ptr<Storage> storage_;
  std::vector<Candidate> candidates_;  // The oldest entries when they were chosen, with the very oldest last.
};

}  // namespace seawall::quota
