#pragma once

#include <functional>
#include <queue>
#include <random>
#include <unordered_map>

#include "slowpath/simulator.hpp"

namespace seawall::bench {

using Seconds = std::chrono::duration<double>;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::uint32_t bits() { return static_cast<std::uint32_t>(engine_()); }
  // Both ends are included.
  std::uint32_t between(std::uint32_t low, std::uint32_t high) { return low + bits() % (high - low + 1); }
  double fraction() { return std::generate_canonical<double, 53>(engine_); }
  bool chance(double probability) { return fraction() < probability; }
  Seconds wait_for_next(double per_second) { return Seconds{-std::log(1 - fraction()) / per_second}; }
  Seconds around(Seconds median) { return median * std::lognormal_distribution{0.0, 0.7}(engine_); }
  const auto& one_of(const auto& items) { return items[bits() % std::size(items)]; }

 private:
  std::mt19937_64 engine_;
};

// What a client's TCP needs to know of a segment.
struct Heard {
  std::uint8_t flags = 0;
  net::Seq end;
  net::Seq ack;
  int status = 0;  // Of the response that it begins, if any.
};

// Seawall's engine, slow path and learning between clients and an origin, on a clock of its own.
class Network {
 public:
  using Receiver = std::function<void(const Heard&)>;

  Network(const config::Config& config, std::uint64_t seed) : dice(seed), seawall(config) {}

  Instant now() const { return now_; }
  void after(Seconds wait, std::function<void()> action);
  // Calls `action` at random times, as often as `per_second` says at each. A rate of 0 ends it.
  void repeat(const std::function<double()>& per_second, const std::function<void()>& action);
  void run_for(Seconds span);

  // These return whether Seawall forwarded the frame. A `ttl` of 0 leaves the frame's own.
  bool send(const net::Flow& flow, net::Toward heading, const net::Segment& segment, std::uint8_t ttl = 0);
  bool send(const net::Flow& flow, net::Toward heading, Bytes datagram, std::uint8_t ttl = 0);

  // What is sent to the flow's client reaches `receiver` after the round trip.
  void listen(const net::Flow& flow, Seconds round_trip, Receiver receiver);
  void forget(const net::Flow& flow) { listeners_.erase(key_of(flow)); }

  Dice dice;
  slowpath::Simulator seawall;
  std::function<void(const net::Packet&)> origin;  // Gets the TCP that reaches it. It must not send at once.
  std::vector<engine::DefenceEvent> defences;      // Those that were switched on.

 private:
  struct Event {
    Instant time;
    std::uint64_t order = 0;
    mutable std::function<void()> action;

    bool operator>(const Event& other) const {
      return std::tie(time, order) > std::tie(other.time, other.order);
    }
  };
  struct Listener {
    Seconds round_trip;
    Receiver receiver;
  };

  static std::uint64_t key_of(const net::Flow& flow) {
    return ClientId{flow.client}.bits() * 0x9e37'79b9'7f4a'7c15 + flow.client_port;
  }
  bool feed(std::size_t size, net::Toward heading, std::uint8_t ttl);
  void follow(const slowpath::Simulator::Step& step);
  void deliver(Bytes frame, net::Toward heading);

  Instant now_ = instant_of(20'000U * 86'400);
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  std::uint64_t events_made_ = 0;
  std::unordered_map<std::uint64_t, Listener> listeners_;
  std::array<std::uint8_t, 2048> frame_{};
};

}  // namespace seawall::bench
