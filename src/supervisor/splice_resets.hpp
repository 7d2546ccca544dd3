#pragma once

#include <array>
#include <vector>

#include "engine/splice/shared_splices.hpp"
#include "supervisor/fallback_rule.hpp"

namespace seawall::supervisor {

// The frames that reset spliced connections at both ends, for when no data plane runs to translate them.
class SpliceResets {
 public:
  // An end answers a reset whose number is a little off with an ACK (RFC 5961 3.2), which is lost until the
  // bypass forwards. So the resets are sent once more, when Linux would answer again: after half a second.
  static constexpr Duration kRepeatAfter = std::chrono::milliseconds{600};
  // How long a bypass waits after the resets, so that it does not forward data that was already on its way.
  static constexpr Duration kDrainTime = std::chrono::milliseconds{5};

  // These two mark the connections as closed, so each is returned only once.
  static SpliceResets of_all(engine::SharedSplices splices);
  // Those whose data a bypass with this rule would deliver at the wrong place in the stream.
  static SpliceResets of_corruptible(engine::SharedSplices splices, const FallbackRule& rule);

  bool empty() const { return connections() == 0; }
  std::size_t connections() const { return frames(net::Toward::origin).size(); }
  void append(const SpliceResets& more);

  struct Frame {
    std::array<std::uint8_t, net::kMaxHeadersSize> buffer;
    std::size_t size = 0;

    Bytes bytes() const { return {buffer.data(), size}; }
  };
  const std::vector<Frame>& frames(net::Toward heading) const {
    return frames_[static_cast<std::size_t>(heading)];
  }

  // For a routed node, whose router reaches both ends once the routes are withdrawn.
  void address_to_router();
  // For kernel-backed ports. Throws Error if a side cannot be served, after it has tried both.
  void send_through_kernel(const config::PortsConfig& ports) const;

 private:
  void add(engine::Translation& entry);

  std::array<std::vector<Frame>, 2> frames_;  // By heading.
};

}  // namespace seawall::supervisor
