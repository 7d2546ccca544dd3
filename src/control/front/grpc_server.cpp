#include "seawall/control/grpc_server.hpp"

#include <fmt/core.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include "seawall/control/files.hpp"
#include "seawall/control/peers.hpp"
#include "seawall/control/quota_calls.hpp"
#include "seawall/control/refusal.hpp"
#include "seawall/control/text.hpp"
#include "seawall/v1/admin.grpc.pb.h"
#include "seawall/v1/quota.grpc.pb.h"

namespace seawall::control {
namespace {

using Context = grpc::ServerContext;

constexpr int kMaxMessageBytes = 192 << 20;  // Ten million packed IPv6 prefixes.
constexpr std::size_t kLongestName = 64;
constexpr std::size_t kLongestMessage = 2000;  // It travels in a trailer, of which a client takes 8 KiB.

std::string name_from(const grpc::string_ref& text) {
  return printable({text.data(), std::min(text.size(), kLongestName)});
}

// A certificate's name is proven. Without one, the name is what the client says.
std::string actor_of(const Context& context) {
  if (const auto auth = context.auth_context(); auth && !auth->FindPropertyValues("x509_subject").empty()) {
    const auto common_names = auth->FindPropertyValues("x509_common_name");
    const auto names = common_names.empty() ? auth->GetPeerIdentity() : common_names;
    return fmt::format("{} (certificate)", names.empty() ? "unnamed" : name_from(names.front()));
  }
  const auto user = context.client_metadata().find("seawall-user");
  return fmt::format("{} (grpc)",
                     user == context.client_metadata().end() ? "unnamed" : name_from(user->second));
}

grpc::StatusCode code_of(Refusal::Cause cause) {
  if (cause == Refusal::Cause::invalid) return grpc::INVALID_ARGUMENT;
  return cause == Refusal::Cause::not_stored ? grpc::RESOURCE_EXHAUSTED : grpc::FAILED_PRECONDITION;
}

grpc::Status status_of(const std::function<void()>& work) {
  const auto text = [](const std::exception& error) {
    return printable(std::string_view{error.what()}.substr(0, kLongestMessage));
  };
  try {
    work();
    return grpc::Status::OK;
  } catch (const Refusal& refusal) {
    return {code_of(refusal.cause()), text(refusal)};
  } catch (const std::exception& error) {
    return {grpc::INTERNAL, text(error)};
  }
}

class AdminService final : public v1::Admin::Service {
 public:
  explicit AdminService(Node& node) : node_(node) {}

#define SEAWALL_UNARY(Method, Request, Reply, function)                                          \
  grpc::Status Method(Context* context, const v1::Request* request, v1::Reply* reply) override { \
    return status_of([&] { *reply = admin::function(call_of(*context), *request); });            \
  }
  SEAWALL_UNARY(Status, StatusRequest, StatusReply, status)
  SEAWALL_UNARY(Stats, StatsRequest, StatsReply, stats)
  SEAWALL_UNARY(SetMode, ModeRequest, ModeReply, set_mode)
  SEAWALL_UNARY(Block, AddRequest, AddReply, block)
  SEAWALL_UNARY(Unblock, RemoveRequest, RemoveReply, unblock)
  SEAWALL_UNARY(Allow, AddRequest, AddReply, allow)
  SEAWALL_UNARY(Disallow, RemoveRequest, RemoveReply, disallow)
  SEAWALL_UNARY(Challenge, ChallengeRequest, ChallengeReply, challenge)
  SEAWALL_UNARY(Unchallenge, UnchallengeRequest, UnchallengeReply, unchallenge)
  SEAWALL_UNARY(Challenges, ChallengesRequest, ChallengesReply, challenges)
  SEAWALL_UNARY(List, ListRequest, ListReply, list)
  SEAWALL_UNARY(Explain, ExplainRequest, ExplainReply, explain)
  SEAWALL_UNARY(Report, ReportRequest, ReportReply, report)
  SEAWALL_UNARY(Reload, ReloadRequest, ReloadReply, reload)
  SEAWALL_UNARY(Bypass, BypassRequest, BypassReply, bypass)
  SEAWALL_UNARY(AddNullRoute, AddNullRouteRequest, NullRoutesReply, add_null_route)
  SEAWALL_UNARY(RemoveNullRoutes, RemoveNullRoutesRequest, NullRoutesReply, remove_null_routes)
  SEAWALL_UNARY(ListNullRoutes, ListNullRoutesRequest, NullRoutesReply, list_null_routes)
  SEAWALL_UNARY(Fleet, FleetRequest, FleetReply, fleet)

