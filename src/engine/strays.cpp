#include "seawall/engine/strays.hpp"

namespace seawall::engine {
namespace {

std::uint32_t requests_in_lone_segment(Bytes payload) {
  wire::HttpFramer framer;
  wire::HttpFramer::Spill spill;
  framer.lose_place();
  std::uint32_t requests = 0;
  while (const std::optional<wire::HeadPiece> piece = framer.next(payload, spill))
    requests += piece->begins ? 1 : 0;
  return requests;
}

bool is_quic(const Arrival& arrival) {
  const std::vector<std::uint16_t>& ports = arrival.service->tls_ports;
  return arrival.role == policy::PortRole::udp &&
         std::ranges::find(ports, arrival.packet.destination_port()) != ports.end();
}

}  // namespace

// Later fragments and ICMP have no ports, so the two addresses get an entry of their own.
void Strays::learn(const Note& note, const Identity& who) {
  spoken_to_[who.client_hash % spoken_to_.size()] = stamp_now();
  for (const wire::Flow& flow : {note.flow, wire::Flow{note.flow.client, note.flow.origin}}) {
    state_.half_open.put(who.datagram_key(flow, state_.hash), table::HalfOpen::Stage::origin_sent,
                         state_.turn.second);
  }
}

table::Key Strays::answer_key(const Arrival& arrival) const {
  const wire::Packet& packet = arrival.packet;
  return arrival.who.datagram_key(
      packet.kind == wire::Kind::udp ? arrival.flow() : wire::Flow{packet.source, packet.destination},
      state_.hash);
}

bool Strays::answers_origin(const Arrival& arrival) {
  return state_.half_open.find(answer_key(arrival), state_.turn.second) != nullptr;
}

Reason Strays::judge_excess(const Arrival& arrival, Excess excess) {
  if (arrival.packet.kind == wire::Kind::tcp || !may_answer_origin(arrival.who) || !answers_origin(arrival))
    return excess.reason();
  const auto further = state_.unproven.charge_seldom(arrival, {Unit::packets, 1, Lane::known_flows});
  return further ? further->reason() : Reason::within_limits;
}

Reason Strays::judge_tcp(const Arrival& arrival, bool flooded) {
  const wire::Packet& packet = arrival.packet;
  // Data on a connection that is not tracked cannot be challenged, and must not be a way round the challenge.
  const bool gated = packet.payload_size > 0 && arrival.can_be_answered() &&
                     arrival.gauge(Flood::requests).is_spent() && !state_.is_admitted(arrival);
  if (gated || (flooded && !state_.clients.is_proven(arrival.who))) {
    const Reason refusal = gated ? Reason::unverified : Reason::stray_flood;
    // An idle connection that we do not know gives itself away by sending its data again. One such segment is
    // enough: the origin's answer has the connection picked up.
    if (packet.payload_size == 0 || packet.has(wire::kSyn | wire::kRst) || !packet.has(wire::kAck))
      return refusal;
    const bool repeated = state_.repeats.has(arrival);
    state_.repeats.add(arrival);
    Pacer& trickle = trickles_[arrival.service->id].repeated_tcp;
    if (!repeated || !trickle.take(arrival.service->budgets.stray, state_.turn, state_.workers))
      return refusal;
  }

  const Reason reason = judge_payload(arrival);
  if (state_.turn.one_way() && passes(reason) && packet.has(wire::kAck) &&
      !packet.has(wire::kRst | wire::kFin)) {
    state_.half_open.put(arrival.flow_key, table::HalfOpen::Stage::client_sent, state_.turn.second)
        .client_next = packet.end_seq();
  }
  return reason;
}

// For what is not TCP.
Reason Strays::judge_in_defence(const Arrival& arrival, bool answer, bool flooded) {
  // A browser whose QUIC gets nowhere falls back to TCP, where it can be challenged.
  const bool gated = state_.is_challenging(arrival) && arrival.service->speaks_tls() && is_quic(arrival);
  if ((gated || (!answer && state_.turn.fails_closed(arrival))) && !state_.is_admitted(arrival))
    return Reason::unverified;
  if (!flooded || state_.clients.is_proven(arrival.who)) return Reason::within_limits;

  Pacer& trickle = trickles_[arrival.service->id].declared_udp;
  const bool declared = arrival.role == policy::PortRole::udp;
  return declared && trickle.take(arrival.service->budgets.stray, state_.turn, state_.workers)
             ? Reason::within_limits
             : Reason::stray_flood;
}

Reason Strays::judge_payload(const Arrival& arrival) {
  const Bytes payload = arrival.packet.payload();
  if (payload.empty()) return Reason::within_limits;

  Charge charge{.amount = 0};
  if (arrival.role == policy::PortRole::http) charge = {Unit::requests, requests_in_lone_segment(payload)};
  if (arrival.role == policy::PortRole::tls) charge = {Unit::tls_records, wire::TlsFramer::count_in(payload)};
  if (charge.amount == 0) return Reason::within_limits;

  const std::optional<Excess> excess = state_.unproven.charge_seldom(arrival, charge);
  if (charge.unit == Unit::requests) {
    arrival.stats->requests.add(charge.amount);
    if (excess) arrival.stats->refused_requests.add(charge.amount);
  }
  return excess ? excess->reason() : Reason::within_limits;
}

}  // namespace seawall::engine
