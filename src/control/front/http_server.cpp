#include "seawall/control/http_server.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <thread>

#include "seawall/base/error.hpp"
#include "seawall/control/json.hpp"

namespace seawall::control {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;
using namespace std::chrono_literals;

constexpr std::size_t kAnsweringThreads = 8;
constexpr auto kPatience = 10s;  // For a whole request to arrive, and for a whole response to leave.
constexpr auto kLinger = 1s;

// What the connections of one listener share.
struct Site {
  HttpHandlers handlers;
  asio::ssl::context tls{asio::ssl::context::tls_server};
  bool uses_tls = false;
  bool on_loopback = false;
  std::atomic<std::size_t> connections{0};
};

std::string text_of(boost::beast::string_view view) {
  return {view.data(), view.size()};
}

std::string serialized(const HttpResponse& response, bool with_body, bool keep_alive) {
  std::string text = fmt::format(
      "HTTP/1.1 {} {}\r\nConnection: {}\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n",
      response.status, text_of(http::obsolete_reason(http::int_to_status(response.status))),
      keep_alive ? "keep-alive" : "close");
  if (!response.content_type.empty()) text += fmt::format("Content-Type: {}\r\n", response.content_type);
  if (response.status != 204) text += fmt::format("Content-Length: {}\r\n", response.body.size());
  for (const auto& [name, value] : response.headers) text += fmt::format("{}: {}\r\n", name, value);
  return text + "\r\n" + (with_body ? response.body : "");
}

HttpResponse refusal_for(error_code failure) {
  if (failure == http::error::body_limit) {
    return error_response(413, fmt::format("body: is larger than {} bytes", HttpServer::kMaxBodyBytes),
                          "body");
  }
  if (failure == http::error::header_limit) {
    return error_response(
        431, fmt::format("the request's head is larger than {} bytes", HttpServer::kMaxHeadBytes));
  }
  return error_response(400, "not an HTTP/1.1 request: " + failure.message());
}

// One client. All but its handler runs on the listener's thread, so a slow client holds no thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, Site& site, asio::thread_pool& answerers)
      : site_(site),
        answerers_(answerers),
        stream_(std::move(socket), site.tls),
        deadline_(stream_.get_executor()) {
    ++site_.connections;
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { --site_.connections; }

  void start() {
    if (!site_.uses_tls) return begin_request();
    close_after(kPatience);
    stream_.async_handshake(asio::ssl::stream_base::server,
                            [go = then(&Connection::begin_request)](error_code failure) { go(failure, 0); });
  }

 private:
  using Step = void (Connection::*)();
  using Completion = std::function<void(error_code, std::size_t)>;

  // After a failure nothing holds the connection any more, and it closes.
  Completion then(Step step) {
    return [self = shared_from_this(), step](error_code failure, std::size_t bytes) {
      self->transferred_ = bytes;
      if (!failure) ((*self).*step)();
    };
  }

  void receive(Step next) {
    if (site_.uses_tls) return stream_.async_read_some(asio::buffer(block_), then(next));
    stream_.next_layer().async_read_some(asio::buffer(block_), then(next));
  }

  void send(std::string text, Step next) {
    output_ = std::move(text);
    if (site_.uses_tls) return asio::async_write(stream_, asio::buffer(output_), then(next));
    asio::async_write(stream_.next_layer(), asio::buffer(output_), then(next));
  }

  void close_after(std::chrono::seconds time) {
    deadline_.expires_after(time);
    deadline_.async_wait([weak = weak_from_this()](error_code cancelled) {
      if (const auto self = weak.lock(); self && !cancelled)
        std::ignore = self->stream_.next_layer().close(cancelled);
    });
  }

  void begin_request() {
    parser_.emplace();
    parser_->header_limit(HttpServer::kMaxHeadBytes);
    parser_->body_limit(HttpServer::kMaxBodyBytes);
    request_.reset();
    close_after(kPatience);
    parse();
  }

  void take_block() {
    input_.append(block_.data(), transferred_);
    parse();
  }

  void parse() {
    while (!parser_->is_done()) {
      error_code failure = http::error::need_more;
      if (!input_.empty()) input_.erase(0, parser_->put(asio::buffer(input_), failure));
      if (failure == http::error::need_more) {
        if (input_.size() <= HttpServer::kMaxHeadBytes) return receive(&Connection::take_block);
        failure = http::error::header_limit;  // Beast sets no limit of its own on a chunk's head.
      }
      if (failure) return respond(refusal_for(failure), false);
      if (!request_) return screen();
    }
    answer();
  }

  void screen() {
    const auto& head = parser_->get();
    const std::string target = text_of(head.target());
    const std::size_t mark = target.find('?');
    error_code ignored;
    request_ =
        HttpRequest{.method = head.method() == http::verb::head ? "GET" : text_of(head.method_string()),
                    .path = target.substr(0, mark),
                    .query = mark == std::string::npos ? "" : target.substr(mark + 1),
                    .authorization = text_of(head[http::field::authorization]),
                    .peer = stream_.next_layer().remote_endpoint(ignored).address().to_string(),
                    .confidential = site_.uses_tls || site_.on_loopback};
    for (const auto& field : head) {
      if (boost::beast::iequals(field.name_string(), "x-seawall-token")) {
        request_->proxy_token = text_of(field.value());
      } else {
        request_->fields += text_of(field.name_string()) + ": " + text_of(field.value()) + "\r\n";
      }
    }
    if (const std::optional<HttpResponse> refusal = site_.handlers.screen(*request_))
      return respond(*refusal, false);
    if (!boost::beast::iequals(head[http::field::expect], "100-continue")) return parse();
    send("HTTP/1.1 100 Continue\r\n\r\n", &Connection::parse);
  }

  void answer() {
    deadline_.cancel();
    request_->body = std::move(parser_->get().body());
    asio::post(answerers_, [self = shared_from_this()]() mutable {
      HttpResponse response = self->site_.handlers.answer(*self->request_);
      const auto listener = self->stream_.get_executor();
      asio::post(listener, [self = std::move(self), response = std::move(response)] {
        self->respond_when_due(response);
      });
    });
  }

  void respond_when_due(const HttpResponse& response) {
    if (response.delay == Duration::zero()) return respond(response, parser_->keep_alive());
    deadline_.expires_after(response.delay);
    deadline_.async_wait([self = shared_from_this(), response](error_code) {
      self->respond(response, self->parser_->keep_alive());
    });
  }

  void respond(const HttpResponse& response, bool keep_alive) {
    close_after(kPatience);
    send(serialized(response, parser_->get().method() != http::verb::head, keep_alive),
         keep_alive ? &Connection::begin_request : &Connection::linger);
  }

  // Closing with input unread would send a reset, which can destroy the response: RFC 9112, 9.6.
  void linger() {
    error_code ignored;
    std::ignore = stream_.next_layer().shutdown(tcp::socket::shutdown_send, ignored);
    close_after(kLinger);
    discard();
  }

  void discard() { stream_.next_layer().async_read_some(asio::buffer(block_), then(&Connection::discard)); }

  Site& site_;
  asio::thread_pool& answerers_;
  asio::ssl::stream<tcp::socket> stream_;
  asio::steady_timer deadline_;
  std::array<char, 16 << 10> block_{};
  std::size_t transferred_ = 0;
  std::string input_;
  std::string output_;
  std::optional<http::request_parser<http::string_body>> parser_;
  std::optional<HttpRequest> request_;  // Once its head has been read.
};

// The config has checked that it is HOST:PORT.
tcp::endpoint endpoint_of(const std::string& listener) {
  const std::size_t colon = listener.rfind(':');
  std::string host = listener.substr(0, colon);
  if (host.starts_with('[')) host = host.substr(1, host.size() - 2);
  return {asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host),
          static_cast<std::uint16_t>(std::stoul(listener.substr(colon + 1)))};
}

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const policy::AdminConfig& config, HttpHandlers handlers) : site_{std::move(handlers)} {
    if (!config.http_certificate.empty()) load_certificate(config);
    const tcp::endpoint endpoint = endpoint_of(config.http);
    site_.on_loopback = endpoint.address().is_loopback();
    acceptor_ = tcp::acceptor{io_, endpoint};
    accept();
    thread_ = std::thread{[this] { io_.run(); }};
  }
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener() {
    io_.stop();
    thread_.join();
  }

 private:
  void load_certificate(const policy::AdminConfig& config) {
    SSL_CTX_set_min_proto_version(site_.tls.native_handle(), TLS1_2_VERSION);
    site_.tls.use_certificate_chain_file(config.http_certificate);
    site_.tls.use_private_key_file(config.http_key, asio::ssl::context::pem);
    site_.uses_tls = true;
  }

  void accept() {
    acceptor_.async_accept([this](error_code failure, tcp::socket socket) {
      if (failure) {  // Out of descriptors, most likely.
        pause_.expires_after(100ms);
        return pause_.async_wait([this](error_code) { accept(); });
      }
      if (site_.connections < kMaxConnections) {
        std::make_shared<Connection>(std::move(socket), site_, answerers_)->start();
      }
      accept();
    });
  }

  // Connections live in the queues of `io_` and `answerers_`, and need what stands above those.
  Site site_;
  asio::io_context io_;
  asio::thread_pool answerers_{kAnsweringThreads};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer pause_{io_};
  std::thread thread_;
};

HttpServer::HttpServer(const policy::AdminConfig& config, HttpHandlers handlers) {
  // The usual soft limit of 1,024 would let connections take the descriptors that the journal needs.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 2 * kMaxConnections));
    setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    listener_ = std::make_unique<Listener>(config, std::move(handlers));
  } catch (const boost::system::system_error& error) {
    throw Error(fmt::format("cannot serve HTTP on {}: {}", config.http, error.what()));
  }
}

HttpServer::~HttpServer() = default;

HttpResponse error_response(unsigned status, const std::string& message, const std::string& field) {
  return {status, "application/json",
          fmt::format("{{\"error\":{},\"field\":{}}}\n", json_string(message), json_string(field))};
}

}  // namespace seawall::control
