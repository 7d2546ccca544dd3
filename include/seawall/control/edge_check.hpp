#pragma once

#include <atomic>
#include <mutex>
#include <queue>
#include <vector>

#include "seawall/control/http_server.hpp"
#include "seawall/policy/snapshot.hpp"
#include "seawall/responder/doorman.hpp"

namespace seawall::control {

// Applies the rules to a request that a proxy describes. Any thread may use it. It throws Refusal for a
// description that it cannot read.
class EdgeCheck {
 public:
  // Each keeps a connection of the listener.
  static constexpr std::size_t kMaxHeld = HttpServer::kMaxConnections / 2;

  explicit EdgeCheck(policy::AskFleet ask_fleet) : ask_fleet_(std::move(ask_fleet)) {}

  // 204, or the response for the client.
  HttpResponse check(const HttpRequest& http, const policy::Snapshot& policy, Instant now);
  // That response again, from the verdict that check() gave. It counts nothing.
  HttpResponse answer(const HttpRequest& http, const policy::Snapshot& policy, Instant now);

  std::atomic<std::uint64_t> passed{0};
  std::atomic<std::uint64_t> refused{0};

 private:
  struct Question;
  struct Verdict;

  Verdict judge(const Question& question, const policy::Snapshot& policy, Instant now);
  HttpResponse render(const Question& question, const engine::Referral& referral,
                      const policy::Snapshot& policy, Instant now);

  policy::AskFleet ask_fleet_;
  std::mutex mutex_;
  std::priority_queue<Instant, std::vector<Instant>, std::greater<>> held_until_;
  responder::Stats stats_;
  responder::Doorman doorman_{Seed::random(), stats_};
};

}  // namespace seawall::control
