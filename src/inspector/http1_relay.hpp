#pragma once

#include "http/http_framer.hpp"
#include "inspector/relay.hpp"

namespace seawall::inspector {

// Relays HTTP/1 byte for byte. It reads a request only after the response to the one before, so Seawall's own
// responses fall between the origin's.
class Http1Relay : public Relay {
 public:
  Http1Relay(Owner& owner, const config::SlowLimits& limits);

  bool wants_client_input() const override;
  bool wants_origin_input() const override {
    return state_ == State::open && to_client_.size() < kMostBuffered;
  }
  void from_client(std::string_view bytes) override;
  void from_origin(std::string_view bytes) override;
  void write_to_client(std::string& out) override;
  void write_to_origin(std::string& out) override { out.swap(to_origin_); }

  void client_closed() override;
  bool passes_close_on() const override;
  void origin_closed(bool cleanly) override;
  void origin_failed(engine::OriginFailure failure) override;

  void decide(const engine::RequestVerdict& verdict, const std::shared_ptr<const Page>& page) override;
  void drain() override;
  Survey survey() override;

 private:
  static constexpr std::size_t kMostBuffered = 64 * 1024;

  enum class Request : std::uint8_t { head, deciding, body, discarded_body, sent, tunnel };
  enum class Response : std::uint8_t { none, awaited, begun, until_close };

  void advance();
  bool read_head(Bytes& rest);
  bool read_body(Bytes& rest);
  bool begin_next_request();
  void await_response();
  void end_response();
  void close_with(http::Response response);
  std::uint64_t announced_body() const { return framer_.body_ahead(request_parser_); }

  http::HttpFramer framer_;
  http::HttpFramer::ParserState request_parser_;
  llhttp_t response_parser_;
  std::string input_;
  std::string head_;
  std::string to_origin_;
  std::string to_client_;
  Request request_ = Request::head;
  Response response_ = Response::none;
  std::uint32_t requests_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t body_size_ = 0;
  Instant deadline_;
  OriginTally::Wait wait_;
  bool awaits_status_ = false;
  bool awaits_continue_ = false;
  bool is_last_ = false;
  bool client_closed_ = false;
};

}  // namespace seawall::inspector
