#include "admin/server/http_server.hpp"

#include <fmt/format.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "admin/server/plain_request.hpp"
#include "admin/server/tcp_listener.hpp"
#include "api/json.hpp"
#include "base/text.hpp"
#include "seawall/base/error.hpp"

namespace seawall::admin {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::awaitable;
using asio::use_awaitable;
using asio::ip::tcp;
using boost::system::error_code;
using enum ConnectionPriority;
using namespace std::chrono_literals;
using SharedResponse = std::shared_ptr<const HttpResponse>;

constexpr std::size_t kMaxHeadBytes = 16 << 10;
// A proxy sends its client's head, which by default nginx lets grow to 32 KiB, and the URI once more.
constexpr std::size_t kMaxProxyHeadBytes = 48 << 10;
constexpr std::size_t kMaxBodyBytes = 4 << 20;
constexpr auto kTransferTimeout = 10s;  // For a whole request to arrive, and for a whole response to leave.
constexpr auto kLingerTimeout = 1s;
// By default the kernel keeps megabytes for a client that never reads.
constexpr int kSendBufferBytes = 64 << 10;
constexpr char kTlsHandshakeRecord = 22;

// Runs the handler of requests on threads other than the listener's.
class HandlerPool {
 public:
  explicit HandlerPool(decltype(HttpHandlers::answer) handler) : handler_(std::move(handler)) {}

  awaitable<SharedResponse> answer(const HttpRequest& request, bool shared) {
    if (shared) return asio::co_spawn(shared_thread_, run_shared(request, Clock::now()), use_awaitable);
    return asio::co_spawn(threads_, run(request), use_awaitable);
  }

 private:
  awaitable<SharedResponse> run(const HttpRequest& request) {
    co_return std::make_shared<const HttpResponse>(handler_(request));
  }

  // All requests that arrive during one run get the response of the next, so none gets figures older than
  // itself.
  awaitable<SharedResponse> run_shared(const HttpRequest& request, Instant arrived) {
    if (shared_made_ <= arrived) {
      shared_made_ = Clock::now();
      shared_ = std::make_shared<const HttpResponse>(handler_(request));
    }
    co_return shared_;
  }

  decltype(HttpHandlers::answer) handler_;
  SharedResponse shared_;
  Instant shared_made_;
  asio::thread_pool shared_thread_{1};
  asio::thread_pool threads_{8};
};

// What the connections of one listener share.
struct ListenerState {
  decltype(HttpHandlers::screen) screen;
  decltype(HttpHandlers::answer_at_once) answer_at_once;
  std::optional<asio::ssl::context> tls;
  bool on_loopback = false;
  ConnectionLimit limit{"http", {}};
};

// A listener on [::] sees an IPv4 peer in its mapped form.
bool is_local(const asio::ip::address& peer) {
  if (peer.is_v4() || !peer.to_v6().is_v4_mapped()) return peer.is_loopback();
  return make_address_v4(asio::ip::v4_mapped, peer.to_v6()).is_loopback();
}

void write_head(const HttpResponse& response, bool keep_alive, std::string& text) {
  text.assign("HTTP/1.1 ").append(fmt::format_int{response.status}.c_str()).append(" ");
  text += http::obsolete_reason(http::int_to_status(response.status));
  text += keep_alive ? "\r\nConnection: keep-alive" : "\r\nConnection: close";
  text += "\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n";
  const auto add = [&](std::string_view name, std::string_view value) {
    text.append(name).append(": ").append(value).append("\r\n");
  };
  if (!response.content_type.empty()) add("Content-Type", response.content_type);
  if (response.status != 204) add("Content-Length", fmt::format_int{response.body.size()}.c_str());
  for (const auto& [name, value] : response.headers) add(name, value);
  text += "\r\n";
}

HttpResponse refusal_for(error_code failure) {
  if (failure == http::error::body_limit)
    return error_response(413, fmt::format("body: is larger than {} bytes", kMaxBodyBytes), "body");
  if (failure == http::error::header_limit) {
    return error_response(431, fmt::format("the request's head is larger than {} bytes, or from a proxy {}",
                                           kMaxHeadBytes, kMaxProxyHeadBytes));
  }
  return error_response(400, "not an HTTP/1.1 request: " + failure.message());
}

// One client, served by a coroutine on the listener's thread, so that a slow client holds no thread. A
// timeout or an eviction closes the socket. The pending operation then throws, which ends the coroutine.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, ListenerState& listener)
      : listener_(listener), socket_(std::move(socket)), id_(listener.limit.add([this] { close(true); })) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() { listener_.limit.remove(id_); }

