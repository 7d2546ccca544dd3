#include "counter_entries.hpp"

#include <bit>
#include <utility>

#include "seawall/base/prefetch.hpp"

namespace seawall::quota {

CounterEntries::Storage::Storage(std::size_t room)
    : entries(room + 1), links(room + 1), index(std::bit_ceil(room + room / 4 + 1)) {}

CounterEntries::CounterEntries(std::size_t capacity, std::uint64_t& evictions)
    : capacity_(capacity),
      evictions_(evictions),
      storage_(std::make_unique<Storage>(std::min<std::size_t>(capacity, 16))) {}

void CounterEntries::prefetch(Digest key) const {
  for (const std::size_t ahead : {std::size_t{0}, kCacheLine / sizeof(Cell)}) {
    prefetch_line(&storage_->index[(key + ahead) & (storage_->index.size() - 1)]);
  }
}

// The key's cell, or the free one where it belongs.
inline std::size_t CounterEntries::cell_of(Digest key) const {
  const HugeArray<Cell>& index = storage_->index;
  const std::size_t mask = index.size() - 1;
  std::size_t at = key & mask;
  while (index[at].key != key && index[at].number != 0) at = (at + 1) & mask;
  return at;
}

const History* CounterEntries::find(Digest key) {
  catch_up();
  const Number number = storage_->index[cell_of(key)].number;
  return number == 0 ? nullptr : &storage_->entries[number].history;
}

void CounterEntries::add(Digest key, Tick now, std::uint32_t delta) {
  enqueue(key, now, delta);
}

bool CounterEntries::add_and_check(Digest key, Tick now, std::uint32_t delta, Window window, Limit limit) {
  const auto seconds = static_cast<std::uint32_t>(window.length().count());
  const std::uint64_t too_many = (std::uint64_t{limit.per_second()} + 1) * seconds;
  Cell& cell = enqueue(key, now, delta);
  if (cell.window_seconds == seconds && cell.bound < std::min<std::uint64_t>(too_many, kUnbounded))
    return false;

  catch_up();
  const std::uint64_t count = storage_->entries[cell.number].history.count(now, window);
  cell.window_seconds = seconds;
  cell.bound = std::min<std::uint64_t>(count, kUnbounded);
  return count >= too_many;
}

inline CounterEntries::Cell& CounterEntries::enqueue(Digest key, Tick now, std::uint32_t delta) {
  // First, so that this work overlaps with the index's arrival.
  if (enqueued_ - applied_ == kQueued) apply_oldest();
  Cell& found = storage_->index[cell_of(key)];
  Cell& cell = found.number != 0 ? found : insert(key, now);
  cell.bound = std::min(cell.bound + delta, kUnbounded);
  queue_[enqueued_++ % kQueued] = {cell.number, delta, now};

  const auto* entry = reinterpret_cast<const char*>(&storage_->entries[cell.number]);
  for (const std::size_t offset : {std::size_t{0}, kCacheLine, 2 * kCacheLine, sizeof(Entry) - 1})
    prefetch_line(entry + offset);
  prefetch_line(&storage_->links[cell.number]);
  return cell;
}

void CounterEntries::apply_oldest() {
  const Increment& increment = queue_[applied_++ % kQueued];
  storage_->entries[increment.number].history.add(increment.tick, increment.delta);
  unlink(increment.number);
  link_as_newest(increment.number);
}

void CounterEntries::catch_up() {
  while (applied_ != enqueued_) apply_oldest();
}

bool CounterEntries::is_idle(Tick now) {
  catch_up();
  return size_ == 0 || storage_->entries[storage_->links[0].older].history.has_lapsed(now);
}

CounterEntries::Cell& CounterEntries::insert(Digest key, Tick now) {
  catch_up();
  const Number number = make_room(now);
  storage_->entries[number] = {.key = key};
  link_as_newest(number);
  return storage_->index[cell_of(key)] = {key, number};
}

CounterEntries::Number CounterEntries::make_room(Tick now) {
  const Number oldest = storage_->links[0].newer;
  const bool lapsed = oldest != 0 && storage_->entries[oldest].history.has_lapsed(now);
  if (!lapsed && size_ < capacity_) {
    if (size_ + 1 == storage_->entries.size()) grow();
    return ++size_;
  }
  if (!lapsed) ++evictions_;
  erase_cell(cell_of(storage_->entries[oldest].key));
  unlink(oldest);
  return oldest;
}

void CounterEntries::grow() {
  const auto smaller =
      std::exchange(storage_, std::make_unique<Storage>(std::min<std::size_t>(capacity_, 2 * size_)));
  std::ranges::copy(smaller->entries, storage_->entries.begin());
  std::ranges::copy(smaller->links, storage_->links.begin());
  for (const Cell& cell : smaller->index) {
    if (cell.number != 0) storage_->index[cell_of(cell.key)] = cell;
  }
}

// Moves later cells back, so that no probe stops short at the hole.
void CounterEntries::erase_cell(std::size_t hole) {
  HugeArray<Cell>& index = storage_->index;
  const std::size_t mask = index.size() - 1;
  for (std::size_t at = (hole + 1) & mask; index[at].number != 0; at = (at + 1) & mask) {
    if (((at - index[at].key) & mask) >= ((at - hole) & mask)) {
      index[hole] = index[at];
      hole = at;
    }
  }
  index[hole] = {};
}

inline void CounterEntries::unlink(Number number) {
  HugeArray<Link>& links = storage_->links;
  const Link link = links[number];
  links[link.newer].older = link.older;
  links[link.older].newer = link.newer;
}

inline void CounterEntries::link_as_newest(Number number) {
  HugeArray<Link>& links = storage_->links;
  links[number] = {.newer = 0, .older = links[0].older};
  links[links[0].older].newer = number;
  links[0].older = number;
}

}  // namespace seawall::quota