  grpc::Status Events(Context* context, const v1::EventsRequest* request,
                      grpc::ServerWriter<v1::Event>* writer) override {
    return status_of([&] { admin::events(call_of(*context), *request, stream_to(*context, *writer)); });
  }

  grpc::Status Capture(Context* context, const v1::CaptureRequest* request,
                       grpc::ServerWriter<v1::Packet>* writer) override {
    return status_of([&] { admin::capture(call_of(*context), *request, stream_to(*context, *writer)); });
  }

 private:
  Call call_of(const Context& context) const { return {node_, actor_of(context), Clock::now()}; }

  // The metadata tells the client that the daemon is there, though the stream may stay quiet.
  template <typename Message>
  static Stream<Message> stream_to(const Context& context, grpc::ServerWriter<Message>& writer) {
    writer.SendInitialMetadata();
    return {[&](const Message& message) { return writer.Write(message); },
            [&] { return !context.IsCancelled(); }};
  }

  Node& node_;
};

class QuotaService final : public v1::Quota::Service {
 public:
  explicit QuotaService(Node& node) : node_(node) {}

  SEAWALL_UNARY(Increment, IncrementRequest, QuotaDone, increment)
  SEAWALL_UNARY(LookupRate, RateRequest, RateReply, lookup_rate)
  SEAWALL_UNARY(LookupCount, CountRequest, CountReply, lookup_count)
  SEAWALL_UNARY(CheckRate, CheckRequest, CheckReply, check_rate)
  SEAWALL_UNARY(CheckRates, CheckRequest, CheckReply, check_rates)
  SEAWALL_UNARY(BoxAdd, BoxAddRequest, QuotaDone, box_add)
  SEAWALL_UNARY(BoxHas, BoxRequest, BoxHasReply, box_has)
  SEAWALL_UNARY(BoxRemove, BoxRequest, BoxRemoveReply, box_remove)
#undef SEAWALL_UNARY

 private:
  Call call_of(const Context& /*context*/) const { return {node_, "", Clock::now()}; }

  Node& node_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_of(const policy::AdminConfig& config) {
  if (config.grpc_certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options{GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY};
  options.pem_root_certs = read_file(config.grpc_client_ca);
  options.pem_key_cert_pairs.push_back({read_file(config.grpc_key), read_file(config.grpc_certificate)});
  return grpc::SslServerCredentials(options);
}

// Anyone who can connect can make gRPC complain, so its lines have a budget.
void log_from_grpc(gpr_log_func_args* line) {
  static std::mutex mutex;
  static LineBudget budget{5};
  const std::lock_guard lock{mutex};
  if (budget.admit(Clock::now())) log_warning(fmt::format("grpc: {}", line->message));
}

}  // namespace

struct GrpcServer::Parts {
  explicit Parts(Node& node) : service(node), quota_service(node) {}

  AdminService service;
  QuotaService quota_service;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const policy::AdminConfig& config, Node& node)
    : parts_(std::make_unique<Parts>(node)) {
  gpr_set_log_function(log_from_grpc);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);  // Or two daemons would share a port unawares.
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  builder.AddListeningPort(config.grpc, credentials_of(config));
  builder.RegisterService(&parts_->service);
  builder.RegisterService(&parts_->quota_service);
  parts_->server = builder.BuildAndStart();
  if (!parts_->server) {
    throw Error(
        fmt::format("cannot serve gRPC on {}: check that the address is free{}", config.grpc,
                    config.grpc_certificate.empty() ? "" : ", and that the key fits the certificate"));
  }
  set_healthy(false);
}

GrpcServer::~GrpcServer() {
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds{100});
}

void GrpcServer::set_healthy(bool healthy) {
  for (const char* service : {"", v1::Admin::service_full_name(), v1::Quota::service_full_name()}) {
    parts_->server->GetHealthCheckService()->SetServingStatus(service, healthy);
  }
}

}  // namespace seawall::control
