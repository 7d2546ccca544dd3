#include "dataplane/next_hop.hpp"

namespace seawall::dataplane {
namespace {

// A packet socket takes a tag's room from the headroom.
static_assert(routing::Path::kHeadroom + net::kVlanTagSize <= RTE_PKTMBUF_HEADROOM);

void set_frame(rte_mbuf* mbuf, routing::Frame frame) {
  mbuf->data_off = static_cast<std::uint16_t>(frame.data() - static_cast<std::uint8_t*>(mbuf->buf_addr));
  mbuf->pkt_len = mbuf->data_len = static_cast<std::uint16_t>(frame.size());
}

}  // namespace

NextHop::NextHop(PortsAndRings& io, unsigned lcore, LcoreStats& stats)
    : wires_{Sender{io.outside, lcore, io.outside.port.pool(), stats},
             Sender{io.inside, lcore, io.inside.port.pool(), stats}},
      router_(*io.routing, *this, Seed::random()) {}

NextHop::Sorted NextHop::sort(unsigned port, Mbufs mbufs, bool filters) {
  for (const rte_mbuf* mbuf : mbufs) prefetch_line(bytes_of(mbuf).data());
  origins_.clear();
  for_inspector_.clear();
  const bool tries_shortcut = filters && port == 0;
  std::size_t clients = 0;
  std::size_t by_shortcut = 0;
  for (rte_mbuf* mbuf : mbufs) {
    if (tries_shortcut && router_.is_plainly_diverted(bytes_of(mbuf))) [[likely]] {
      mbufs[clients++] = mbuf;
      ++by_shortcut;
      continue;
    }
    routing::Frame frame = bytes_of(mbuf);
    const routing::Arrival arrival = router_.receive(port, frame);
    set_frame(mbuf, frame);
    if (arrival == routing::Arrival::client) {
      mbufs[clients++] = mbuf;
    } else if (arrival == routing::Arrival::origin) {
      origins_.push_back(mbuf);
    } else if (arrival == routing::Arrival::origin_for_inspector && filters) {
      for_inspector_.push_back(mbuf);
    } else {
      rte_pktmbuf_free(mbuf);
    }
  }
  router_.count_diverted(by_shortcut);
  return {mbufs.first(clients), origins_, for_inspector_};
}

template <routing::Side To>
NextHop::Mbufs NextHop::forward(Mbufs mbufs) {
  std::size_t kept = 0;
  for (rte_mbuf* mbuf : mbufs) {
    const routing::Frame frame = router_.forward<To>(bytes_of(mbuf));
    if (frame.empty()) [[unlikely]] {
      rte_pktmbuf_free(mbuf);
      continue;
    }
    set_frame(mbuf, frame);
    mbufs[kept++] = mbuf;
  }
  return mbufs.first(kept);
}

NextHop::Mbufs NextHop::forward(routing::Side to, Mbufs mbufs) {
  return to == routing::kOutside ? forward<routing::kOutside>(mbufs) : forward<routing::kHandback>(mbufs);
}

void NextHop::flush() {
  for (Sender& wire : wires_) wire.flush();
}

}  // namespace seawall::dataplane
