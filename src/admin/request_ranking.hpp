#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/sampling/samples.hpp"
#include "seawall/base/time.hpp"

namespace seawall::admin {

// The commonest fingerprints, paths and user agents of the last minute, estimated from weighted samples. Any
// thread may use it.
class RequestRanking {
 public:
  enum class By : std::uint8_t { ja4, path, user_agent };
  static constexpr std::uint32_t kSeconds = 60;

  struct Row {
    ServiceId service = kNoService;
    std::string value;  // As the client sent it, so any bytes. One that was cut off ends in "...".
    std::uint64_t total = 0;
    std::uint64_t refused = 0;
    std::uint64_t rate = 0;  // In the last whole second.
    double share = 0;        // Of all that the selected services had.
  };

  void add(const engine::RequestSample& sample, Instant now);
  // The highest total comes first.
  std::vector<Row> top(By by, const std::function<bool(ServiceId)>& is_selected, std::size_t most,
                       Instant now) const;

 private:
  struct Counts {
    std::uint64_t total = 0;
    std::uint64_t refused = 0;
  };
  struct Tally {
    std::uint64_t total = 0;  // Also of the values that were not kept.
    std::unordered_map<std::string, Counts> values;
  };
  struct Second {
    std::uint32_t second = 0;
    std::map<std::pair<By, ServiceId>, Tally> tallies;
  };

  static void keep_commonest(Second& second);

  mutable std::mutex mutex_;
  std::deque<Second> seconds_;
};

}  // namespace seawall::admin
