#include "network.hpp"

#include "http/response_start.hpp"

namespace seawall::bench {
namespace {

// The longest that Seawall goes without a poll, when no frame comes.
constexpr Duration kLongestIdle = std::chrono::milliseconds{20};

net::Link plain_link() {
  return net::Link::between({2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2});
}

}  // namespace

void Network::after(Seconds wait, std::function<void()> action) {
  events_.push({now_ + std::chrono::duration_cast<Duration>(wait), ++events_made_, std::move(action)});
}

void Network::repeat(const std::function<double()>& per_second, const std::function<void()>& action) {
  struct Repetition {
    void operator()() const {
      if (is_due) (*action)();
      if (const double rate = (*per_second)(); rate > 0)
        network->after(network->dice.wait_for_next(rate), Repetition{network, per_second, action, true});
    }

    Network* network;
    std::shared_ptr<std::function<double()>> per_second;
    std::shared_ptr<std::function<void()>> action;
    bool is_due;
  };
  Repetition{this, std::make_shared<std::function<double()>>(per_second),
             std::make_shared<std::function<void()>>(action), false}();
}

void Network::run_for(Seconds span) {
  for (const Instant end = now_ + std::chrono::duration_cast<Duration>(span); now_ < end;) {
    const Instant idle_until = std::min(now_ + kLongestIdle, end);
    if (events_.empty() || events_.top().time > idle_until) {
      follow(seawall.wait_until(now_ = idle_until));
      continue;
    }
    now_ = events_.top().time;
    const std::function<void()> action = std::move(events_.top().action);
    events_.pop();
    action();
  }
}

bool Network::send(const net::Flow& flow, net::Toward heading, const net::Segment& segment,
                   std::uint8_t ttl) {
  return feed(net::write_tcp(frame_, plain_link(), flow, heading, segment), heading, ttl);
}

bool Network::send(const net::Flow& flow, net::Toward heading, Bytes datagram, std::uint8_t ttl) {
  return feed(net::write_udp(frame_, plain_link(), flow, heading, datagram), heading, ttl);
}

void Network::listen(const net::Flow& flow, Seconds round_trip, Receiver receiver) {
  listeners_[key_of(flow)] = {round_trip, std::move(receiver)};
}

// The new TTL leaves the checksum stale, which is for a card to check.
bool Network::feed(std::size_t size, net::Toward heading, std::uint8_t ttl) {
  std::uint8_t* ip = &frame_[net::kEthernetSize];
  if (ttl != 0)
    ip[ip[0] >> 4 == 4 ? offsetof(net::Ipv4Header, time_to_live) : offsetof(net::Ipv6Header, hop_limit)] =
        ttl;
  const slowpath::Simulator::Step& step = seawall.feed(Bytes{frame_}.first(size), heading, now_);
  if (step.forwarded()) deliver(step.frame, heading);
  follow(step);
  return step.forwarded();
}

void Network::follow(const slowpath::Simulator::Step& step) {
  for (const slowpath::Simulator::Sent& reply : step.replies) deliver(reply.bytes, reply.heading);
  std::ranges::copy_if(step.alarms, std::back_inserter(defences), &engine::DefenceEvent::on);
}

void Network::deliver(Bytes frame, net::Toward heading) {
  net::Packet packet;
  packet.parse(frame);
  if (packet.kind != net::Kind::tcp) return;
  if (heading == net::Toward::origin) return origin(packet);

  const std::uint64_t key = key_of(packet.flow(heading));
  const auto listener = listeners_.find(key);
  if (listener == listeners_.end()) return;
  const std::optional<http::ResponseStart> response = http::read_response_start(packet.payload());
  const Heard heard{packet.tcp().flags, packet.end_seq(), packet.ack(),
                    response ? static_cast<int>(response->status) : 0};
  after(listener->second.round_trip, [this, key, heard] {
    // A copy, since it may forget its own flow.
    if (const auto found = listeners_.find(key); found != listeners_.end())
      Receiver{found->second.receiver}(heard);
  });
}

}  // namespace seawall::bench