  // `self` keeps the connection alive until the coroutine ends.
  awaitable<void> serve([[maybe_unused]] std::shared_ptr<Connection> self, HandlerPool& pool) {
    peer_ = socket_.remote_endpoint().address();
    socket_.set_option(tcp::socket::send_buffer_size{kSendBufferBytes});
    if (listener_.tls) co_await start_tls();
    for (bool keep_alive = true; keep_alive;) {
      Exchange exchange;
      co_await read_request(exchange);
      SharedResponse response;
      if (exchange.screening.refusal) {
        std::string{}.swap(exchange.parser.get().body());
        response = std::make_shared<const HttpResponse>(std::move(*exchange.screening.refusal));
      } else {
        response = co_await answer(exchange, pool);
      }
      keep_alive = !exchange.screening.refusal && exchange.parser.keep_alive();
      co_await write_response(*response, exchange.parser.get().method() != http::verb::head, keep_alive);
      if (keep_alive && exchange.screening.is_quick)
        co_await serve_quick_requests(std::move(exchange.request));
    }
    // Closing with input unread would send a reset, which can destroy the response: RFC 9112, 9.6.
    socket_.shutdown(tcp::socket::shutdown_send);
    close_after(kLingerTimeout, false);
    while (true) co_await socket_.async_read_some(asio::buffer(block_), use_awaitable);
  }

 private:
  // One request, as far as it has been read.
  struct Exchange {
    http::request_parser<http::string_body> parser;
    std::size_t head_bytes = 0;
    HttpRequest request;
    Screening screening;
  };

  // A client that does not begin with TLS is still read, as it may be a proxy on this machine.
  awaitable<void> start_tls() {
    close_after(kTransferTimeout, false);
    co_await socket_.async_receive(asio::buffer(block_, 1), tcp::socket::message_peek, use_awaitable);
    if (block_.front() != kTlsHandshakeRecord) co_return;
    tls_.emplace(socket_, *listener_.tls);
    co_await tls_->async_handshake(asio::ssl::stream_base::server, use_awaitable);
  }

  // A proxy's checks and the quota calls cost far less than Beast's parser, a timer and a change of threads.
  // It returns at the first other request, which stays in `input_`. `request` is the connection's last.
  awaitable<void> serve_quick_requests(HttpRequest request) {
    std::string output;
    socket_.non_blocking(true);
    close_after(kTransferTimeout, false);
    listener_.limit.set_priority(id_, priority_);
    while (true) {
      if (input_.empty()) {
        const std::size_t received = co_await receive();
        input_.append(block_.data(), received);
      }
      const std::size_t size = read_plain_request(input_, request);
      if (size == 0 || (listener_.tls && !tls_ && request.proxy_token.empty())) co_return;
      const Instant now = Clock::now();
      const std::optional<HttpResponse> response = listener_.answer_at_once(request, now);
      if (!response) co_return;
      input_.erase(0, size);
      deadline_ = now + kTransferTimeout;
      if (response->delay > Duration::zero()) {
        keep_open();
        listener_.limit.set_priority(id_, busy);
        timer_.expires_after(response->delay);
        co_await timer_.async_wait(use_awaitable);
        close_after(kTransferTimeout, false);
      }
      write_head(*response, true, output);
      output += response->body;
      error_code would_block;
      const std::size_t sent = tls_ ? 0 : socket_.send(asio::buffer(output), 0, would_block);
      if (sent < output.size()) {
        listener_.limit.set_priority(id_, std::min(priority_, authenticated));
        close_after(kTransferTimeout, true);
        co_await send(std::string_view{output}.substr(sent), "");
        close_after(kTransferTimeout, false);
      }
      listener_.limit.set_priority(id_, priority_);
    }
  }

