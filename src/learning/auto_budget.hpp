#pragma once

#include "engine/telemetry.hpp"
#include "learning/strain.hpp"

namespace seawall::learning {

// One budget of one service, or of the sum of the services. It learns the baseline, says when a defence is
// needed below the configured ceiling, and how much may pass during it.
class AutoBudget {
 public:
  // What is known from elsewhere at a review.
  struct Situation {
    double ceiling = 0;  // Per second.
    bool is_typed = false;
    bool is_defending = false;
    bool is_in_carpet = false;
    bool was_attacked = false;  // Any of the service's budgets has shown an attack within a minute.
  };

  explicit AutoBudget(Flood flood) : flood_(flood) {}

  // Call it about ten times a second, with what has happened since the last call.
  void review(const Counts& step, const Situation& situation, Instant now);
  void restore(const Baseline::Memory& baseline, const Strain::Memory& strain, Instant now);

  engine::Alarm alarm() const { return alarm_; }
  // Per second. 0: the configured ceiling.
  double allowance() const { return allowance_; }
  double rate() const { return rate_; }
  // Above this rate, strain starts a defence.
  double threshold() const;
  bool has_risen() const { return rate_ > threshold(); }
  // What started the alarm, or has last renewed it.
  std::optional<Symptom> symptom() const { return symptom_; }
  Instant last_strained() const { return last_strained_; }
  // Since the last calm time.
  bool has_passed_ceiling() const { return has_passed_ceiling_; }
  // Whether the latest review saw more sign of an attack than a high rate.
  bool shows_attack() const { return shows_attack_; }
  // Whether the carpet over the node began the current defence.
  bool is_carpeted() const { return is_carpeted_; }
  // Whether there has been enough calm time to compare a flood with.
  bool knows_calm() const { return baseline_.memory().calm_seconds >= 30; }
  const Baseline& baseline() const { return baseline_; }
  const Strain& strain() const { return strain_; }
  const RecentCounts& recent() const { return recent_; }

 private:
  bool is_flooded(const Counts& second, bool is_strained, bool is_defending, Instant now) const;
  void note_strain(Symptom symptom, Instant now);
  void adjust_allowance(const Counts& step, const Situation& situation, bool is_strained, Instant now);

  Flood flood_;
  Baseline baseline_;
  Strain strain_;
  RecentCounts recent_;
  double rate_ = 0;
  engine::Alarm alarm_ = engine::Alarm::none;
  double allowance_ = 0;
  std::optional<Symptom> symptom_;
  bool has_passed_ceiling_ = false;
  bool shows_attack_ = false;
  bool is_carpeted_ = false;
  bool was_active_ = false;  // There was an alarm or a defence at the last review.
  bool was_calm_ = true;
  std::uint64_t reviews_alike_ = 0;  // Since calm time began or ended.
  Instant last_not_slow_;
  Instant last_strained_;
  unsigned relapses_ = 0;  // How often the strain has come back.
};

}  // namespace seawall::learning
