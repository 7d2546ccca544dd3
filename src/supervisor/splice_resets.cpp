#include "supervisor/splice_resets.hpp"

#include <fmt/core.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <thread>

#include "base/descriptor.hpp"
#include "seawall/base/error.hpp"

namespace seawall::supervisor {
namespace {

using engine::Translation;
using net::Toward;

// A queue that takes nothing for so long has lost its link, and the bypass must not wait for it.
constexpr Duration kLongestFullQueue = std::chrono::milliseconds{50};

// A process that crashed may have written anything.
bool needs_reset(const Translation& entry) {
  return !entry.is_closed() && entry.link.size >= net::kEthernetSize && entry.link.size <= net::kMaxLinkSize;
}

SpliceResets::Frame frame_of(const Translation& entry, Toward heading, const net::Segment& segment) {
  SpliceResets::Frame frame{};
  frame.size = net::write_tcp(frame.buffer, entry.link, entry.flow, heading, segment);
  return frame;
}

bool is_forwarded(const Translation& entry, const FallbackRule& rule) {
  if (!rule.is_partial()) return rule.forwards();
  return accepts(rule.filter.from_inside, frame_of(entry, Toward::client, {.flags = net::kAck}).bytes());
}

// Returns errno, or 0. The bypass takes only frames that arrive, so it never sees these. Skipping the qdisc
// also hides them from the packet sockets of a data plane that has started meanwhile.
int send_frames(const std::string& device, std::span<const SpliceResets::Frame> frames) {
  const Descriptor sender{socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  const sockaddr_ll address{.sll_family = AF_PACKET,
                            .sll_ifindex = static_cast<int>(if_nametoindex(device.c_str()))};
  const int on = 1;
  if (!sender || address.sll_ifindex == 0 ||
      setsockopt(sender.get(), SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof on) != 0 ||
      bind(sender.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return errno;
  for (const SpliceResets::Frame& frame : frames) {
    const Instant deadline = Clock::now() + kLongestFullQueue;
    while (send(sender.get(), frame.buffer.data(), frame.size, 0) < 0) {
      const int failure = errno;
      if ((failure != ENOBUFS && failure != EAGAIN) || Clock::now() > deadline) return failure;
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
  return 0;
}

}  // namespace

SpliceResets SpliceResets::of_all(engine::SharedSplices splices) {
  SpliceResets resets;
  splices.visit_all([&](Translation& entry) {
    if (needs_reset(entry)) resets.add(entry);
  });
  return resets;
}

SpliceResets SpliceResets::of_corruptible(engine::SharedSplices splices, const FallbackRule& rule) {
  SpliceResets resets;
  splices.visit_all([&](Translation& entry) {
    if (needs_reset(entry) && !entry.tolerates_bypass() && is_forwarded(entry, rule)) resets.add(entry);
  });
  return resets;
}

void SpliceResets::add(Translation& entry) {
  entry.reset([&](Toward heading, const net::Segment& segment) {
    frames_[static_cast<std::size_t>(heading)].push_back(frame_of(entry, heading, segment));
  });
}

void SpliceResets::append(const SpliceResets& more) {
  for (std::size_t heading = 0; heading < frames_.size(); ++heading)
    frames_[heading].insert(frames_[heading].end(), more.frames_[heading].begin(),
                            more.frames_[heading].end());
}

// A frame for the origin has the link header with which the router sent the client's.
void SpliceResets::address_to_router() {
  for (Frame& frame : frames_[static_cast<std::size_t>(Toward::origin)])
    std::swap_ranges(frame.buffer.data(), &frame.buffer[sizeof(net::Mac)], &frame.buffer[sizeof(net::Mac)]);
}

void SpliceResets::send_through_kernel(const config::PortsConfig& ports) const {
  const config::PortSpec& to_origin = ports.routing ? ports.outside : ports.inside;
  const int inside = send_frames(to_origin.device, frames(Toward::origin));
  const int outside = send_frames(ports.outside.device, frames(Toward::client));
  if (inside == 0 && outside == 0) return;
  throw Error(fmt::format("cannot send resets on {}: {}", (inside != 0 ? to_origin : ports.outside).device,
                          std::strerror(inside != 0 ? inside : outside)));
}

}  // namespace seawall::supervisor
