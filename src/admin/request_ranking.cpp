#include "admin/request_ranking.hpp"

#include <ranges>

namespace seawall::admin {

void RequestRanking::add(const engine::RequestSample& sample, Instant now) {
  const std::lock_guard lock{mutex_};
  const std::uint32_t second = second_of(now);
  if (seconds_.empty() || seconds_.back().second < second) {
    if (!seconds_.empty()) keep_commonest(seconds_.back());
    seconds_.push_back({second});
    while (seconds_.front().second + kSeconds <= second) seconds_.pop_front();
  }
  const auto count = [&](By by, const auto& text) {
    Tally& tally = seconds_.back().tallies[{by, sample.service}];
    Counts& counts = tally.values[std::string{text.view()}.append(text.is_cut() ? "..." : "")];
    tally.total += sample.weight;
    counts.total += sample.weight;
    if (!passes(sample.reason)) counts.refused += sample.weight;
  };
  if (!sample.ja4.view().empty()) count(By::ja4, sample.ja4);
  if (sample.method.view().empty()) return;
  count(By::path, sample.path);
  count(By::user_agent, sample.user_agent);
}

// Each service has an equal part, so a flood of made-up values at one hides nothing at another.
void RequestRanking::keep_commonest(Second& second) {
  constexpr std::size_t values_in_all = 1500;
  const std::size_t most =
      std::max<std::size_t>(values_in_all / std::max<std::size_t>(second.tallies.size(), 1), 3);
  for (auto& [key, tally] : second.tallies) {
    if (tally.values.size() <= most) continue;
    std::vector<std::pair<std::string, Counts>> values{tally.values.begin(), tally.values.end()};
    const auto end = values.begin() + static_cast<std::ptrdiff_t>(most);
    std::ranges::nth_element(values, end, std::greater{}, [](const auto& one) { return one.second.total; });
    tally.values = decltype(tally.values)(values.begin(), end);
  }
}

std::vector<RequestRanking::Row> RequestRanking::top(By by, const std::function<bool(ServiceId)>& is_selected,
                                                     std::size_t most, Instant now) const {
  const std::lock_guard lock{mutex_};
  std::map<std::pair<ServiceId, std::string_view>, Row> sums;
  std::uint64_t all = 0;
  for (const Second& second : seconds_) {
    if (second.second + kSeconds <= second_of(now)) continue;
    for (const auto& [key, tally] : second.tallies) {
      if (key.first != by || !is_selected(key.second)) continue;
      all += tally.total;
      for (const auto& [value, counts] : tally.values) {
        Row& row = sums[{key.second, value}];
        row.total += counts.total;
        row.refused += counts.refused;
        if (second.second + 1 == second_of(now)) row.rate = counts.total;
      }
    }
  }

  std::vector<std::pair<std::pair<ServiceId, std::string_view>, Row>> ranked{sums.begin(), sums.end()};
  std::ranges::stable_sort(ranked, std::greater{}, [](const auto& one) { return one.second.total; });
  std::vector<Row> rows;
  for (auto& [key, row] : ranked | std::views::take(most)) {
    row.service = key.first;
    row.value = key.second;
    row.share = static_cast<double>(row.total) / static_cast<double>(all);
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace seawall::admin
