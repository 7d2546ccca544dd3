#include <gtest/gtest.h>

#include <random>

#include "learning/client_history.hpp"
#include "support/scene.hpp"

namespace seawall::test {
namespace {

using namespace std::chrono_literals;

TEST(SampleSchedule, WeightsAddUpToTheEventsAndSamplesStayBoundedAtAnyRate) {
  std::mt19937 random{1};  // NOLINT(cert-msc*)
  const auto schedule = std::make_unique<engine::SampleSchedule>(400);
  double events = 0;
  double weights = 0;
  for (int change = 0; change < 30; ++change) {
    const unsigned rate = 1U << random() % 16;
    for (int period = 0; period < 4; ++period) {
      unsigned samples = 0;
      for (unsigned event = 0; event < rate; ++event) {
        const std::uint32_t weight = schedule->pick(7);
        weights += weight;
        samples += weight > 0 ? 1 : 0;
      }
      events += rate;
      EXPECT_LE(samples, 1000U);
      EXPECT_GE(samples, period < 2 ? 0 : std::min(rate, 300U));
      schedule->begin_period([](ServiceId) { return false; });
    }
  }
  EXPECT_NEAR(weights / events, 1, 0.05);
}

TEST(SampleSchedule, AnUrgentServiceIsSampledFullyAmongAThousand) {
  const auto schedule = std::make_unique<engine::SampleSchedule>(400);
  std::array<unsigned, 2> samples{};
  for (int period = 0; period < 4; ++period) {
    samples = {};
    for (ServiceId service = 0; service < 1000; ++service) {
      for (int event = 0; event < (service == 0 ? 20'000 : 20); ++event)
        samples[service == 0 ? 0 : 1] += schedule->pick(service) > 0 ? 1 : 0;
    }
    schedule->begin_period([](ServiceId service) { return service == 0; });
  }
  EXPECT_GT(samples[0], 350U);
  EXPECT_LT(samples[1], 1500U);
}

TEST(ClientHistory, OneTimeVisitorsPushOutNoRegularWhoLapsesAfterAWeek) {
  learning::ClientHistory history;
  const ClientId regular{address("192.0.2.1")};
  history.add({regular, 3}, 20, kStart);
  history.add({regular, 3}, 5, kStart + 30s);
  for (std::uint32_t visitor = 0; visitor < learning::ClientHistory::kMostClients + 10; ++visitor)
    history.add({ClientId{Address::v4(0x0a00'0000 + visitor)}, 3}, 1, kStart + 1min + 1ms * visitor);
  EXPECT_LT(history.records().size(), learning::ClientHistory::kMostClients);
  ASSERT_TRUE(history.renew_if_due(kStart + 1h));
  EXPECT_EQ(history.regulars_of(3), 1U);
  EXPECT_EQ(history.regulars()->allowance_of(regular, 3), 100U);
  EXPECT_EQ(history.regulars()->allowance_of(regular, 4), 0U);
  ASSERT_TRUE(history.renew_if_due(kStart + std::chrono::days{8}));
  EXPECT_EQ(history.regulars(), nullptr);
}

}  // namespace
}  // namespace seawall::test
