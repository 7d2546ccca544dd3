#pragma once

#include <mutex>

#include "admin/request_ranking.hpp"
#include "dataplane/dataplane.hpp"
#include "learning/learner.hpp"
#include "state/journal.hpp"

namespace seawall::admin {

// The daemon's Learner, with its file. What it has learnt reaches the lcores on top of the operator's
// snapshot. Any thread may use it.
class NodeLearning {
 public:
  // The sampled requests go to `ranking` too.
  NodeLearning(dataplane::Dataplane& dataplane, RequestRanking& ranking, std::filesystem::path file,
               Instant now);

  // In place of Dataplane::publish().
  void publish(std::shared_ptr<const rules::Snapshot> decided);
  // Call it every Learner::kPeriod.
  void review(Instant now);

  // Both throw Error if the file cannot be written.
  void save();
  void save_if_due(Instant now);
  const std::string& damage() const { return journal_.damage(); }

  // Lends the learner, whose reviews wait meanwhile.
  auto with(auto use) {
    const std::lock_guard lock{learner_mutex_};
    return use(learner_);
  }

 private:
  void publish_both();

  dataplane::Dataplane& dataplane_;
  // The locks are taken in this order.
  std::mutex file_mutex_;
  std::mutex publish_mutex_;
  std::mutex learner_mutex_;
  std::shared_ptr<const rules::Snapshot> decided_;
  learning::Learner learner_;
  state::Journal journal_;
  Instant started_;
  Instant next_save_;
};

}  // namespace seawall::admin
