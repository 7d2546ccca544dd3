#pragma once

#include <array>
#include <unordered_map>
#include <utility>

#include "engine/inspection/messages.hpp"
#include "engine/sampling/origin_health.hpp"

namespace seawall::inspector {

// Counts how one service's origin answers the requests of one thread. The requests that wait are counted by
// the tick in which they were sent, so none needs a timer of its own.
class OriginTally {
 public:
  static constexpr Duration kTick = std::chrono::milliseconds{50};

  // A request that the origin has yet to answer. If it is dropped in good time, it counts for nothing.
  class Wait {
   public:
    Wait() = default;
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait() { drop(); }

    // Once the request is whole, since an upload's time is not the origin's. Only the first call counts.
    void begin(OriginTally* tally) {
      if (tally == nullptr || std::exchange(has_begun_, true)) return;
      tally_ = tally;
      ++tally->waiting_in(tick_ = tally->tick_);
    }
    // For the head of the final response, or for want of a connection. The request need not be whole.
    void end(OriginTally* tally, bool has_failed) {
      if (tally == nullptr) return;
      has_begun_ = true;
      tally->counts_.prompt += drop() && !has_failed ? 1 : 0;
      ++(has_failed ? tally->counts_.failed : tally->counts_.served);
    }
    // True if it was waiting, and had not been counted as slow.
    bool drop() {
      OriginTally* tally = std::exchange(tally_, nullptr);
      if (tally == nullptr || tally->tick_ - tick_ >= kTicksKept) return false;
      --tally->waiting_in(tick_);
      return true;
    }
    void reset() {
      drop();
      has_begun_ = false;
    }

   private:
    OriginTally* tally_ = nullptr;
    std::uint32_t tick_ = 0;
    bool has_begun_ = false;
  };

  // Begins the next tick, and returns what has been counted in the last.
  engine::OriginAnswers next_tick() {
    counts_.slow = std::exchange(waiting_in(++tick_), 0);
    return std::exchange(counts_, {});
  }

 private:
  // A request is sent at any time within its tick, hence one more.
  static constexpr std::uint32_t kTicksKept = engine::OriginHealth::kSlowAfter / kTick + 1;

  std::uint32_t& waiting_in(std::uint32_t tick) { return waiting_[tick % kTicksKept]; }

  std::array<std::uint32_t, kTicksKept> waiting_{};
  std::uint32_t tick_ = 0;
  engine::OriginAnswers counts_;
};

// One thread's tallies. They must outlive its relays.
class OriginTallies {
 public:
  OriginTally& of(ServiceId service) { return tallies_[service]; }

  // Call it at each poll. A thread that is held up makes one tick of that time, and so does not take its own
  // delay for the origin's.
  void report_if_due(Instant now, auto send) {
    if (!is_due(next_tick_, OriginTally::kTick, now)) return;
    for (auto& [service, tally] : tallies_) {
      engine::OriginAnswers answers = tally.next_tick();
      answers.service = service;
      if (answers.served + answers.failed + answers.slow > 0) send(answers);
    }
  }

 private:
  std::unordered_map<ServiceId, OriginTally> tallies_;
  Instant next_tick_;
};

}  // namespace seawall::inspector
