#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "admin/server/connection_limit.hpp"
#include "config/config.hpp"

namespace seawall::admin {

// A request to the admin listener, as the routes see it.
struct HttpRequest {
  std::string method;  // A HEAD arrives as GET.
  std::string path;
  std::string query;
  std::string authorization;
  std::string peer;
  bool confidential = false;  // No one else can have read it: it came over TLS, or over loopback.
  std::string body;
  std::string proxy_token;  // X-Seawall-Token.
  std::string fields;       // The other header lines.
  bool listener_on_loopback = false;
};

struct HttpResponse {
  unsigned status = 200;
  std::string content_type;
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
  Duration delay{};  // Before it is sent. No thread waits meanwhile.
};

// {"error": ..., "field": ...}
HttpResponse error_response(unsigned status, const std::string& message, const std::string& field = "");

// What the head of a request decides, before its body is read.
struct Screening {
  std::optional<HttpResponse> refusal;
  ConnectionPriority priority = ConnectionPriority::anonymous;  // An anonymous request may have no body.
  bool shared = false;    // For the one costly response that is the same for all: the metrics.
  bool is_quick = false;  // It is of those that `answer_at_once` takes, so the connection's next may be too.
};

struct HttpHandlers {
  // Runs on the listener's thread, so it must not wait.
  std::function<Screening(const HttpRequest&)> screen;
  // Runs on a pool of threads, for a request that `screen` has let through.
  std::function<HttpResponse(const HttpRequest&)> answer;
  // Runs on the listener's thread, in place of both. Nothing, and no effect, unless the request is allowed
  // and needs no waiting.
  std::function<std::optional<HttpResponse>(const HttpRequest&, Instant)> answer_at_once;
};

// Serves HTTP/1.1, with TLS if the config has a certificate, until it is destroyed.
class HttpServer {
 public:
  static constexpr std::size_t kMaxConnections = ConnectionLimit::Settings{}.connections;

  // Throws Error if it cannot listen.
  HttpServer(const config::AdminConfig& config, HttpHandlers handlers);
  ~HttpServer();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace seawall::admin
