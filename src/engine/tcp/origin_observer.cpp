#include "engine/tcp/origin_observer.hpp"

#include <utility>

#include "net/tls_framer.hpp"

namespace seawall::engine {
namespace {

OriginEvent::Kind event_kind_of(const net::Packet& packet) {
  if (packet.kind != net::Kind::tcp) return OriginEvent::Kind::datagram;
  if (packet.has(net::kRst)) return OriginEvent::Kind::closed;
  if (packet.has(net::kSyn))
    return packet.has(net::kAck) ? OriginEvent::Kind::syn_ack : OriginEvent::Kind::syn;
  if (packet.has(net::kFin)) return OriginEvent::Kind::closed;
  return packet.payload_size == 0 ? OriginEvent::Kind::acked : OriginEvent::Kind::sent;
}

// True if the owner must hear of the segment: it leaves a response unfinished, or finishes such a one.
bool read_http_segment(const net::Packet& packet, OriginEvent& event, OriginHealth& health) {
  const std::optional<http::ResponseStart> start = http::read_response_start(packet.payload());
  if (start && start->status == 101) {
    event.kind = OriginEvent::Kind::upgraded;
  } else if (start && start->status >= 200) {
    health.count(Symptom::errors, 1, start->status >= 500 ? 1 : 0);
    event.kind = OriginEvent::Kind::responded;
    event.response = start->end;
    event.response_end = packet.seq() + start->min_size;
    return start->end != http::ResponseEnd::sized || start->min_size > packet.payload_size;
  } else if (http::ends_with_last_chunk(packet.payload())) {
    event.kind = OriginEvent::Kind::last_chunk;
  }
  return event.kind != OriginEvent::Kind::sent;
}

}  // namespace

bool OriginObserver::observe(const net::Packet& packet, OriginEvent& event) {
  const bool tcp = packet.kind == net::Kind::tcp;
  const bool has_ports = tcp || packet.kind == net::Kind::udp;
  if (!has_ports && !(packet.kind == net::Kind::other && packet.awaits_answer)) return false;
  const config::PortMap* ports = poll_.policy->services->ports_at(packet.source);
  if (ports == nullptr) return false;

  event.flow = has_ports ? packet.flow(net::Toward::client) : net::Flow{packet.destination, packet.source};
  event.kind = event_kind_of(packet);
  event.origin_next = tcp ? packet.end_seq() : net::Seq{};
  event.client_next = tcp ? packet.ack() : net::Seq{};
  event.window_shut = tcp && packet.tcp().window.value() == 0;
  if (event.kind == OriginEvent::Kind::syn_ack) {
    event.options = net::TcpOptions::of(packet);
    const config::Destination destination = ports->tcp(event.flow.origin_port);
    if (destination.listens_on(event.flow.origin_port))
      observations_.origins[destination.service->id].count_handshake(true);
  }
  event.segments = event.tls_responses = 0;
  if (event.kind < OriginEvent::Kind::acked) return true;

  const net::Flow& flow = event.flow;
  const std::uint64_t flow_hash =
      hash_(hash_(flow.client.high, flow.client.low) ^ flow.origin.low, flow.ports() * 2ULL + (tcp ? 1 : 0));
  if (event.kind == OriginEvent::Kind::acked) return take_sample(event, flow_hash);

  const config::Destination destination = tcp ? ports->tcp(flow.origin_port) : config::Destination{};
  const config::PortRole role = destination.role;
  if (role == config::PortRole::tls) event.tls_responses = count_tls_responses(packet, batch_of(flow_hash));
  const bool is_needed =
      role == config::PortRole::http
          ? read_http_segment(packet, event, observations_.origins[destination.service->id])
          : event.tls_responses > 0;
  return count_segment(event, flow_hash, is_needed);
}

OriginObserver::UnreportedSegments& OriginObserver::batch_of(std::uint64_t flow_hash) {
  UnreportedSegments& batch = batches_[flow_hash % batches_.size()];
  const auto tag = static_cast<std::uint32_t>(flow_hash >> 32);
  if (batch.flow_tag != tag) batch = {tag};
  return batch;
}

// Full records that follow each other with no shorter one between them are one download.
std::uint8_t OriginObserver::count_tls_responses(const net::Packet& packet, UnreportedSegments& batch) {
  if (const std::uint32_t size = net::bulk_record_size(packet.payload()))
    return packet.seq().distance_to(std::exchange(batch.bulk_record, packet.seq())) % size == 0 ? 0 : 1;
  return static_cast<std::uint8_t>(std::min(net::count_tls_responses(packet.payload()), 255U));
}

// True if the event is to be sent.
bool OriginObserver::count_segment(OriginEvent& event, std::uint64_t flow_hash, bool is_needed) {
  UnreportedSegments& batch = batch_of(flow_hash);
  ++batch.segments;

  // A flow that has paused has little credit saved, so it starts again with small batches.
  if (take_sample(event, flow_hash)) {
    batch.most = 1;
  } else if (batch.segments > batch.most) {
    batch.most = std::min<std::uint8_t>(2 * batch.most, kLargestBatch);
  } else if (!is_needed) {
    return false;
  }
  event.segments = std::exchange(batch.segments, 0);
  return true;
}

bool OriginObserver::take_sample(const OriginEvent& event, std::uint64_t flow_hash) {
  const std::int64_t now = poll_.now.time_since_epoch().count();
  WindowCounter& samples = event.kind == OriginEvent::Kind::datagram ? udp_samples_ : tcp_samples_;
  const std::uint64_t hash =
      hash_(flow_hash, static_cast<unsigned>(event.kind) << 1 | (event.window_shut ? 1U : 0U));
  const auto mark = static_cast<std::uint32_t>((hash >> 32) + static_cast<std::uint64_t>(now >> kRepeatBits));
  std::uint32_t& sampled = sampled_[hash % sampled_.size()];
  if (sampled == mark || !samples.take(static_cast<std::uint32_t>(now >> kSliceBits), kSamplesPerSlice))
    return false;
  sampled = mark;
  return true;
}

}  // namespace seawall::engine
