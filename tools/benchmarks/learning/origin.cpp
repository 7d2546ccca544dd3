#include "origin.hpp"

namespace seawall::bench {
namespace {

constexpr Seconds kAtOnce{0.0002};
constexpr Seconds kDelayedAck{0.04};
constexpr Seconds kLongestQueue{1};
constexpr std::string_view kServed = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
constexpr std::string_view kFailed = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\n\r\n";
constexpr std::string_view kBroken = "HTTP/1.1 500 Internal Server Error\r\nContent-Length: 0\r\n\r\n";

bool is_hostile(Address address) {
  return address.is_v4() ? address.as_v4() >> 22 == 0x6440'0000 >> 22 : (address.high >> 31 & 1) != 0;
}

}  // namespace

Address hostile_address(std::uint32_t number, bool is_v4) {
  const std::uint32_t spread = number * 0x9e37'79b1;
  return is_v4 ? Address::v4(0x6440'0000 | (spread & 0x3f'ffff))
               : Address{0x2001'0db8'8000'0000U | spread, 1};
}

Origin::Origin(Network& network, double requests_per_second)
    : network_(network), capacity_(requests_per_second) {
  network.origin = [this](const net::Packet& packet) { receive(packet); };
}

// It keeps no state: its numbers are those that the client has acknowledged.
void Origin::receive(const net::Packet& packet) {
  const net::Flow flow = packet.flow(net::Toward::origin);
  if (packet.is_syn()) {
    return send(kAtOnce, flow,
                {net::Seq{packet.seq().value() * 0x9e37'79b1},
                 packet.end_seq(),
                 net::kSyn | net::kAck,
                 0xffff,
                 {.mss = 1460, .window_scale = 7, .sack_permitted = true}});
  }
  if (packet.has(net::kRst)) return;
  if (packet.has(net::kFin))
    return send(kAtOnce, flow, {packet.ack(), packet.end_seq(), net::kFin | net::kAck, 500});
  if (packet.payload_size > 0) answer_request(packet);
}

void Origin::answer_request(const net::Packet& packet) {
  const net::Flow flow = packet.flow(net::Toward::origin);
  requests_of_bots += is_hostile(flow.client) ? 1 : 0;
  busy_until_ = std::max(busy_until_, network_.now());
  const Seconds queued = busy_until_ - network_.now();
  net::Segment response{packet.ack(), packet.end_seq(), net::kAck | net::kPsh, 500, {}, as_bytes(kFailed)};
  if (queued > kLongestQueue) return send(kAtOnce, flow, response);

  busy_until_ += std::chrono::duration_cast<Duration>(Seconds{1 / capacity_});
  const Seconds wait = queued + network_.dice.around(usual_time);
  if (wait > 5 * kDelayedAck) send(kDelayedAck, flow, {packet.ack(), packet.end_seq(), net::kAck, 500});
  response.payload = as_bytes(network_.dice.chance(error_share) ? kBroken : kServed);
  send(wait, flow, response);
}

void Origin::send(Seconds wait, const net::Flow& flow, const net::Segment& segment) {
  network_.after(wait, [this, flow, segment] { network_.send(flow, net::Toward::client, segment); });
}

}  // namespace seawall::bench
