#pragma once

#include <cstdint>
#include <memory>

#include "history.hpp"
#include "seawall/base/huge_array.hpp"
#include "seawall/quota/digest.hpp"

namespace seawall::quota {

// One counter's entries, in the order of their latest increments. It doubles up to its capacity.
//
// A full counter's histories do not fit the cache, and waiting for one would be most of a check. So the index
// keeps an upper bound of each entry's count, which settles a check that is well within its limit, and the
// increment waits in a short queue while its history is fetched. Every read empties that queue first.
class CounterEntries {
 public:
  // Counts in `evictions` when it drops an entry that had not lapsed.
  CounterEntries(std::size_t capacity, std::uint64_t& evictions);

  void prefetch(Digest key) const;
  // Null if the key is absent.
  const History* find(Digest key);
  void add(Digest key, Tick now, std::uint32_t delta);
  // Adds, and tells whether the rate is then over the limit.
  bool add_and_check(Digest key, Tick now, std::uint32_t delta, Window window, Limit limit);

  std::size_t size() const { return size_; }
  bool is_idle(Tick now);

 private:
  // Entries are numbered from 1. Number 0 is "none" in the index, and closes the ring of links.
  using Number = std::uint32_t;

  static constexpr std::uint32_t kUnbounded = (1 << 26) - 1;
  static constexpr std::size_t kQueued = 8;

  struct Entry {
    Digest key = 0;
    History history;
  };
  struct Link {
    Number newer = 0;
    Number older = 0;
  };
  struct Cell {
    Digest key = 0;
    Number number = 0;
    std::uint32_t window_seconds : 6 = 0;
    std::uint32_t bound : 26 = kUnbounded;  // Of the count in that window, which time only lowers.
  };
  struct Increment {
    Number number = 0;
    std::uint32_t delta = 0;
    Tick tick = 0;
  };

  struct Storage {
    explicit Storage(std::size_t room);

    HugeArray<Entry> entries;
    HugeArray<Link> links;
    HugeArray<Cell> index;  // Linear probing, at most four fifths full.
  };

  std::size_t cell_of(Digest key) const;
  Cell& enqueue(Digest key, Tick now, std::uint32_t delta);
  void apply_oldest();
  void catch_up();
  Cell& insert(Digest key, Tick now);
  Number make_room(Tick now);
  void grow();
  void erase_cell(std::size_t hole);
  void unlink(Number number);
  void link_as_newest(Number number);

  std::size_t capacity_;
  std::uint64_t& evictions_;
  Number size_ = 0;
  std::unique_ptr<Storage> storage_;
  std::array<Increment, kQueued> queue_;
  std::size_t enqueued_ = 0;
  std::size_t applied_ = 0;
};

}  // namespace seawall::quota
