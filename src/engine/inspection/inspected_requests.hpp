#pragma once

#include "engine/requests/request_outcome.hpp"

namespace seawall::engine {

// Decides the requests that the inspector has read. The worker that owns the client does so, with the counts
// that it has for cleartext, so a client has one allowance and one record of strikes.
class InspectedRequests {
 public:
  explicit InspectedRequests(WorkerState& state) : state_(state) {}

  // `head` may lie in the inspector's memory. The ring to `thread` must have room for a verdict.
  void decide(const InspectedRequest& request, Bytes head, unsigned thread);
  void count(const Violation& violation);
  void count(const OriginAnswers& answers);

 private:
  struct CookieClient;

  bool is_inspected(const PacketContext& context) const;
  std::optional<Refusal> refuse_opening(const PacketContext& context, const InspectedRequest& request);
  rules::Request request_of(const PacketContext& context, const InspectedRequest& request,
                            const http::RequestHead& head) const;
  void sample(const PacketContext& context, const InspectedRequest& request, const http::RequestHead& head,
              Reason reason);
  RequestOutcome decide_head(PacketContext& context, const InspectedRequest& request,
                             const http::RequestHead& head, RequestVerdict& verdict);
  Refusal decide_one_way(const PacketContext& context);
  void refuse(const PacketContext& context, Refusal refusal, RefusedInspectedRequest message, Bytes head);
  void strike(const PacketContext& context, Reason reason);

  WorkerState& state_;
  ServiceShares slow_path_shares_;
};

// Whether the client may begin one more TLS handshake with Seawall, under `[challenge] tls_handshakes`.
bool may_start_handshake(WorkerState& state, const PacketContext& context);

}  // namespace seawall::engine