  // Ends early if the request is refused. Beast's own read loop could not count the memory of a partial head.
  awaitable<void> read_request(Exchange& exchange) {
    auto& parser = exchange.parser;
    parser.header_limit(kMaxProxyHeadBytes);
    parser.body_limit(kMaxBodyBytes);
    listener_.limit.set_priority(id_, priority_);
    close_after(kTransferTimeout, false);
    while (!parser.is_done() && !exchange.screening.refusal) {
      const bool in_head = !parser.is_header_done();
      error_code failure = http::error::need_more;
      const std::size_t parsed = input_.empty() ? 0 : parser.put(asio::buffer(input_), failure);
      input_.erase(0, parsed);
      if (in_head) exchange.head_bytes += parsed;
      hold(this, exchange.head_bytes + input_.size() + parser.get().body().size());
      // Beast sets no limit of its own on a chunk's head.
      if (failure == http::error::need_more && input_.size() > kMaxProxyHeadBytes)
        failure = http::error::header_limit;

      if (failure == http::error::need_more) {
        const std::size_t received = co_await receive();
        input_.append(block_.data(), received);
      } else if (failure) {
        exchange.screening.refusal = refusal_for(failure);
      } else if (in_head && screen(exchange) &&
                 equals_lower(parser.get()[http::field::expect], "100-continue")) {
        co_await send("HTTP/1.1 100 Continue\r\n\r\n", "");
      }
    }
  }

  HttpRequest to_request(const http::request_header<>& head) const {
    const std::string target{head.target()};
    const std::size_t mark = target.find('?');
    HttpRequest request{
        .method = std::string{head.method() == http::verb::head ? "GET" : head.method_string()},
        .path = target.substr(0, mark),
        .query = mark == std::string::npos ? "" : target.substr(mark + 1),
        .authorization = std::string{head[http::field::authorization]},
        .peer = peer_.to_string(),
        .confidential = tls_ || listener_.on_loopback || (listener_.tls && is_local(peer_)),
        .listener_on_loopback = listener_.on_loopback};
    for (const auto& field : head) {
      if (equals_lower(field.name_string(), "x-seawall-token")) {
        request.proxy_token = field.value();
      } else {
        request.fields += fmt::format("{}: {}\r\n", field.name_string(), field.value());
      }
    }
    return request;
  }

  // Whether the request goes on to have its body read.
  bool screen(Exchange& exchange) {
    exchange.request = to_request(exchange.parser.get());
    // A proxy is answered in cleartext, or it would take Seawall for stopped and let every request through.
    if (listener_.tls && !tls_ && exchange.request.proxy_token.empty())
      throw Error("this listener needs TLS");
    exchange.screening = listener_.screen(exchange.request);
    priority_ = exchange.screening.priority;
    std::optional<HttpResponse>& refusal = exchange.screening.refusal;
    if (!refusal && priority_ != proxy && exchange.head_bytes > kMaxHeadBytes)
      refusal = refusal_for(http::error::header_limit);
    if (!refusal && priority_ == anonymous && !exchange.parser.is_done())
      refusal = error_response(413, "body: a request without a token can have none", "body");
    listener_.limit.set_priority(id_, priority_);
    return !refusal;
  }

  awaitable<SharedResponse> answer(Exchange& exchange, HandlerPool& pool) {
    keep_open();
    if (priority_ != anonymous) listener_.limit.set_priority(id_, busy);
    exchange.request.body = std::move(exchange.parser.get().body());
    SharedResponse response = co_await pool.answer(exchange.request, exchange.screening.shared);
    std::string{}.swap(exchange.request.body);
    if (response->delay > Duration::zero()) {
      timer_.expires_after(response->delay);
      co_await timer_.async_wait(use_awaitable);
    }
    co_return response;
  }

