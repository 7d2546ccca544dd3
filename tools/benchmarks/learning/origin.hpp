#pragma once

#include "network.hpp"

namespace seawall::bench {

// A web server that serves so many requests a second. A second's worth may wait, and the rest get a 503.
class Origin {
 public:
  Origin(Network& network, double requests_per_second);

  double error_share = 0.002;
  Seconds usual_time{0.04};  // The median, for a request that has not had to wait.
  std::uint64_t requests_of_bots = 0;

 private:
  void receive(const net::Packet& packet);
  void answer_request(const net::Packet& packet);
  void send(Seconds wait, const net::Flow& flow, const net::Segment& segment);

  Network& network_;
  double capacity_;
  Instant busy_until_;
};

// Bots and forged sources are from 100.64.0.0/10 and 2001:db8:8000::/33, and all others are not.
Address hostile_address(std::uint32_t number, bool is_v4);

}  // namespace seawall::bench
