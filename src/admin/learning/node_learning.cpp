#include "admin/learning/node_learning.hpp"

#include "admin/learning/learning_records.hpp"

namespace seawall::admin {
namespace {

constexpr Duration kFirstSaveAfter = std::chrono::minutes{1};
constexpr Duration kLongestBetweenSaves = std::chrono::minutes{15};

}  // namespace

NodeLearning::NodeLearning(dataplane::Dataplane& dataplane, RequestRanking& ranking,
                           std::filesystem::path file, Instant now)
    : dataplane_(dataplane),
      decided_(dataplane.policy()),
      learner_(dataplane.worker_views()),
      journal_(std::move(file),
               [&](std::string_view bytes) {
                 v1::StoredLearning record;
                 return record.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
                        restore(record, *decided_->services, learner_, now);
               }),
      started_(now),
      next_save_(now + kFirstSaveAfter) {
  learner_.set_request_observer(std::bind_front(&RequestRanking::add, &ranking));
}

void NodeLearning::publish(std::shared_ptr<const rules::Snapshot> decided) {
  const std::lock_guard lock{publish_mutex_};
  decided_ = std::move(decided);
  publish_both();
}

void NodeLearning::review(Instant now) {
  const std::shared_ptr<const rules::Snapshot> policy = dataplane_.policy();
  if (!with([&](learning::Learner& learner) { return learner.review(*policy, now); })) return;
  const std::lock_guard lock{publish_mutex_};
  publish_both();
}

void NodeLearning::publish_both() {
  auto snapshot = std::make_shared<rules::Snapshot>(*decided_);
  with([&](const learning::Learner& learner) { learner.apply_to(*snapshot); });
  dataplane_.publish(std::move(snapshot));
}

// The lock is taken for one service at a time, so that a review is not held up for long.
void NodeLearning::save() {
  const std::lock_guard lock{file_mutex_};
  const std::shared_ptr<const config::ServiceMap> services = dataplane_.policy()->services;
  std::map<ServiceId, v1::StoredLearning> records;
  for (const config::Service& service : services->all())
    records[service.id] = with([&](learning::Learner& learner) { return record_of(learner, &service); });
  with([&](learning::Learner& learner) {
    add_regulars(learner, records);
    records[kNoService] = record_of(learner, nullptr);
  });
  state::Journal::Draft draft{journal_.path()};
  for (const auto& [service, record] : records) draft.add(record);
  journal_.replace_with(draft);
}

// More often at first, while a crash would lose most of what is known.
void NodeLearning::save_if_due(Instant now) {
  if (is_due(next_save_, std::min(now - started_, kLongestBetweenSaves), now)) save();
}

}  // namespace seawall::admin
