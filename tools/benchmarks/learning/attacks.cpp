#include "attacks.hpp"

#include <fmt/core.h>

#include "origin.hpp"
#include "users.hpp"

namespace seawall::bench {

Shape::Shape(Dice& dice, Kind kind) : kind_(kind) {
  const auto draw_prefix = [&](std::size_t size) {
    while (prefix_.size() < size) prefix_.push_back(static_cast<std::uint8_t>(dice.bits()));
  };
  least_size_ = dice.between(16, 1000);
  most_size_ = least_size_ + (kind == Kind::fixed_size || dice.chance(0.3) ? 0 : dice.between(1, 400));
  window_ = dice.one_of(std::array<std::uint16_t, 4>{512, 1024, 8192, 65'535});
  if (kind != Kind::reflection && dice.chance(0.5)) ttl_ = static_cast<std::uint8_t>(dice.between(40, 250));
  if (kind == Kind::reflection)
    source_port_ = dice.one_of(std::array<std::uint16_t, 6>{19, 53, 123, 389, 1900, 11'211});
  if (kind == Kind::fixed_payload) draw_prefix(dice.between(4, 16));
  if (kind == Kind::false_initial) {
    prefix_ = {0xc0, 0, 0, 0, 1, 8};
    draw_prefix(14);  // One connection id for all.
    least_size_ = most_size_ = 1200;
  }
}

bool Shape::send(Network& network, Address target) const {
  Dice& dice = network.dice;
  const bool is_tcp = kind_ == Kind::syn || kind_ == Kind::ack;
  const net::Flow flow{
      hostile_address(dice.bits(), target.is_v4()), target,
      source_port_ != 0 ? source_port_ : static_cast<std::uint16_t>(dice.between(1024, 65'535)),
      static_cast<std::uint16_t>(is_tcp ? 80 : 443)};
  const std::uint8_t ttl = ttl_ != 0 ? ttl_ : static_cast<std::uint8_t>(dice.between(42, 123));
  if (is_tcp) {
    const bool is_syn = kind_ == Kind::syn;
    return network.send(
        flow, net::Toward::origin,
        {net::Seq{dice.bits()}, net::Seq{is_syn ? 0 : dice.bits()}, is_syn ? net::kSyn : net::kAck, window_},
        ttl);
  }
  std::array<std::uint8_t, 1400> payload{};
  for (std::size_t index = 0; index < 32; ++index) payload[index] = static_cast<std::uint8_t>(dice.bits());
  std::ranges::copy(prefix_, payload.begin());
  return network.send(flow, net::Toward::origin, Bytes{payload}.first(dice.between(least_size_, most_size_)),
                      ttl);
}

// A bot that is still waiting for an answer opens another connection.
Botnet::Botnet(Network& network, const std::vector<Address>& sites, std::size_t bots, double each_per_second)
    : network_(network), style_(network.dice.between(0, 2)) {
  for (std::uint32_t number = 0; number < bots; ++number) {
    const Address site = network.dice.one_of(sites);
    bots_.push_back(std::make_shared<HttpClient>(network, hostile_address(number, site.is_v4()), site,
                                                 Stack::random(network.dice)));
  }
  network.repeat([=] { return static_cast<double>(bots) * each_per_second; },
                 [this] {
                   std::shared_ptr<HttpClient>& bot = bots_[network_.dice.bits() % bots_.size()];
                   if (bot->is_busy())
                     bot = std::make_shared<HttpClient>(network_, bot->flow().client, bot->flow().origin,
                                                        Stack::random(network_.dice));
                   ++requests;
                   bot->request(next_head(), [](int) {});
                 });
}

std::string Botnet::next_head() {
  Dice& dice = network_.dice;
  if (style_ == 0) return browser_head(dice, dice.bits());
  return program_head("GET",
                      fmt::format("{}{}", style_ == 1 ? "/search/" : "/api/orders/", dice.bits() % 5000),
                      style_ == 1 ? "Go-http-client/1.1" : "python-requests/2.31.0", style_ == 2);
}

}  // namespace seawall::bench
