#pragma once

#include <memory>
#include <vector>

#include "engine/engine.hpp"
#include "learning/learner.hpp"
#include "slowpath/inspected_refusals.hpp"
#include "slowpath/responder.hpp"

namespace seawall::slowpath {

// One worker, one slow path and the learning, joined as in the daemon, for `replay` and tests. It takes a
// frame at a time, on the caller's clock.
class Simulator : private FrameSink {
 public:
  struct Sent {
    net::Toward heading;
    std::vector<std::uint8_t> bytes;
  };

  // What one call brought about. It is valid until the next call.
  struct Step {
    engine::Verdict verdict;
    std::vector<std::uint8_t> frame;  // The one that was fed, as it is forwarded.
    std::vector<Sent> replies;
    std::vector<engine::EscalationState> events;
    std::vector<engine::DefenceEvent> alarms;

    bool forwarded() const { return verdict.action == engine::Action::forward; }
  };

  // With `sibling`, the two share the rules' counts, as the workers of one daemon do.
  explicit Simulator(const config::Config& config, const Simulator* sibling = nullptr);

  // A frame to a service came from outside, and one from a service came from inside.
  net::Toward heading_of(Bytes frame) const;

  // Time never runs backwards here: an earlier `now` counts as the latest so far.
  const Step& feed(Bytes frame, net::Toward heading, Instant now);
  const Step& feed(Bytes frame, Instant now) { return feed(frame, heading_of(frame), now); }
  // Only lets time pass.
  const Step& wait_until(Instant now);
  // Runs the slow path's timers and discards what they send.
  void skip_retransmissions_until(Instant now);

  // Without this the inspector is down. The memory is for one worker, slow path and thread, and `refusals` is
  // the ring from the worker to the slow path.
  void attach_inspector(const engine::InspectorMemory& memory, engine::MessageRing::Memory& refusals);
  // Takes a burst each of the attached inspector's packets and messages.
  const Step& serve_inspector(Instant now);

  // As the daemon does before a bypass or a stop, or when the inspector has ended.
  const Step& reset_spliced(engine::Spliced which = engine::Spliced::all);
  // As a restart does. The simulator has the same table sizes, and is not fed again.
  void take_splices_from(Simulator& earlier);

  rules::Snapshot& snapshot() { return snapshot_; }
  const rules::RuleLimiter& rule_limiter() const { return *rule_limiter_; }
  engine::Engine& engine() { return *engine_; }
  learning::Learner& learner() { return learner_; }
  const engine::WorkerStats& stats() const { return engine_->stats(); }
  const Stats& slow_path_stats() const { return responder_.stats(); }
  // As if the ring to the slow path were full.
  void stall_slow_path(bool stalled) { stalled_ = stalled; }

 private:
  static constexpr Seed kSeed{0x5ea, 0xa11};

  std::span<std::uint8_t> reserve() override;
  void commit(std::size_t size) override;
  bool report_verified(const engine::SolvedChallenge& pass) override;
  void collect();

  rules::Snapshot snapshot_;
  std::shared_ptr<rules::RuleLimiter> rule_limiter_;
  engine::SharedSplices splices_;
  std::unique_ptr<engine::Engine> engine_;
  std::unique_ptr<engine::BurstOutput> out_ = std::make_unique<engine::BurstOutput>();
  engine::BudgetMonitor budget_monitor_{{&engine_->budget_counters()}};
  learning::Learner learner_{std::array{engine_->view()}};
  Instant next_learning_;
  Responder responder_;
  InspectedRefusals inspected_refusals_{{}, {}};
  Instant now_;
  Step step_;
  bool stalled_ = false;
};

}  // namespace seawall::slowpath
