#pragma once

#include <chrono>

#include "base/stat_counter.hpp"
#include "base/unit.hpp"
#include "seawall/base/time.hpp"

namespace seawall::engine {

// A sign that an origin is under strain.
enum class Symptom : std::uint8_t { unanswered_handshakes, slow_answers, errors, unanswered_stray };

inline constexpr std::array kSymptoms{Symptom::unanswered_handshakes, Symptom::slow_answers, Symptom::errors,
                                      Symptom::unanswered_stray};

constexpr std::string_view name_of(Symptom symptom) {
  constexpr std::array<std::string_view, kSymptoms.size()> names{"unanswered_handshakes", "slow_answers",
                                                                 "errors", "unanswered_stray"};
  return names[static_cast<std::size_t>(symptom)];
}

template <typename T>
using PerSymptom = EnumArray<Symptom, T, kSymptoms.size()>;

// One worker's counts of how one service's origin answers. Only their sums over all workers mean anything.
struct OriginHealth {
  // An answer is slow if it has not begun by then.
  static constexpr Duration kSlowAfter = std::chrono::milliseconds{500};
  // A stray packet is answered by the origin's stack, which is much quicker.
  static constexpr Duration kUnansweredAfter = std::chrono::milliseconds{100};

  void count(Symptom symptom, std::uint64_t all, std::uint64_t showing_it) {
    cases[symptom].add(all);
    bad[symptom].add(showing_it);
  }
  // A SYN has gone to the origin, or its answer has come. The two may be seen by different workers.
  void count_handshake(bool answered) {
    answered ? bad[Symptom::unanswered_handshakes].subtract() : count(Symptom::unanswered_handshakes, 1, 1);
  }

  PerSymptom<StatCounter> cases;
  PerSymptom<StatCounter> bad;
  StatCounter clients_connected;  // Handshakes that clients completed, with the origin or with Seawall.
};

}  // namespace seawall::engine
