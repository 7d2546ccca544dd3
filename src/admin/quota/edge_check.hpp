#pragma once

#include <atomic>
#include <mutex>
#include <queue>
#include <vector>

#include "admin/request_ranking.hpp"
#include "admin/server/http_server.hpp"
#include "dataplane/dataplane.hpp"
#include "rules/request_policy.hpp"
#include "slowpath/response_selector.hpp"
#include "state/store.hpp"

namespace seawall::admin {

// Serves /edge/check and /edge/answer, by which a proxy that ends TLS asks about each request. Any thread may
// use it. It throws RequestError for a call that it cannot read.
class EdgeCheck {
 public:
  // Each request that a rule delays occupies one of the listener's connections.
  static constexpr std::size_t kMaxHeld = HttpServer::kMaxConnections / 2;

  EdgeCheck(const state::Store& store, dataplane::Dataplane& dataplane, rules::AskFleet ask_fleet)
      : store_(store), dataplane_(dataplane), ask_fleet_(std::move(ask_fleet)) {}

  // 204, or the response for the client.
  HttpResponse check(const HttpRequest& call, const rules::Snapshot& policy, Instant now);
  // The response for the client, from the verdict that check() gave. It counts nothing.
  HttpResponse answer(const HttpRequest& call, const rules::Snapshot& policy, Instant now);

  // Tells the workers of the latest checks, for their statistics and strikes. Call it often.
  void report();
  // Hands over a sample of the checks since the last call.
  void rank_samples(RequestRanking& ranking, Instant now);

  std::atomic<std::uint64_t> passed{0};
  std::atomic<std::uint64_t> refused{0};

 private:
  struct Subrequest;

  rules::Decision decide(const Subrequest& asked, const rules::Snapshot& policy, Instant now);
  HttpResponse render(const Subrequest& asked, engine::SlowPathRequest refusal, const rules::Snapshot& policy,
                      Instant now);

  const state::Store& store_;
  dataplane::Dataplane& dataplane_;
  rules::AskFleet ask_fleet_;
  std::mutex mutex_;  // Guards the members below.
  std::vector<engine::EdgeCheckResult> unreported_;
  std::priority_queue<Instant, std::vector<Instant>, std::greater<>> held_until_;
  engine::Sampler<engine::RequestSample> samples_;
  slowpath::Stats stats_;
  slowpath::ResponseSelector selector_{Seed::random(), stats_};
};

}  // namespace seawall::admin
