#include "seawall/engine/return_path.hpp"

namespace seawall::engine {
namespace {

Note::Kind note_kind_of(const wire::Packet& packet) {
  if (packet.kind != wire::Kind::tcp) return Note::Kind::datagram;
  if (packet.has(wire::kRst)) return Note::Kind::closed;
  if (packet.has(wire::kSyn)) return packet.has(wire::kAck) ? Note::Kind::syn_ack : Note::Kind::syn;
  if (packet.has(wire::kFin)) return Note::Kind::closed;
  if (packet.payload_size == 0) return Note::Kind::acked;
  const std::string_view text = as_text(packet.payload());
  if (!text.starts_with("HTTP/1.")) return Note::Kind::sent;
  return text.starts_with("HTTP/1.1 101") ? Note::Kind::upgraded : Note::Kind::responded;
}

}  // namespace

bool ReturnPath::take_note(const wire::Packet& packet, Note& note) {
  const bool has_ports = packet.kind == wire::Kind::tcp || packet.kind == wire::Kind::udp;
  if (!has_ports && !(packet.kind == wire::Kind::other && packet.awaits_answer)) return false;
  if (turn_.policy->services->site_of(packet.source) == nullptr) return false;

  note.flow = has_ports ? packet.flow(wire::Toward::client) : wire::Flow{packet.destination, packet.source};
  note.kind = note_kind_of(packet);
  note.window_shut = packet.kind == wire::Kind::tcp && packet.tcp().window.value() == 0;
  if (note.kind >= Note::Kind::acked && !take_sample(note)) return false;

  const bool tcp = packet.kind == wire::Kind::tcp;
  note.origin_next = tcp ? packet.end_seq() : wire::Seq{};
  note.client_next = tcp ? packet.ack() : wire::Seq{};
  note.scales_window =
      note.kind == Note::Kind::syn_ack && wire::TcpOptions::of(packet).window_scale.has_value();
  return true;
}

bool ReturnPath::take_sample(const Note& note) {
  const std::int64_t now = turn_.now.time_since_epoch().count();
  Allowance& allowance = note.kind == Note::Kind::datagram ? udp_ : tcp_;
  if (allowance.slice != now >> kSliceBits) allowance = {now >> kSliceBits, 0};
  if (allowance.spent == kNotesPerSlice) return false;

  const wire::Flow& flow = note.flow;
  const std::uint64_t hash = hash_(hash_(flow.client.high, flow.client.low) ^ flow.origin.low,
                                   std::uint64_t{flow.ports()} << 8 | static_cast<unsigned>(note.kind) << 1 |
                                       (note.window_shut ? 1U : 0U));
  const auto mark = static_cast<std::uint32_t>((hash >> 32) + static_cast<std::uint64_t>(now >> kRepeatBits));
  std::uint32_t& sampled = sampled_[hash % sampled_.size()];
  if (sampled == mark) return false;
  sampled = mark;
  ++allowance.spent;
  return true;
}

}  // namespace seawall::engine
