#include "seawall/quota/ledger.hpp"

namespace seawall::quota {

// One writer and one reader. Each releases its own position after touching the items, and acquires the
// other's.
struct Ledger::Queue {
  HugeArray<Debt> items{kDebtsPerWorker};
  alignas(kCacheLine) std::atomic<std::size_t> written{0};
  alignas(kCacheLine) std::atomic<std::size_t> read{0};
};

Ledger::Ledger(std::size_t keys, unsigned workers, const Seed& seed)
    : counts_(keys, seed), queues_(workers + 1) {}

Ledger::~Ledger() = default;

void Ledger::owe(unsigned worker, const Debt& debt) {
  const bool is_worker = worker < queues_.size() - 1;
  const auto lock = is_worker ? std::unique_lock<std::mutex>{} : std::unique_lock{last_queue_mutex_};
  Queue& queue = is_worker ? queues_[worker] : queues_.back();
  const std::size_t written = queue.written.load(std::memory_order_relaxed);
  if (written - queue.read.load(std::memory_order_acquire) == kDebtsPerWorker) {
    debts_lost.fetch_add(1, std::memory_order_relaxed);
    return;
  }
  queue.items[written % kDebtsPerWorker] = debt;
  queue.written.store(written + 1, std::memory_order_release);
}

void Ledger::collect(const std::function<void(const Debt&)>& take) {
  for (Queue& queue : queues_) {
    const std::size_t written = queue.written.load(std::memory_order_acquire);
    for (std::size_t at = queue.read.load(std::memory_order_relaxed); at != written; ++at) {
      take(queue.items[at % kDebtsPerWorker]);
    }
    queue.read.store(written, std::memory_order_release);
  }
}

}  // namespace seawall::quota
