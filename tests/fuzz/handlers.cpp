#include <spdlog/spdlog.h>

#include "admin/calls/table.hpp"
#include "admin/server/http_routes.hpp"
#include "api/json.hpp"
#include "base/files.hpp"
#include "base/text.hpp"
#include "fuzz/scripted_server.hpp"
#include "fuzz/targets.hpp"
#include "fuzz/text.hpp"

// The admin calls, on a node that has all but traffic.
namespace seawall::fuzz {
namespace {

config::Config node_config() {
  config::Config config = test::with_rule({.path_prefix = "/a", .limit = {1, 60}}, test::small_config());
  config.state_dir = "state";
  config.ports = {.outside = {config::PortKind::vdev, "net_null0"},
                  .inside = {config::PortKind::vdev, "net_null1"}};
  config.bgp =
      std::make_shared<config::BgpConfig>(config::BgpConfig{.gobgp = serve_script(""), .dry_run = true});
  config.quota.setup.entries = 1024;
  config.quota.wire_boxes = {"wire"};
  return config;
}

// DPDK starts only once in a process, so all inputs share this. It is never polled.
dataplane::Dataplane& shared_dataplane(const config::Config& config) {
  static const auto* const eal = new dataplane::Eal{*config.ports};
  static auto* const plane =
      new dataplane::Dataplane{*eal, config, std::make_shared<rules::Snapshot>(rules::make_snapshot(config))};
  return *plane;
}

struct FuzzedNode {
  explicit FuzzedNode(const config::Config& config)
      : store(config, events, Clock::now()), plane(shared_dataplane(config)) {
    store.attach({.publish = std::bind_front(&dataplane::Dataplane::publish, &plane),
                  .unban = std::bind_front(&dataplane::Dataplane::unban, &plane),
                  .take_events = std::bind_front(&dataplane::Dataplane::take_events, &plane),
                  .restore = std::bind_front(&dataplane::Dataplane::restore, &plane)});
    node.null_routes = &null_routes;
    bypass.take_wire();
  }

  state::EventLog events;
  state::Store store;
  dataplane::Dataplane& plane;
  supervisor::SupervisorSharedState shared_state;
  supervisor::SharedFallbackRule rule;
  supervisor::BypassController bypass{plane, store, shared_state, rule};
  supervisor::InspectorSupervisor inspector{plane, store};
  state::Reloader reloader{store, "seawall.toml"};
  admin::Monitor monitor{plane, Clock::now()};
  admin::NodeQuotas quotas{store, plane};
  bgp::NullRoutes null_routes{store};
  admin::RequestRanking ranking;
  admin::NodeLearning learning{plane, ranking, store.state()->config->state_dir / "learning", Clock::now()};
  admin::Node node{reloader, plane, store, events, monitor, bypass, inspector, quotas, ranking, learning};
};

bool show(const google::protobuf::Message& reply) {
  require(api::to_json(reply).find('\n') == std::string::npos, "a reply can be shown");
  const std::unique_ptr<google::protobuf::Message> again{reply.New()};
  require(again->ParseFromString(reply.SerializeAsString()), "a gRPC client can read the reply");
  return true;
}

// Empty if gRPC would refuse it before its handler, as it does text that is not UTF-8.
template <typename Request>
std::optional<Request> request_of(std::string_view text) {
  Request request;
  if (!parse_text(text, request) || !request.ParseFromString(request.SerializeAsString()))
    return std::nullopt;
  return request;
}

void call_rpc(std::string_view name, std::string_view text, const admin::Call& call) {
#define SEAWALL_FUZZ_CALL(Rpc, Request, Reply, function, ...)                           \
  if (const auto request = name == #Rpc ? request_of<v1::Request>(text) : std::nullopt) \
    show(admin::function(call, *request));
#define SEAWALL_FUZZ_STREAM(Rpc, Request, Item, function, ...)                          \
  if (const auto request = name == #Rpc ? request_of<v1::Request>(text) : std::nullopt) \
    admin::function(call, *request, {show, [] { return false; }});
  SEAWALL_ADMIN_CALLS(SEAWALL_FUZZ_CALL)
  SEAWALL_QUOTA_CALLS(SEAWALL_FUZZ_CALL)
  SEAWALL_ADMIN_STREAMS(SEAWALL_FUZZ_STREAM)
}

void call_http(std::string_view method, std::string_view text, admin::Node& node) {
  std::string_view target = take_line(text, ' ');
  admin::HttpRequest request{.method = std::string{method},
                             .path = std::string{take_line(target, '?')},
                             .query = std::string{target},
                             .confidential = true,
                             .listener_on_loopback = true};
  if (method != "GET") request.body = text;
  while (method == "GET" && !text.empty()) request.fields += std::string{take_line(text, '|')} + "\r\n";

  const state::Tokens tokens{"state"};
  const admin::HttpHandlers routes = admin::http_routes(node, tokens);
  require(!request.path.starts_with("/edge/") || routes.screen(request).refusal, "the API needs a token");
  request.proxy_token = trim(read_file("state/admin.token"), "\n");
  request.authorization = "Bearer " + request.proxy_token;
  if (routes.screen(request).refusal) return;
  const admin::HttpResponse response = routes.answer(request);
  require(response.status != 500, "a bad request is refused, and is no failure of the daemon");
}

}  // namespace

// A line is an rpc's name and its request in protobuf's text format. Or it is an HTTP method and target, and
// then a body or, for GET, header lines that end in "|".
void handlers(Bytes input) {
  spdlog::set_level(spdlog::level::off);
  static const config::Config config = node_config();
  std::filesystem::remove_all(config.state_dir);
  std::filesystem::create_directory(config.state_dir);
  FuzzedNode parts{config};
  for (std::string_view text = as_text(input); !text.empty();) {
    std::string_view line = take_line(text);
    const std::string_view name = take_line(line, ' ');
    try {
      line.starts_with('/') ? call_http(name, line, parts.node)
                            : call_rpc(name, line, {parts.node, "fuzzer", Clock::now()});
    } catch (const api::RequestError& refusal) {
      require(std::string_view{refusal.what()}.find('\x1b') == text.npos, "a refusal has no escape sequence");
    }
  }
  state::EventLog events;
  require(!state::Store{config, events, Clock::now()}.found_damage(),
          "what the calls have stored reads back");
}

}  // namespace seawall::fuzz
