#include "learning/auto_budget.hpp"

#include <gtest/gtest.h>

#include "support/scene.hpp"

namespace seawall::test {
namespace {

using engine::Alarm;
using engine::Symptom;
using namespace std::chrono_literals;

// Plays the workers and BudgetMonitor to one `requests` budget.
class LearntBudget : public testing::Test {
 protected:
  struct Traffic {
    double rate = 0;
    double slow_share = 0;  // Of what reaches the origin.
    double capacity = 1e9;  // Above it every answer is slow.
    bool is_api =
        false;  // A defence holds it to the allowance. Otherwise it challenges all but 100 a second.
  };

  void run(Duration span, Traffic traffic, Duration step = 100ms) {
    const double seconds = in_seconds(step);
    for (const Instant end = now + span; now < end; now += step) {
      const double room = traffic.is_api ? (budget.allowance() > 0 ? budget.allowance() : 1e9) : 100;
      passing = is_defending() ? std::min(traffic.rate, room) : traffic.rate;
      learning::Counts counts{seconds, traffic.rate * seconds, (traffic.rate - passing) * seconds};
      if (traffic.is_api) counts.by_ceiling = counts.held_back;
      counts.cases[Symptom::slow_answers] = passing * seconds;
      counts.bad[Symptom::slow_answers] =
          passing * seconds * (passing > traffic.capacity ? 1 : traffic.slow_share);
      budget.review(counts, {.ceiling = 500'000, .is_typed = is_typed, .is_defending = is_defending()}, now);
      if (budget.alarm() == Alarm::none) continue;
      defences += is_defending() ? 0 : 1;
      last_alarm = now;
    }
  }
  bool is_defending() const { return now - last_alarm < 10s; }

  learning::AutoBudget budget{Flood::requests};
  Instant now = kStart;
  Instant last_alarm;
  bool is_typed = false;
  double passing = 0;
  int defences = 0;
};

TEST_F(LearntBudget, ARiseWithStrainRaisesTheAlarmAndEitherAloneDoesNot) {
  run(2min, {300});
  EXPECT_NEAR(budget.baseline().peak(), 300, 1);
  run(5s, {400, 0.9});
  run(2s, {400});
  run(5s, {3000});
  EXPECT_EQ(defences, 0);
  run(300ms, {3000, 0.9});
  EXPECT_EQ(budget.alarm(), Alarm::strain);
  EXPECT_EQ(budget.symptom(), Symptom::slow_answers);
}

TEST_F(LearntBudget, BeforeAnythingIsLearntStrainAndASteepRiseAreEnough) {
  run(1s, {5});
  run(400ms, {2000, 0, 500});
  EXPECT_EQ(defences, 1);
}

TEST_F(LearntBudget, ATypedBudgetRaisesNoAlarm) {
  is_typed = true;
  run(2min, {300});
  run(5s, {30'000, 1});
  EXPECT_EQ(defences, 0);
  EXPECT_EQ(budget.allowance(), 0);
}

TEST_F(LearntBudget, AnOriginThatIsAlwaysSlowIsNotUnderStrain) {
  run(2min, {50, 0.8});
  run(1min, {3000, 0.8});
  EXPECT_EQ(defences, 0);
}

TEST_F(LearntBudget, LongPollsThatBeginAtAnIdleServiceAreSoonServedWhole) {
  run(20min, {0}, 1s);
  run(45s, {300, 1, 1e9, true});
  EXPECT_FALSE(is_defending());
  run(20min, {300, 1, 1e9, true}, 1s);
  EXPECT_EQ(defences, 1);
}

TEST_F(LearntBudget, NeitherAFloodNorItsBuildUpIsLearnt) {
  run(30min, {300}, 1s);
  for (int rate = 400; rate < 6000; rate += 100) run(3s, {static_cast<double>(rate), 0, 5000});
  EXPECT_EQ(defences, 1);
  run(2min, {40'000, 0, 5000});
  run(30min, {300}, 1s);
  EXPECT_FALSE(is_defending());
  EXPECT_NEAR(budget.baseline().peak(), 300, 1);
}

TEST_F(LearntBudget, APeakIsForgottenAfterSevenDays) {
  run(20min, {3000}, 1s);
  run(std::chrono::days{6}, {300}, 5min);
  EXPECT_NEAR(budget.baseline().peak(), 3000, 1);
  run(26h, {300}, 5min);
  EXPECT_NEAR(budget.baseline().peak(), 300, 1);
}

TEST_F(LearntBudget, ARushOfProgramsIsSoonServedWholeAfterAHiccup) {
  run(15min, {300}, 1s);
  run(1s, {3000, 1, 1e9, true});
  EXPECT_NEAR(passing, 600, 1);
  run(15s, {3000, 0, 1e9, true});
  EXPECT_EQ(passing, 3000);
  run(15s, {3000, 0, 1e9, true});
  EXPECT_FALSE(is_defending());
}

TEST_F(LearntBudget, TheChallengeIsLiftedOnTrialAndLessOftenIfTheStrainReturns) {
  run(15min, {300}, 1s);
  run(4min, {40'000, 0, 5000});
  EXPECT_EQ(defences, 1);
  run(10min, {40'000, 0, 5000});
  EXPECT_EQ(defences, 2);
  run(2min, {40'000});
  EXPECT_FALSE(is_defending());
}

}  // namespace
}  // namespace seawall::test
