#pragma once

#include "network.hpp"

namespace seawall::bench {

// How an operating system's packets look on arrival.
struct Stack {
  std::uint8_t ttl = 0;
  std::uint16_t window = 0;
  net::TcpOptions options;
  Seconds round_trip{};

  static Stack random(Dice& dice);
};

// Makes one request at a time, on a connection that it keeps open for as long as it is served.
class HttpClient : public std::enable_shared_from_this<HttpClient> {
 public:
  // Gets the status, or 0 after a reset or eight seconds.
  using Done = std::function<void(int)>;

  HttpClient(Network& network, Address own, Address origin, Stack stack)
      : network_(network), flow_{own, origin, 0, 80}, stack_(stack) {}

  void request(std::string head, Done done);
  void close(std::uint8_t flag = net::kFin);

  bool is_busy() const { return done_ != nullptr; }
  const net::Flow& flow() const { return flow_; }

 private:
  enum class State : std::uint8_t { closed, connecting, open };

  void transmit(unsigned attempt);
  void send(std::uint8_t flags, std::string_view payload = {});
  void hear(const Heard& heard);
  void finish(int status);

  Network& network_;
  net::Flow flow_;
  Stack stack_;
  State state_ = State::closed;
  net::Seq next_;  // Where the current request begins.
  net::Seq acknowledged_;
  std::string head_;
  bool is_delivered_ = false;
  std::uint64_t requests_ = 0;
  Done done_;
};

}  // namespace seawall::bench
