#include "admin/server/grpc_server.hpp"

#include <fmt/core.h>
#include <grpc/grpc_security.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>

#include <boost/asio/post.hpp>
#include <boost/asio/ssl/context.hpp>
#include <boost/asio/thread_pool.hpp>

#include "admin/calls/table.hpp"
#include "admin/server/grpc_port.hpp"
#include "base/files.hpp"
#include "base/handle.hpp"
#include "base/text.hpp"
#include "seawall/v1/admin.grpc.pb.h"
#include "seawall/v1/quota.grpc.pb.h"

namespace seawall::admin {
namespace {

using state::Access;
using Context = grpc::ServerContext;

constexpr int kMaxMessageBytes = 192 << 20;  // Ten million packed IPv6 prefixes.
constexpr std::size_t kMaxNameBytes = 64;
constexpr std::size_t kMaxErrorBytes = 2000;  // It travels in a trailer, of which a client takes 8 KiB.
constexpr const char* kNeedsToken =
    "this port needs a token from state_dir, sent as \"authorization: Bearer TOKEN\"";

std::string name_from(const grpc::string_ref& text) {
  return printable({text.data(), std::min(text.size(), kMaxNameBytes)});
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

grpc::Status status_of(grpc::StatusCode code, const std::exception& error) {
  return {code, printable(std::string_view{error.what()}.substr(0, kMaxErrorBytes))};
}

// Checks a caller's access, runs the call, and turns what it throws into a status.
struct Dispatcher {
  grpc::Status run(const Context& context, Needs needs, const std::function<void(const Call&)>& work) const {
    const Caller caller = caller_of(context);
    if (caller.access == Access::open) return {grpc::UNAUTHENTICATED, kNeedsToken};
    if (port != nullptr) port->mark_authenticated(context.peer());
    if (const std::optional<std::string> cause = caller.why_forbidden(needs))
      return {grpc::PERMISSION_DENIED, *cause};
    try {
      // Only an admin's calls are recorded under a name.
      work({node, needs.access == Access::admin ? caller.name_or(actor_of(context)) : "", Clock::now(),
            caller.token, caller.access});
      return grpc::Status::OK;
    } catch (const RequestError& refusal) {
      if (refusal.cause() == RequestError::Cause::forbidden)
        return status_of(grpc::PERMISSION_DENIED, refusal);
      const bool invalid = refusal.cause() == RequestError::Cause::invalid;
      return status_of(invalid ? grpc::INVALID_ARGUMENT : grpc::FAILED_PRECONDITION, refusal);
    } catch (const std::exception& error) {
      return status_of(grpc::INTERNAL, error);
    }
  }

  Caller caller_of(const Context& context) const {
    const auto field = context.client_metadata().find("authorization");
    const bool given = field != context.client_metadata().end();
    return {given ? std::string_view{field->second.data(), field->second.size()} : "", tokens,
            node.service_tokens};
  }

  // The metadata tells the client that the daemon is there, though the stream may stay quiet. A stream ends
  // when its token is revoked.
  template <typename Message>
  Stream<Message> stream_to(const Context& context, grpc::ServerWriter<Message>& writer) const {
    writer.SendInitialMetadata();
    const auto is_open = [&] { return !context.IsCancelled() && caller_of(context).access != Access::open; };
    return {[&writer, is_open](const Message& message) { return is_open() && writer.Write(message); },
            is_open};
  }

  Node& node;
  // Null where the socket's permissions or a certificate admit the caller.
  const state::Tokens* tokens = nullptr;
  GrpcPort* port = nullptr;
};

#define SEAWALL_SERVE_CALL(Rpc, Request, Reply, function, access, endpoint)                     \
  grpc::Status Rpc(Context* context, const v1::Request* request, v1::Reply* reply) override {   \
    return dispatcher.run(*context, needs::access,                                              \
                          [&](const Call& call) { *reply = admin::function(call, *request); }); \
  }
#define SEAWALL_SERVE_STREAM(Rpc, Request, Item, function, access)                                     \
  grpc::Status Rpc(Context* context, const v1::Request* request, grpc::ServerWriter<v1::Item>* writer) \
      override {                                                                                       \
    return dispatcher.run(*context, needs::access, [&](const Call& call) {                             \
      admin::function(call, *request, dispatcher.stream_to(*context, *writer));                        \
    });                                                                                                \
  }

struct AdminService final : v1::Admin::Service {
  explicit AdminService(const Dispatcher& shared) : dispatcher(shared) {}
  SEAWALL_ADMIN_CALLS(SEAWALL_SERVE_CALL)
  SEAWALL_ADMIN_STREAMS(SEAWALL_SERVE_STREAM)
  const Dispatcher& dispatcher;
};

// Serves the quota calls from one completion queue, which spares each call a change of threads.
class QuotaServer {
 public:
  QuotaServer(const Dispatcher& dispatcher, grpc::ServerBuilder& builder)
      : dispatcher_(dispatcher), queue_(builder.AddCompletionQueue()) {
    builder.RegisterService(&service_);
  }

  void start() {
    constexpr int waiting_for_each_method = 32;
#define SEAWALL_AWAIT_CALL(Rpc, Asked, Reply, function, access, endpoint) \
  await_call<v1::Asked, v1::Reply>({&Service::Request##Rpc, admin::function, needs::access});
    for (int count = 0; count < waiting_for_each_method; ++count) {
      SEAWALL_QUOTA_CALLS(SEAWALL_AWAIT_CALL)
    }
    thread_ = std::thread{[this] {
      void* tag = nullptr;
      for (bool succeeded = false; queue_->Next(&tag, &succeeded);) {
        std::unique_ptr<Step> step{static_cast<Step*>(tag)};
        if (succeeded) step->proceed(step);
      }
    }};
  }

  // Call it after the server's Shutdown().
  void stop() {
    waiting_calls_.join();
    {
      const std::lock_guard lock{mutex_};
      is_stopped_ = true;
      queue_->Shutdown();
    }
    thread_.join();
  }

 private:
  using Service = v1::Quota::AsyncService;

  // What a tag of the queue points to. It is deleted unless proceed() takes it.
  struct Step {
    virtual ~Step() = default;
    virtual void proceed(std::unique_ptr<Step>& self) = 0;
  };

  template <typename Request, typename Reply>
  struct Method {
    void (Service::*request)(Context*, Request*, grpc::ServerAsyncResponseWriter<Reply>*,
                             grpc::CompletionQueue*, grpc::ServerCompletionQueue*, void*);
    Reply (*function)(const Call&, const Request&);
    Needs needs;
  };

  template <typename Request, typename Reply>
  struct PendingCall final : Step {
    PendingCall(QuotaServer& owner, Method<Request, Reply> called) : server(owner), method(called) {}

    void proceed(std::unique_ptr<Step>& self) override {
      if (is_answered) return;
      server.await_call(method);
      // With a wire box, a call may wait for the workers.
      if (server.dispatcher_.node.store.state()->config->quota.wire_boxes.empty()) return answer(self);
      boost::asio::post(server.waiting_calls_, [this, kept = std::move(self)]() mutable { answer(kept); });
    }

    void answer(std::unique_ptr<Step>& self) {
      Reply reply;
      const grpc::Status status = server.dispatcher_.run(
          context, method.needs, [&](const Call& call) { reply = method.function(call, request); });
      is_answered = true;
      const std::lock_guard lock{server.mutex_};
      if (!server.is_stopped_) writer.Finish(reply, status, self.release());
    }

    QuotaServer& server;
    Method<Request, Reply> method;
    Context context;
    Request request;
    grpc::ServerAsyncResponseWriter<Reply> writer{&context};
    bool is_answered = false;
  };

  template <typename Request, typename Reply>
  void await_call(Method<Request, Reply> method) {
    const std::lock_guard lock{mutex_};
    if (is_stopped_) return;
    auto* call = new PendingCall<Request, Reply>{*this, method};
    (service_.*method.request)(&call->context, &call->request, &call->writer, queue_.get(), queue_.get(),
                               static_cast<Step*>(call));
  }

  const Dispatcher& dispatcher_;
  Service service_;
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::mutex mutex_;  // Nothing may be added to a queue that has been shut down.
  bool is_stopped_ = false;
  boost::asio::thread_pool waiting_calls_{4};
  std::thread thread_;
};

std::string_view view_of(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

// For a port without TLS. It refuses a call that has no valid token as soon as its metadata has come, before
// its message takes any memory. That includes reflection and the health service. The C++ API takes a metadata
// processor only together with TLS, so this uses the C API.
class TokenCredentials final : public grpc::ServerCredentials {
 public:
  explicit TokenCredentials(const Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  void SetAuthMetadataProcessor(const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {
    throw Error("these credentials have their own metadata processor");
  }

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    const Handle<grpc_server_credentials, grpc_server_credentials_release> credentials{
        grpc_insecure_server_credentials_create()};
    grpc_server_credentials_set_auth_metadata_processor(credentials.get(),
                                                        {.process = process, .state = this});
    return grpc_server_add_http2_port(server, address.c_str(), credentials.get());
  }

  static void process(void* self, grpc_auth_context* /*context*/, const grpc_metadata* fields,
                      std::size_t count, grpc_process_auth_metadata_done_cb done, void* call) {
    const Dispatcher& dispatcher = static_cast<TokenCredentials*>(self)->dispatcher_;
    const bool admitted = std::ranges::any_of(std::span{fields, count}, [&](const grpc_metadata& field) {
      return view_of(field.key) == "authorization" &&
             Caller{view_of(field.value), dispatcher.tokens, dispatcher.node.service_tokens}.access !=
                 Access::open;
    });
    done(call, nullptr, 0, nullptr, 0, admitted ? GRPC_STATUS_OK : GRPC_STATUS_UNAUTHENTICATED,
         admitted ? nullptr : kNeedsToken);
  }

  const Dispatcher& dispatcher_;
};

// On a port that it does not open itself, gRPC would start with unusable files and then answer no one.
void check_tls_files(const config::AdminConfig& config) {
  boost::asio::ssl::context context{boost::asio::ssl::context::tls_server};
  boost::system::error_code failure;
  if (context.use_certificate_chain_file(config.grpc_certificate, failure) ||
      context.use_private_key_file(config.grpc_key, boost::asio::ssl::context::pem, failure) ||
      context.load_verify_file(config.grpc_client_ca, failure) ||
      SSL_CTX_check_private_key(context.native_handle()) != 1) {
    throw Error(
        fmt::format("cannot serve gRPC on {}: check that its three files are PEM, and that the key fits "
                    "the certificate",
                    config.grpc));
  }
}

std::shared_ptr<grpc::ServerCredentials> credentials_of(const config::AdminConfig& config,
                                                        const Dispatcher& dispatcher) {
  if (dispatcher.tokens != nullptr) return std::make_shared<TokenCredentials>(dispatcher);
  if (config.grpc_certificate.empty()) return grpc::InsecureServerCredentials();
  check_tls_files(config);
  grpc::SslServerCredentialsOptions options{GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY};
  options.pem_root_certs = read_file(config.grpc_client_ca);
  options.pem_key_cert_pairs.push_back({read_file(config.grpc_key), read_file(config.grpc_certificate)});
  return grpc::SslServerCredentials(options);
}

// Anyone who can connect can make gRPC log, so its lines are rate-limited.
void log_from_grpc(gpr_log_func_args* line) {
  static std::mutex mutex;
  static LogRateLimiter budget{5};
  const std::lock_guard lock{mutex};
  if (budget.admit(Clock::now())) log_warning(fmt::format("grpc: {}", line->message));
}

}  // namespace

struct GrpcServer::Parts {
  Dispatcher dispatcher;
  std::optional<GrpcPort> port;
  AdminService admin_service{dispatcher};
  std::optional<QuotaServer> quota_server;
  std::unique_ptr<grpc::Server> server;
};

GrpcServer::GrpcServer(const config::AdminConfig& config, Node& node, const state::Tokens& tokens)
    : parts_(new Parts{{node}}) {
  gpr_set_log_function(log_from_grpc);
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
  // With the default of two idle threads, concurrent callers make gRPC start and end a thread for most calls.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  Dispatcher& dispatcher = parts_->dispatcher;
  if (config.grpc.starts_with("unix:")) {
    builder.AddListeningPort(config.grpc, credentials_of(config, dispatcher));
  } else {
    if (config.grpc_certificate.empty()) dispatcher.tokens = &tokens;
    try {
      dispatcher.port = &parts_->port.emplace(config.grpc, builder, credentials_of(config, dispatcher));
    } catch (const boost::system::system_error& error) {
      throw Error(fmt::format("cannot serve gRPC on {}: {}", config.grpc, error.what()));
    }
  }
  builder.RegisterService(&parts_->admin_service);
  QuotaServer& quota_server = parts_->quota_server.emplace(dispatcher, builder);
  parts_->server = builder.BuildAndStart();
  if (!parts_->server)
    throw Error(fmt::format("cannot serve gRPC on {}: check that it is free", config.grpc));
  set_healthy(false);
  quota_server.start();
  if (parts_->port) parts_->port->start();
}

GrpcServer::~GrpcServer() {
  if (parts_->port) parts_->port->stop();
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds{100});
  parts_->quota_server->stop();
}

void GrpcServer::set_healthy(bool healthy) {
  for (const char* service : {"", v1::Admin::service_full_name(), v1::Quota::service_full_name()}) {
    parts_->server->GetHealthCheckService()->SetServingStatus(service, healthy);
  }
}

}  // namespace seawall::admin