  awaitable<void> write_response(const HttpResponse& response, bool with_body, bool keep_alive) {
    // Until it has read the response, a proxy is like any other client.
    listener_.limit.set_priority(id_, std::min(priority_, authenticated));
    hold(&response, response.body.size());
    close_after(kTransferTimeout, true);
    std::string head;
    write_head(response, keep_alive, head);
    const std::string_view body = with_body ? response.body : std::string_view{};
    co_await send(head, body);
    hold(nullptr, 0);
  }

  awaitable<std::size_t> receive() {
    if (tls_) return tls_->async_read_some(asio::buffer(block_), use_awaitable);
    return socket_.async_read_some(asio::buffer(block_), use_awaitable);
  }

  awaitable<std::size_t> send(std::string_view head, std::string_view body) {
    const std::array<asio::const_buffer, 2> parts{{{head.data(), head.size()}, {body.data(), body.size()}}};
    if (tls_) return asio::async_write(*tls_, parts, use_awaitable);
    return asio::async_write(socket_, parts, use_awaitable);
  }

  void hold(const void* buffer, std::size_t bytes) { listener_.limit.hold(id_, buffer, bytes, Clock::now()); }

  void close(bool with_reset) {
    if (with_reset) discard_unsent_on_close(socket_.native_handle());
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  void close_after(Duration time, bool with_reset) {
    deadline_ = Clock::now() + time;
    timer_.expires_after(time);
    timer_.async_wait([weak = weak_from_this(), with_reset, round = ++timer_round_](error_code cancelled) {
      const auto self = weak.lock();
      if (!self || cancelled || round != self->timer_round_) return;
      const Duration left = self->deadline_ - Clock::now();
      left > Duration::zero() ? self->close_after(left, with_reset) : self->close(with_reset);
    });
  }

  // Also disarms a timer that has expired, and whose handler has yet to run.
  void keep_open() {
    timer_.cancel();
    ++timer_round_;
  }

  ListenerState& listener_;
  tcp::socket socket_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;  // Made only when needed, as its buffers are large.
  asio::steady_timer timer_{socket_.get_executor()};
  std::uint64_t timer_round_ = 0;
  Instant deadline_;  // Of close_after(). It may be put off without touching the timer.
  ConnectionLimit::Id id_;
  ConnectionPriority priority_ = anonymous;  // That of the latest request.
  asio::ip::address peer_;
  std::array<char, 4 << 10> block_{};
  std::string input_;  // Received, and not parsed yet.
};

}  // namespace

class HttpServer::Listener {
 public:
  Listener(const config::AdminConfig& config, HttpHandlers handlers)
      : state_{std::move(handlers.screen), std::move(handlers.answer_at_once)},
        pool_(std::move(handlers.answer)),
        port_(io_, config.http) {
    if (!config.http_certificate.empty()) {
      asio::ssl::context& tls = state_.tls.emplace(asio::ssl::context::tls_server);
      SSL_CTX_set_min_proto_version(tls.native_handle(), TLS1_2_VERSION);
      tls.use_certificate_chain_file(config.http_certificate);
      tls.use_private_key_file(config.http_key, asio::ssl::context::pem);
    }
    state_.on_loopback = port_.is_on_loopback();
    port_.start([this](tcp::socket socket) {
      if (!state_.limit.make_room(Clock::now())) return;
      const auto connection = std::make_shared<Connection>(std::move(socket), state_);
      asio::co_spawn(io_, connection->serve(connection, pool_), asio::detached);
    });
  }

 private:
  // Destroying `pool_` and `io_` destroys the suspended connections, which need the members above.
  ListenerState state_;
  asio::io_context io_;
  HandlerPool pool_;
  TcpListener port_;
};

HttpServer::HttpServer(const config::AdminConfig& config, HttpHandlers handlers) {
  try {
    listener_ = std::make_unique<Listener>(config, std::move(handlers));
  } catch (const boost::system::system_error& error) {
    throw Error(fmt::format("cannot serve HTTP on {}: {}", config.http, error.what()));
  }
}

HttpServer::~HttpServer() = default;

HttpResponse error_response(unsigned status, const std::string& message, const std::string& field) {
  return {status, "application/json",
          fmt::format("{{\"error\":{},\"field\":{}}}\n", api::json_string(message), api::json_string(field))};
}

}  // namespace seawall::admin
