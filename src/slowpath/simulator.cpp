#include "slowpath/simulator.hpp"

namespace seawall::slowpath {

Simulator::Simulator(const config::Config& config, const Simulator* sibling)
    : snapshot_(rules::make_snapshot(config)),
      rule_limiter_(sibling != nullptr ? sibling->rule_limiter_
                                       : std::make_shared<rules::RuleLimiter>(config)),
      splices_(config.tables.splices, 1),
      engine_(std::make_unique<engine::Engine>(config.tables, *rule_limiter_, splices_, kSeed,
                                               engine::SubnetOwners{1, kSeed}, 0)),
      responder_(config.tables.answers, kSeed) {}

net::Toward Simulator::heading_of(Bytes frame) const {
  net::Packet packet;
  packet.parse(frame);
  const bool from_service = packet.kind != net::Kind::not_ip &&
                            snapshot_.services->ports_at(packet.source) != nullptr &&
                            snapshot_.services->ports_at(packet.destination) == nullptr;
  return from_service ? net::Toward::client : net::Toward::origin;
}

const Simulator::Step& Simulator::wait_until(Instant now) {
  step_.replies.clear();
  step_.events.clear();
  now_ = std::max(now_, now);
  out_->slow_path_room = stalled_ ? 0 : engine::kBurst;
  engine_->begin_poll(snapshot_, now_, *out_);
  const std::span<const engine::DefenceEvent> alarms = budget_monitor_.review(*snapshot_.services, now_);
  step_.alarms.assign(alarms.begin(), alarms.end());
  engine_->maintain();
  collect();
  if (is_due(next_learning_, learning::Learner::kPeriod, now_) && learner_.review(snapshot_, now_))
    learner_.apply_to(snapshot_);
  responder_.tick(snapshot_, now_, *this);
  return step_;
}

void Simulator::skip_retransmissions_until(Instant now) {
  responder_.tick(snapshot_, std::max(now_, now), *this);
}

const Simulator::Step& Simulator::feed(Bytes frame, net::Toward heading, Instant now) {
  wait_until(now);
  // Of its exact size, so that a sanitizer sees a read past its end.
  step_.frame = std::vector<std::uint8_t>{frame.begin(), frame.end()};
  const std::array burst{engine::Frame{step_.frame}};
  heading == net::Toward::origin ? engine_->from_outside(burst) : engine_->from_inside(burst);
  step_.verdict = out_->verdicts[0];
  if (!out_->origin_events.empty()) engine_->learn(std::array{out_->origin_events[0]});
  collect();
  if (step_.verdict.action == engine::Action::to_slow_path) {
    responder_.set_earlier_head(out_->earlier_heads);
    responder_.receive(frame, out_->slow_requests[0], snapshot_, now_, *this);
  }
  return step_;
}

void Simulator::attach_inspector(const engine::InspectorMemory& memory,
                                 engine::MessageRing::Memory& refusals) {
  const std::vector to_slow_path(1, engine::MessageRing{refusals});
  engine_->inspector().attach(memory, 0, to_slow_path);
  inspected_refusals_ = {to_slow_path, {engine::MessageRing{memory.responses(0, 0)}}};
}

const Simulator::Step& Simulator::serve_inspector(Instant now) {
  wait_until(now);
  engine_->take_inspector_packets();
  collect();
  engine_->learn(std::vector(out_->origin_events.begin(), out_->origin_events.end()));
  collect();
  engine_->take_inspector_messages();
  collect();
  inspected_refusals_.answer(responder_.selector(), snapshot_, now_, *this);
  return step_;
}

const Simulator::Step& Simulator::reset_spliced(engine::Spliced which) {
  wait_until(now_);
  for (std::optional<std::size_t> position = 0; position; collect())
    position = engine_->reset_spliced(*position, which);
  return step_;
}

void Simulator::take_splices_from(Simulator& earlier) {
  for (const engine::Translation& entry : earlier.splices_.take_all()) engine_->restore(entry);
}

bool Simulator::report_verified(const engine::SolvedChallenge& pass) {
  engine_->verify(pass);
  return true;
}

void Simulator::collect() {
  for (const engine::ReplyFrame& reply : out_->replies) {
    step_.replies.push_back({reply.heading, {reply.bytes.begin(), reply.bytes.end()}});
  }
  step_.events.insert(step_.events.end(), out_->events.begin(), out_->events.end());
}

std::span<std::uint8_t> Simulator::reserve() {
  step_.replies.push_back({net::Toward::client, std::vector<std::uint8_t>(kFrameRoom)});
  return step_.replies.back().bytes;
}

void Simulator::commit(std::size_t size) {
  step_.replies.back().bytes.resize(size);
}

}  // namespace seawall::slowpath
