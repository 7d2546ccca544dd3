#pragma once

#include "seawall/engine/worker_state.hpp"

namespace seawall::engine {

// Packets outside any known connection. They may be forged, so their excess is dropped and never strikes.
class Strays {
 public:
  explicit Strays(WorkerState& state) : state_(state) {}

  [[gnu::always_inline]] Reason judge(const Arrival& arrival) {
    arrival.stats->stray.add();
    if (arrival.exempt) return Reason::within_limits;
    if (const auto excess = state_.unproven.charge_bytes(arrival)) return excess->reason();
    return judge_counted(arrival, state_.unproven.charge(arrival, {Unit::packets}));
  }

  // The rest of that, for a packet that has been held against `packets`.
  [[gnu::always_inline]] Reason judge_counted(const Arrival& arrival, const std::optional<Excess>& excess) {
    if (excess) [[unlikely]] {
      if (const Reason reason = judge_excess(arrival, *excess); !passes(reason)) return reason;
    }

    const bool tcp = arrival.packet.kind == wire::Kind::tcp;
    const bool answer = !tcp && may_answer_origin(arrival.who) && answers_origin(arrival);
    const bool flooded = !answer && arrival.gauge(Flood::stray).spend(1);
    if (tcp) return judge_tcp(arrival, flooded);
    if (flooded || state_.is_challenging(arrival)) [[unlikely]]
      return judge_in_defence(arrival, answer, flooded);
    return Reason::within_limits;
  }

  // Counts what a TCP segment looks like by itself, so that going untracked gains a client nothing.
  Reason judge_payload(const Arrival& arrival);

  // The origin sent something other than TCP, which may be answered.
  void learn(const Note& note, const Identity& who);
  // False means that the origin has sent this client nothing of late.
  bool may_answer_origin(const Identity& who) const {
    const std::uint8_t stamp = spoken_to_[who.client_hash % spoken_to_.size()];
    return stamp != 0 && static_cast<std::uint8_t>(stamp_now() - stamp) <= 4;
  }
  table::Key answer_key(const Arrival& arrival) const;

 private:
  // In steps of 32 seconds that count two each, so that it is never 0.
  std::uint8_t stamp_now() const { return static_cast<std::uint8_t>(state_.turn.second >> 4 | 1); }
  bool answers_origin(const Arrival& arrival);
  Reason judge_excess(const Arrival& arrival, Excess excess);
  Reason judge_tcp(const Arrival& arrival, bool flooded);
  Reason judge_in_defence(const Arrival& arrival, bool answer, bool flooded);

  struct Trickles {
    Pacer declared_udp;
    Pacer repeated_tcp;
  };

  WorkerState& state_;
  std::array<std::uint8_t, 1 << 15> spoken_to_{};
  std::array<Trickles, kMaxServices> trickles_;
};

}  // namespace seawall::engine
