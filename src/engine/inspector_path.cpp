// What comes from the inspector: its packets, for clients and for the origin, and its messages.

#include "engine/engine.hpp"
#include "engine/splice/translator.hpp"

namespace seawall::engine {
namespace {

constexpr std::size_t kShortestFrame = 60;

void follow_origin_leg(Translation& entry, const net::Packet& packet) {
  if (packet.has(net::kRst)) return entry.has_origin_leg.update(false);
  if (packet.has(net::kSyn)) entry.has_origin_leg.set(true);
  if (packet.has(net::kSyn) || packet.end_seq().after(entry.origin_leg_next.get()))
    entry.origin_leg_next.set(packet.end_seq());
}

// Takes messages from each thread's ring in turn, at most a burst in all.
std::size_t take_burst(std::span<InspectorLink::Thread> threads, std::size_t first, auto take) {
  std::size_t taken = 0;
  for (std::size_t step = 0; step < threads.size(); ++step) {
    const auto index = static_cast<unsigned>((first + step) % threads.size());
    while (taken < kBurst && take(threads[index], index)) ++taken;
  }
  return taken;
}

}  // namespace

std::size_t Engine::take_inspector_packets() {
  state_.poll.out->clear();
  return take_burst(state_.inspector.threads(), ++inspector_turn_,
                    [&](InspectorLink::Thread& thread, unsigned) {
                      const std::optional<MessageRing::View> view = thread.packets_in.front();
                      if (!view) return false;
                      if (const auto packet = view->as<InspectorPacket>())
                        route_inspector_packet(view->tail_of(*packet));
                      thread.packets_in.pop();
                      return true;
                    });
}

// The inspector can send only on the connections that it was offered.
void Engine::route_inspector_packet(Bytes bytes) {
  if (bytes.empty() || bytes.size() > InspectorPacket::kMtu) return;
  BurstOutput& out = *state_.poll.out;
  std::uint8_t* ip = out.next_reply() + net::kMaxLinkSize;
  std::memcpy(ip, bytes.data(), bytes.size());
  std::uint8_t* untagged = ip - net::kEthernetSize;
  const Be16 type{ip[0] >> 4 == 4 ? net::kEtherIpv4 : net::kEtherIpv6};
  std::memcpy(ip - sizeof type, &type, sizeof type);
  net::Packet packet;
  packet.parse({untagged, ip + bytes.size()});
  if (packet.kind != net::Kind::tcp) return;

  net::Toward heading = net::Toward::client;
  Translation* entry = translation_of(packet.flow(heading));
  if (entry == nullptr) entry = translation_of(packet.flow(heading = net::Toward::origin));
  if (entry == nullptr || !entry->is_inspected()) return;
  if (heading == net::Toward::origin) {
    if (!state_.poll.inspector_reaches_origin()) return;
    follow_origin_leg(*entry, packet);
  } else if (!follow_origin_segment(translate_to_client(*entry, untagged, packet, state_.poll.second),
                                    packet)) {
    return;
  }

  const net::Link link =
      heading == net::Toward::client ? entry->link.without_labels(packet.source.is_v4()) : entry->link;
  std::uint8_t* frame = ip - link.size;
  std::memcpy(frame, link.bytes.data(), link.size);
  if (heading == net::Toward::client)
    std::swap_ranges(frame, frame + sizeof(net::Mac), frame + sizeof(net::Mac));
  const std::size_t size = std::max(link.size + bytes.size(), kShortestFrame);
  std::fill(ip + bytes.size(), frame + size, 0);
  out.replies.push_back({{frame, size}, heading});
  state_.stats.inspector_packets_sent.add();
}

std::size_t Engine::take_inspector_messages() {
  state_.poll.out->clear();
  return take_burst(state_.inspector.threads(), inspector_turn_,
                    [&](InspectorLink::Thread& thread, unsigned index) {
                      const std::optional<MessageRing::View> view = thread.messages_in.front();
                      if (!view || !thread.messages_out.has_room(0)) return false;
                      if (const auto request = view->as<InspectedRequest>()) {
                        inspected_.decide(*request, view->tail_of(*request), index);
                      } else if (const auto answer = view->as<OfferAnswer>()) {
                        connector_.learn(*answer);
                      } else if (const auto violation = view->as<Violation>()) {
                        inspected_.count(*violation);
                      } else if (const auto answers = view->as<OriginAnswers>()) {
                        inspected_.count(*answers);
                      }
                      thread.messages_in.pop();
                      return true;
                    });
}

}  // namespace seawall::engine
