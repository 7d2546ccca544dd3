#pragma once

#include "admin/attacks/notification.hpp"
#include "admin/attacks/open_attack.hpp"
#include "admin/node.hpp"

namespace seawall::admin {

class Webhook;

// Keeps a record of each service that is under attack, in the node's store, and tells the webhook. Any thread
// may use it, and one at a time may call review() and stop().
class AttackRecorder {
 public:
  static constexpr Duration kPeriod = std::chrono::milliseconds{50};

  // It takes the learner's samples of requests, and passes them on to the node's ranking.
  AttackRecorder(Node& node, Webhook& webhook);

  void add(const engine::DefenceEvent& defence, Instant now);
  // Call it every kPeriod. Throws Error if a record cannot be written.
  void review(Instant now);
  // Writes what is still open as interrupted.
  void stop(Instant now);

 private:
  struct Watched {
    OpenAttack attack;
    std::optional<Instant> next_reminder;  // Unset until its start is announced.
  };

  void add(const engine::RequestSample& sample);
  void take_samples_and_events(Instant now);
  std::vector<v1::Signature> signatures_in_force();
  v1::Attack update(ServiceId service, OpenAttack& attack, std::span<const v1::Signature> signatures,
                    Instant now);
  void notify(const v1::Attack& record, Watched& watched, Instant now);

  Node& node_;
  Webhook& webhook_;
  const std::vector<engine::WorkerView> workers_;
  const std::string host_name_;
  std::uint64_t last_event_ = 0;
  std::mutex mutex_;  // The learner's lock comes before it.
  std::map<ServiceId, Watched> open_;
};

}  // namespace seawall::admin
