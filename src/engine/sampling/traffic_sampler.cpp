#include "engine/sampling/traffic_sampler.hpp"

#include <utility>

namespace seawall::engine {
namespace {

constexpr Duration kSamplingPeriod = std::chrono::milliseconds{100};

// TLS hides where a request ends. Shorter records are HTTP/2's own frames, and longer segments are uploads.
bool ends_request(const PacketContext& context, const Connection& connection) {
  const std::uint32_t size = context.packet.payload_size;
  if (context.role == config::PortRole::http) return size > 0 && connection.http.between_requests();
  return context.role == config::PortRole::tls && !connection.inspected && size >= 48 && size < 1200;
}

}  // namespace

void TrafficSampler::take(PacketSample& sample, PacketClass kind, const PacketContext& context, Reason reason,
                          const Connection* connection) {
  const net::Packet& packet = context.packet;
  sample.assign({packet.frame + packet.link_size, packet.frame_size - packet.link_size}, reason);

  if (!context.forwards(reason) && reason != Reason::delayed_binding) return;
  if (kind == PacketClass::stray) probe_stray(context);
  if (connection != nullptr) probe_request(context, *connection);
}

void TrafficSampler::probe_request(const PacketContext& context, const Connection& connection) {
  if (connection.state != Connection::State::open || connection.outbound || connection.held ||
      connection.binding == Connection::Binding::discarding || !ends_request(context, connection))
    return;
  const net::Seq seen = state_.connections.detail_of(connection).origin_next;
  add(requests_, {.flow = connection.flow,
                  .is_record = context.role == config::PortRole::tls,
                  .service = context.service->id,
                  .origin_next = seen.after(connection.acked) ? seen : connection.acked,
                  .key = context.flow_key});
}

void TrafficSampler::probe_stray(const PacketContext& context) {
  if (state_.poll.one_way()) return;
  const bool tcp = context.packet.kind == net::Kind::tcp;
  add(strays_, {.flow = tcp || context.role == config::PortRole::udp ? context.flow() : net::Flow{},
                .is_stray = true,
                .may_be_one_way = context.role == config::PortRole::udp && !context.is_quic(),
                .service = context.service->id,
                .key = tcp ? context.flow_key : context.datagram_key(state_.hash)});
}

void TrafficSampler::add(ProbeQueue& queue, Probe probe) const {
  probe.due = state_.poll.now + queue.wait;
  if (queue.added - queue.concluded < queue.probes.size())
    queue.probes[queue.added++ % queue.probes.size()] = probe;
}

// The client's acknowledgement shows an answer too, since not all of the origin's packets are reported.
void TrafficSampler::conclude(const Probe& probe) {
  OriginHealth& origin = state_.observations.origins[probe.service];
  const auto count = [&](Symptom symptom, bool answered) { origin.count(symptom, 1, answered ? 0 : 1); };
  const Connection* connection = state_.connections.find(probe.key, probe.flow);
  if (probe.is_stray) {
    const bool answered =
        connection != nullptr || state_.half_open.find(probe.key, state_.poll.second) != nullptr;
    // Some protocols, such as syslog, have no answers.
    const std::size_t port = state_.hash(probe.service, probe.flow.origin_port) % answering_ports_.size();
    if (probe.may_be_one_way && answered) answering_ports_.set(port);
    if (!probe.may_be_one_way || answering_ports_[port]) count(Symptom::unanswered_stray, answered);
    return;
  }
  if (connection == nullptr || connection->state != Connection::State::open) return;
  const bool answered = connection->acked.after(probe.origin_next) ||
                        state_.connections.detail_of(*connection).origin_next.after(probe.origin_next);
  if (!probe.is_record || can_judge_records(probe.service, answered)) count(Symptom::slow_answers, answered);
}

// A record may be no request, so its wait means something only once the origin is known to answer them.
bool TrafficSampler::can_judge_records(ServiceId service, bool answered) {
  constexpr std::uint32_t enough = 20;
  auto& [seconds, latest] = calm_records_[service];
  if (seconds == enough) return true;
  if (answered && !state_.budget_counters[service].is_disturbed(Flood::requests) &&
      std::exchange(latest, state_.poll.second) != state_.poll.second)
    ++seconds;
  return false;
}

void TrafficSampler::maintain() {
  Observations& observations = state_.observations;
  for (Sampler<PacketSample>& sampler : observations.packets) sampler.publish();
  observations.requests.publish();
  observations.stopped.publish();
  for (ProbeQueue* queue : {&requests_, &strays_}) {
    for (std::size_t most = kBurst; most > 0 && queue->concluded != queue->added;
         --most, ++queue->concluded) {
      const Probe& probe = queue->probes[queue->concluded % queue->probes.size()];
      if (state_.poll.now < probe.due) break;
      conclude(probe);
    }
  }
  if (is_due(next_period_, kSamplingPeriod, state_.poll.now)) begin_period();
}

// A service that may be flooded needs many samples at once, to show its strain and to find a signature.
void TrafficSampler::begin_period() {
  const auto begin = [&](auto& sampler, Flood flood) {
    sampler.schedule().begin_period(
        [&](ServiceId service) { return state_.budget_counters[service].is_disturbed(flood); });
  };
  Observations& observations = state_.observations;
  begin(observations.packets[PacketClass::syn], Flood::syns);
  begin(observations.packets[PacketClass::stray], Flood::stray);
  begin(observations.packets[PacketClass::known], Flood::requests);
  begin(observations.requests, Flood::requests);
  observations.stopped.schedule().begin_period([](ServiceId) { return false; });
}

}  // namespace seawall::engine
