#include "seawall/engine/syns.hpp"

namespace seawall::engine {
namespace {

using policy::PortRole;

table::PeerOptions peer_options_of(const wire::Packet& syn) {
  const wire::TcpOptions options = wire::TcpOptions::of(syn);
  const std::uint16_t unstated = syn.source.is_v4() ? 536 : 1220;
  table::PeerOptions peer;
  peer.mss = std::clamp<std::uint16_t>(options.mss.value_or(unstated), 48, 1460) & 0xfffU;
  peer.window_scale = options.window_scale.value_or(0) & 0xfU;
  return peer;
}

}  // namespace

Reason Syns::judge(const Arrival& arrival) {
  arrival.stats->syns.add();
  if (arrival.exempt) return pass(arrival);
  // Anyone can spend an address's unproven bytes, which must not keep its owner from connecting.
  if (arrival.packet.payload_size > 0) {
    if (const auto excess = state_.unproven.charge_bytes(arrival)) return excess->reason();
  }

  if (const auto excess = state_.unproven.charge(arrival, {Unit::connections});
      excess && !is_excused(arrival)) {
    const bool probe =
        is_innocent(arrival) && (!arrival.can_be_answered() || state_.clients.is_proven(arrival.who));
    return probe ? send_probe(arrival, excess->reason()) : send_cookie(arrival, excess->reason());
  }

  const bool flooded = arrival.gauge(Flood::syns).spend(1);
  if (const auto excess = foresee_excess(arrival)) return send_cookie(arrival, excess->reason());
  // Inside the origin's TLS there is no way to challenge.
  if (arrival.role == PortRole::tls && arrival.can_be_answered() && state_.is_challenging(arrival) &&
      !state_.is_admitted(arrival)) {
    return send_cookie(arrival, Reason::challenged);
  }
  if ((flooded || needs_proof(arrival)) && !state_.clients.is_proven(arrival.who)) {
    // A cookie and a redirect get through any firewall, but not every program follows a redirect.
    return flooded && arrival.can_be_answered() ? send_cookie(arrival, Reason::unproven_syn)
                                                : send_probe(arrival, Reason::unproven_syn);
  }
  return pass(arrival);
}

std::optional<Excess> Syns::foresee_excess(const Arrival& arrival) const {
  const Unit unit = arrival.role == PortRole::http ? Unit::requests : Unit::tls_records;
  if (state_.turn.one_way() && arrival.role != PortRole::other)
    return state_.unproven.foresee(arrival, {unit});
  return arrival.role == PortRole::tls && arrival.can_be_answered() ? state_.proven.foresee(arrival, {unit})
                                                                    : std::nullopt;
}

bool Syns::needs_proof(const Arrival& arrival) {
  if (!arrival.can_be_answered()) return state_.turn.fails_closed(arrival);
  // With one-way routing the handshake proves nothing, and only a proven client is sent a page.
  return state_.turn.one_way() && arrival.role == PortRole::http &&
         (!state_.turn.policy->rules->empty() || state_.is_challenging(arrival));
}

// Too many SYNs bear this address. If its proven connections are within the limit, the rest are someone
// else's forgeries, and the address's owner must still get through.
bool Syns::is_innocent(const Arrival& arrival) const {
  return !state_.turn.one_way() && !state_.proven.foresee(arrival, {Unit::connections});
}

bool Syns::is_excused(const Arrival& arrival) {
  if (!is_innocent(arrival)) return false;
  const table::HalfOpen* earlier = state_.half_open.find(arrival.flow_key, state_.turn.second);
  if (earlier != nullptr && earlier->stage == table::HalfOpen::Stage::vouched) {
    return !state_.proven.charge_seldom(arrival, {Unit::connections, 1, Lane::vouched_syns});
  }
  // The probe was swallowed by a firewall, or this SYN is forged too.
  return state_.repeats.has(arrival) && state_.clients.is_proven(arrival.who) &&
         !state_.unproven.charge_seldom(arrival, {Unit::connections, 1, Lane::repeated_syns});
}

Reason Syns::pass(const Arrival& arrival) {
  using Stage = table::HalfOpen::Stage;
  // With TCP Fast Open a SYN carries a request.
  const Reason reason = strays_.judge_payload(arrival);
  if (!passes(reason)) return reason;
  const table::HalfOpen* known = state_.half_open.find(arrival.flow_key, state_.turn.second);
  // A repeated or forged SYN must not wipe out what the origin answered to the first.
  if (known == nullptr || known->stage != Stage::answered) {
    table::HalfOpen& entry = state_.half_open.put(arrival.flow_key, Stage::syn_passed, state_.turn.second);
    entry.options = peer_options_of(arrival.packet);
    entry.client_next = arrival.packet.seq() + 1;
  }
  return reason;
}

Reason Syns::send_cookie(const Arrival& arrival, Reason reason) {
  const wire::Packet& syn = arrival.packet;
  const std::uint32_t second = state_.turn.second;
  const wire::Seq cookie =
      cookies_.for_handshake(arrival.flow(), syn.seq(), peer_options_of(syn).mss, second);
  if (state_.replier.syn_ack(arrival, cookie, syn.seq() + 1))
    cookies_good_until_ = second + wire::Cookies::kLongestLife;
  return reason;
}

// A stateful firewall swallows a probe, so a SYN that comes again gets a cookie.
Reason Syns::send_probe(const Arrival& arrival, Reason reason) {
  if (state_.repeats.has(arrival)) return send_cookie(arrival, reason);
  const wire::Seq cookie = cookies_.for_probe(arrival.flow(), state_.turn.second);
  if (!state_.replier.syn_ack(arrival, cookie, cookie)) return reason;
  cookies_good_until_ = state_.turn.second + wire::Cookies::kLongestLife;
  state_.repeats.add(arrival);
  return reason;
}

std::optional<std::uint16_t> Syns::check_cookie(const Arrival& arrival) const {
  const wire::Packet& packet = arrival.packet;
  if (!cookies_are_out() || packet.has(wire::kSyn)) return std::nullopt;
  return cookies_.check_handshake(arrival.flow(), packet.seq() - 1, packet.ack() - 1, state_.turn.second);
}

bool Syns::check_probe(const Arrival& arrival) const {
  return cookies_are_out() && cookies_.check_probe(arrival.flow(), arrival.packet.seq(), state_.turn.second);
}

}  // namespace seawall::engine
