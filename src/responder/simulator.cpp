#include "seawall/responder/simulator.hpp"

namespace seawall::responder {

Simulator::Simulator(const policy::Config& config, const Seed& seed)
    : snapshot_(policy::make_snapshot(config)),
      engine_(std::make_unique<engine::Engine>(config.tables, seed, engine::Ownership{1, seed}, 0)),
      responder_(config.tables.answers, seed) {}

wire::Toward Simulator::heading_of(Bytes frame) const {
  wire::Packet packet;
  packet.parse(frame);
  const bool from_service = packet.kind != wire::Kind::not_ip &&
                            snapshot_.services->site_of(packet.source) != nullptr &&
                            snapshot_.services->site_of(packet.destination) == nullptr;
  return from_service ? wire::Toward::client : wire::Toward::origin;
}

const Simulator::Step& Simulator::wait_until(Instant now) {
  step_.replies.clear();
  step_.events.clear();
  now_ = std::max(now_, now);
  out_->referral_room = stalled_ ? 0 : engine::kBurst;
  engine_->begin_turn(snapshot_, now_, *out_);
  const std::span<const engine::Alarm> alarms = judge_.review(*snapshot_.services, now_);
  step_.alarms.assign(alarms.begin(), alarms.end());
  engine_->maintain();
  collect();
  responder_.tick(snapshot_, now_, *this);
  shake_hands();
  return step_;
}

void Simulator::skip_repeats_until(Instant now) {
  responder_.tick(snapshot_, std::max(now_, now), *this);
}

const Simulator::Step& Simulator::feed(Bytes frame, wire::Toward heading, Instant now) {
  wait_until(now);
  const std::array burst{engine::Frame{frame}};
  heading == wire::Toward::origin ? engine_->from_outside(burst) : engine_->from_inside(burst);
  step_.verdict = out_->verdicts[0];
  if (!out_->notes.empty()) engine_->learn(std::array{out_->notes[0]});
  collect();
  if (step_.verdict.action == engine::Action::refer) {
    responder_.remember(out_->earlier_heads);
    responder_.receive(frame, out_->referrals[0], snapshot_, now_, *this);
  }
  shake_hands();
  return step_;
}

bool Simulator::admit(const engine::Pass& pass) {
  engine_->verify(pass);
  return true;
}

void Simulator::shake_hands() {
  while (responder_.shake_hands(snapshot_, now_, *this)) {
  }
}

void Simulator::collect() {
  for (const engine::Reply& reply : out_->replies) {
    step_.replies.push_back({reply.heading, {reply.bytes().begin(), reply.bytes().end()}});
  }
  step_.events.insert(step_.events.end(), out_->events.begin(), out_->events.end());
}

std::span<std::uint8_t> Simulator::reserve() {
  step_.replies.push_back({wire::Toward::client, std::vector<std::uint8_t>(kFrameRoom)});
  return step_.replies.back().bytes;
}

void Simulator::commit(std::size_t size) {
  step_.replies.back().bytes.resize(size);
}

}  // namespace seawall::responder
