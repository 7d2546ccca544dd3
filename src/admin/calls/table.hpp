#pragma once

#include <functional>

#include "admin/caller.hpp"
#include "admin/node.hpp"
#include "api/request_error.hpp"
#include "seawall/v1/quota.pb.h"

// Every admin call. The functions' declarations, the gRPC services and the HTTP routes follow from these
// rows. To add a call:
//   1. add its rpc and messages to proto/seawall/v1/admin.proto;
//   2. add a row: the rpc, request, reply, function, what it needs (see caller.hpp), and its HTTP route or
//   "";
//   3. define the function in this folder. It throws api::RequestError to refuse a request, and Error if the
//      daemon fails.
// clang-format off
#define SEAWALL_ADMIN_CALLS(CALL) \
  CALL(Status, StatusRequest, StatusReply, status, read_own, "GET /edge/status") \
  CALL(Stats, StatsRequest, StatsReply, stats, read_own, "GET /edge/stats") \
  CALL(Report, ReportRequest, ReportReply, report, read_own, "GET /edge/report") \
  CALL(Timeline, TimelineRequest, TimelineReply, timeline, read_own, "GET /edge/timeline") \
  CALL(ListAttacks, AttacksRequest, AttacksReply, list_attacks, read_own, "GET /edge/attacks") \
  CALL(AttackPage, AttackFileRequest, AttackFile, attack_page, read_own, "GET /edge/attacks/page") \
  CALL(AttackPackets, AttackFileRequest, AttackFile, attack_packets, change_own, "GET /edge/attacks/pcap") \
  CALL(Explain, ExplainRequest, ExplainReply, explain, read_own, "GET /edge/explain") \
  CALL(List, ListRequest, ListReply, list, read_own, "") \
  CALL(Block, AddRequest, AddReply, block, change_own, "POST /edge/blocklist") \
  CALL(Unblock, RemoveRequest, RemoveReply, unblock, change_own, "DELETE /edge/blocklist") \
  CALL(Allow, AddRequest, AddReply, allow, change_own, "POST /edge/allowlist") \
  CALL(Disallow, RemoveRequest, RemoveReply, disallow, change_own, "DELETE /edge/allowlist") \
  CALL(SetMode, ModeRequest, ModeReply, set_mode, change_own, "POST /edge/mode") \
  CALL(Bypass, BypassRequest, BypassReply, bypass, admin, "POST /edge/bypass") \
  CALL(ListDiversions, DiversionsRequest, DiversionsReply, list_diversions, read, "GET /edge/divert") \
  CALL(Divert, DivertRequest, DiversionsReply, divert, admin, "POST /edge/divert") \
  CALL(Undivert, UndivertRequest, DiversionsReply, undivert, admin, "DELETE /edge/divert") \
  CALL(Drain, DrainRequest, DiversionsReply, drain, admin, "POST /edge/drain") \
  CALL(Reload, ReloadRequest, ReloadReply, reload, admin, "POST /edge/reload") \
  CALL(Challenges, ChallengesRequest, ChallengesReply, challenges, read_own, "GET /edge/challenge") \
  CALL(Challenge, ChallengeRequest, ChallengeReply, challenge, change_own, "POST /edge/challenge") \
  CALL(Unchallenge, UnchallengeRequest, UnchallengeReply, unchallenge, change_own, "DELETE /edge/challenge") \
  CALL(ListFilters, ListFiltersRequest, ListFiltersReply, list_filters, read_own, "GET /edge/filters") \
  CALL(AddFilter, AddFilterRequest, AddFilterReply, add_filter, change_own, "POST /edge/filters") \
  CALL(RemoveFilter, RemoveFilterRequest, RemoveFilterReply, remove_filter, change_own, "DELETE /edge/filters") \
  CALL(ListSignatures, SignaturesRequest, SignaturesReply, list_signatures, read_own, "GET /edge/signatures") \
  CALL(KeepSignature, SignatureRequest, SignatureReply, keep_signature, change_own, "POST /edge/signatures") \
  CALL(DiscardSignature, SignatureRequest, SignatureReply, discard_signature, change_own, "DELETE /edge/signatures") \
  CALL(ListNullRoutes, ListNullRoutesRequest, NullRoutesReply, list_null_routes, read, "") \
  CALL(AddNullRoute, AddNullRouteRequest, NullRoutesReply, add_null_route, admin, "") \
  CALL(RemoveNullRoutes, RemoveNullRoutesRequest, NullRoutesReply, remove_null_routes, admin, "") \
  CALL(Fleet, FleetRequest, FleetReply, fleet, read, "") \
  CALL(ListEvents, EventsRequest, EventsReply, list_events, read_own, "GET /edge/events") \
  CALL(ListTokens, ListTokensRequest, ListTokensReply, list_tokens, read, "GET /edge/tokens") \
  CALL(AddToken, AddTokenRequest, AddTokenReply, add_token, admin, "POST /edge/tokens") \
  CALL(RevokeToken, RevokeTokenRequest, RevokeTokenReply, revoke_token, admin, "DELETE /edge/tokens")

// The calls of admin.proto that reply with a stream, which only gRPC serves.
#define SEAWALL_ADMIN_STREAMS(STREAM) \
  STREAM(Events, EventsRequest, Event, events, read_own) \
  STREAM(Capture, CaptureRequest, Packet, capture, admin)

// The calls of quota.proto.
#define SEAWALL_QUOTA_CALLS(CALL) \
  CALL(LookupRate, RateRequest, RateReply, lookup_rate, read, "GET /edge/rate") \
  CALL(LookupCount, CountRequest, CountReply, lookup_count, read, "GET /edge/rate/count") \
  CALL(Increment, IncrementRequest, QuotaDone, increment, quota, "POST /edge/rate/increment") \
  CALL(CheckRate, CheckRequest, CheckReply, check_rate, quota, "POST /edge/rate/check") \
  CALL(CheckRates, CheckRequest, CheckReply, check_rates, quota, "") \
  CALL(BoxHas, BoxRequest, BoxHasReply, box_has, read, "GET /edge/box") \
  CALL(BoxAdd, BoxAddRequest, QuotaDone, box_add, quota, "POST /edge/box") \
  CALL(BoxRemove, BoxRequest, BoxRemoveReply, box_remove, quota, "DELETE /edge/box")
// clang-format on

namespace seawall::admin {

using api::RequestError;

// Who makes a call, on which node, and when.
struct Call {
  Node& node;
  std::string actor;
  Instant now;
  state::ServiceTokens::Token token;  // Null unless the caller is limited to some services.
  state::Access access = state::Access::open;
};

// Where a streaming call writes its replies.
template <typename Message>
struct Stream {
  std::function<bool(const Message&)> write;  // False when the reader has gone.
  std::function<bool()> is_open;
};

#define SEAWALL_DECLARE_CALL(Rpc, Request, Reply, function, ...) \
  v1::Reply function(const Call& call, const v1::Request& request);
#define SEAWALL_DECLARE_STREAM(Rpc, Request, Item, function, ...) \
  void function(const Call& call, const v1::Request& request, const Stream<v1::Item>& stream);
SEAWALL_ADMIN_CALLS(SEAWALL_DECLARE_CALL)
SEAWALL_ADMIN_STREAMS(SEAWALL_DECLARE_STREAM)
SEAWALL_QUOTA_CALLS(SEAWALL_DECLARE_CALL)

}  // namespace seawall::admin
