#include "admin/request_ranking.hpp"

#include <gtest/gtest.h>

namespace seawall::test {
namespace {

using admin::RequestRanking;

engine::RequestSample request_for(ServiceId service, const std::string& path, std::uint32_t weight,
                                  Reason reason = Reason::within_limits) {
  engine::RequestSample sample{.service = service, .weight = weight, .reason = reason};
  sample.method.assign("GET");
  sample.path.assign(path);
  return sample;
}

std::vector<RequestRanking::Row> paths_at(const RequestRanking& ranking, ServiceId service,
                                          std::uint32_t second) {
  return ranking.top(
      RequestRanking::By::path, [&](ServiceId id) { return id == service; }, 2, instant_of(second));
}

TEST(RequestRanking, SumsTheWeightsOfTheLastMinuteAtTheSelectedServices) {
  RequestRanking ranking;
  ranking.add(request_for(0, "/a", 10), instant_of(100));
  ranking.add(request_for(0, "/b", 10), instant_of(100));
  ranking.add(request_for(0, "/b", 20, Reason::rule_limit), instant_of(130));
  ranking.add(request_for(1, "/c", 1000), instant_of(130));
  const std::vector<RequestRanking::Row> rows = paths_at(ranking, 0, 131);
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(std::tie(rows[0].value, rows[0].total, rows[0].refused, rows[0].rate, rows[0].share),
            std::tuple("/b", 30U, 20U, 20U, 0.75));
  EXPECT_EQ(paths_at(ranking, 0, 160).at(0).total, 20);
  EXPECT_TRUE(paths_at(ranking, 0, 190).empty());
}

TEST(RequestRanking, MadeUpValuesHideNeitherACommonOneNorAnotherServices) {
  RequestRanking ranking;
  ranking.add(request_for(1, std::string(200, 'a'), 1), instant_of(100));
  for (int number = 0; number < 5000; ++number)
    ranking.add(request_for(0, number % 10 == 0 ? "/common" : std::to_string(number), 5), instant_of(100));
  ranking.add(request_for(2, "/", 1), instant_of(101));
  EXPECT_EQ(paths_at(ranking, 0, 101).at(0).value, "/common");
  EXPECT_DOUBLE_EQ(paths_at(ranking, 0, 101).at(0).share, 0.1);
  EXPECT_EQ(paths_at(ranking, 1, 101).at(0).value, std::string(128, 'a') + "...");
}

}  // namespace
}  // namespace seawall::test
