#pragma once

#include <memory>
#include <vector>

#include "seawall/engine/engine.hpp"
#include "seawall/responder/responder.hpp"

namespace seawall::responder {

// One worker and one slow path joined as the daemon joins them, a frame at a time, on the caller's clock.
class Simulator : private FrameSink {
 public:
  struct Sent {
    wire::Toward heading;
    std::vector<std::uint8_t> bytes;
  };

  // Good until the next call.
  struct Step {
    engine::Verdict verdict;
    std::vector<Sent> replies;
    std::vector<engine::Standing> events;
    std::vector<engine::Alarm> alarms;

    bool forwarded() const { return verdict.action == engine::Action::forward; }
  };

  explicit Simulator(const policy::Config& config, const Seed& seed = {0x5ea, 0xa11});

  // A frame to a service came from outside, and one from a service came from inside.
  wire::Toward heading_of(Bytes frame) const;

  // Time never runs backwards here: an earlier `now` counts as the latest so far.
  const Step& feed(Bytes frame, wire::Toward heading, Instant now);
  const Step& feed(Bytes frame, Instant now) { return feed(frame, heading_of(frame), now); }
  // Only lets time pass.
  const Step& wait_until(Instant now);
  // Runs the slow path's timers and discards what they send.
  void skip_repeats_until(Instant now);

  policy::Snapshot& snapshot() { return snapshot_; }
  engine::Engine& engine() { return *engine_; }
  const engine::Stats& stats() const { return engine_->stats(); }
  const Stats& slow_path_stats() const { return responder_.stats(); }
  // As if the ring to the slow path were full.
  void stall_slow_path(bool stalled) { stalled_ = stalled; }

 private:
  std::span<std::uint8_t> reserve() override;
  void commit(std::size_t size) override;
  bool admit(const engine::Pass& pass) override;
  void collect();
  void shake_hands();

  policy::Snapshot snapshot_;
  std::unique_ptr<engine::Engine> engine_;
  std::unique_ptr<engine::Output> out_ = std::make_unique<engine::Output>();
  engine::BudgetJudge judge_{{&engine_->gauges()}};
  Responder responder_;
  Instant now_;
  Step step_;
  bool stalled_ = false;
};

}  // namespace seawall::responder
