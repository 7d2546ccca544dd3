#pragma once

#include "http_client.hpp"

namespace seawall::bench {

// The head that one of the common browsers sends for one of the site's pages.
std::string browser_head(Dice& dice, std::uint32_t browser);
std::string program_head(std::string_view method, std::string_view target, std::string_view agent,
                         bool wants_json);

// The good traffic: visitors over HTTP and QUIC who come and go, and API clients and crawlers that stay.
class Users {
 public:
  struct Tally {
    double requests = 0;
    double requests_lost = 0;  // Not served, even after a browser had passed the challenge.
    double challenges = 0;
    double datagrams = 0;
    double datagrams_lost = 0;
  };
  // Each a second, at a `factor` of 1. A visit is 10 requests or 20 datagrams, on average.
  struct Load {
    double visits = 0;
    double quic_visits = 0;
    double program_calls = 0;  // By 40 programs.
  };

  // The first of the `sites` are the busiest.
  Users(Network& network, std::vector<Address> sites, Load load);

  std::function<double()> factor = [] { return 1.0; };
  // What is sent from now on is counted in the result, which lives as long as this object.
  const Tally& start_tally() { return tallies_.emplace_back(); }

 private:
  std::shared_ptr<HttpClient> new_client();
  net::Flow new_flow();
  void browse(const std::shared_ptr<HttpClient>& client, std::uint32_t browser, std::uint32_t requests_left);
  void call_as_program();
  void send_quic(const net::Flow& flow, const Stack& stack, bool is_initial, std::uint32_t datagrams_left);
  void count(Tally& tally, int status);

  Network& network_;
  std::vector<Address> sites_;
  std::vector<std::shared_ptr<HttpClient>> programs_;
  std::deque<Tally> tallies_{1};
};

}  // namespace seawall::bench
