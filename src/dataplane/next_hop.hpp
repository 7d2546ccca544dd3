#pragma once

#include "dataplane/sender.hpp"
#include "routing/router.hpp"

namespace seawall::dataplane {

// One lcore's Router, on mbufs.
class NextHop : private routing::FrameSink {
 public:
  using Mbufs = std::span<rte_mbuf*>;

  // A burst by whose frames they are.
  struct Sorted {
    Mbufs clients;
    Mbufs origins;
    Mbufs for_inspector;
  };

  NextHop(PortsAndRings& io, unsigned lcore, LcoreStats& stats);

  routing::Router& router() { return router_; }
  // Frees what is not for the engine. Without `filters`, that includes all that is not for a service. The
  // result lasts until the next call.
  Sorted sort(unsigned port, Mbufs mbufs, bool filters);
  // Returns those that are to be sent, at the front of `mbufs`, and frees the others.
  Mbufs forward(routing::Side to, Mbufs mbufs);

  // For frames that are ready for the port.
  Sender& wire(unsigned port) { return wires_[port]; }
  void flush();

 private:
  void send(unsigned port, Bytes frame) override { wires_[port].send_copy(frame); }
  template <routing::Side To>
  Mbufs forward(Mbufs mbufs);

  std::array<Sender, 2> wires_;
  routing::Router router_;
  BoundedVector<rte_mbuf*, engine::kBurst> origins_;
  BoundedVector<rte_mbuf*, engine::kBurst> for_inspector_;
};

}  // namespace seawall::dataplane
