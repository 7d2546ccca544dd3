#pragma once

#include <deque>
#include <mutex>
#include <string>

#include "admin/attacks/attack_recorder.hpp"
#include "admin/node.hpp"

namespace seawall::admin {

// Posts JSON to the operator's URL. A post that fails is tried again, so a slow receiver holds up only the
// thread that calls deliver().
class Webhook {
 public:
  // With an empty URL it does nothing.
  explicit Webhook(std::string url);

  void queue(std::string json);
  // Posts the oldest queued JSON. Throws Error when it gives up on a post.
  void deliver(Instant now);

 private:
  std::string url_;
  std::mutex mutex_;
  std::deque<std::string> waiting_;
  std::string posting_;
  unsigned failures_ = 0;
  Instant next_try_;
};

// Makes an event of each defence that has switched on or off.
void announce_defences(Node& node, Webhook& webhook, AttackRecorder& attacks, Instant now);

}  // namespace seawall::admin
