#pragma once

#include "http_client.hpp"

namespace seawall::bench {

// A kind of packet that an attack tool sends, with its settings drawn at random. The sources are forged.
class Shape {
 public:
  enum class Kind : std::uint8_t { reflection, fixed_payload, fixed_size, false_initial, syn, ack };

  static Shape any(Dice& dice) { return {dice, static_cast<Kind>(dice.between(0, 5))}; }
  static Shape udp(Dice& dice) { return {dice, static_cast<Kind>(dice.between(0, 3))}; }

  // True if the packet reached the origin.
  bool send(Network& network, Address target) const;

 private:
  Shape(Dice& dice, Kind kind);

  Kind kind_;
  std::uint16_t source_port_ = 0;  // 0: random, as for `ttl_`.
  std::uint8_t ttl_ = 0;
  std::uint16_t window_ = 0;
  std::uint32_t least_size_ = 0;
  std::uint32_t most_size_ = 0;
  std::vector<std::uint8_t> prefix_;
};

// Real hosts that each make requests at a rate, and pass no challenge. By the dice they all have a tool's
// headers, or ask an API for JSON, or are exactly like the visitors' browsers.
class Botnet {
 public:
  Botnet(Network& network, const std::vector<Address>& sites, std::size_t bots, double each_per_second);

  std::uint64_t requests = 0;

 private:
  std::string next_head();

  Network& network_;
  std::uint32_t style_;
  std::vector<std::shared_ptr<HttpClient>> bots_;
};

}  // namespace seawall::bench
