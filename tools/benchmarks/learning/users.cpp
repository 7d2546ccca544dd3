#include "users.hpp"

#include <fmt/core.h>

namespace seawall::bench {
namespace {

constexpr std::size_t kPrograms = 40;
constexpr Seconds kTimeToSolve{0.4};
constexpr std::array<std::string_view, 8> kDirectories{"/",        "/products/", "/products/", "/static/",
                                                       "/static/", "/blog/",     "/cart/",     "/search/"};

}  // namespace

std::string browser_head(Dice& dice, std::uint32_t browser) {
  const std::string path =
      fmt::format("{}{}", dice.one_of(kDirectories), dice.bits() % (1 + dice.bits() % 400));
  const std::uint32_t version = 120 + browser / 4 % 12;
  if (browser % 4 == 0) {
    return fmt::format(
        "GET {0} HTTP/1.1\r\nHost: site.test\r\nUser-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:{1}.0) "
        "Firefox/{1}.0\r\n"
        "Accept: text/html,*/*\r\nAccept-Language: en\r\nAccept-Encoding: gzip, br\r\nConnection: "
        "keep-alive\r\n\r\n",
        path, version);
  }
  return fmt::format(
      "GET {} HTTP/1.1\r\nHost: site.test\r\nConnection: keep-alive\r\nUser-Agent: Mozilla/5.0 ({}) "
      "Chrome/{}.0.0.0\r\n"
      "Accept: text/html,*/*\r\nAccept-Encoding: gzip, deflate\r\nAccept-Language: en-GB,en\r\n\r\n",
      path, std::array{"Windows NT 10.0", "Macintosh", "Linux; Android 10"}[browser % 3], version);
}

std::string program_head(std::string_view method, std::string_view target, std::string_view agent,
                         bool wants_json) {
  return fmt::format("{} {} HTTP/1.1\r\nHost: site.test\r\nUser-Agent: {}\r\nAccept: {}\r\n\r\n", method,
                     target, agent, wants_json ? "application/json" : "*/*");
}

Users::Users(Network& network, std::vector<Address> sites, Load load)
    : network_(network), sites_(std::move(sites)) {
  for (std::size_t count = 0; count < kPrograms; ++count) programs_.push_back(new_client());
  network.repeat([this, load] { return load.visits * factor(); },
                 [this] { browse(new_client(), network_.dice.bits(), network_.dice.between(1, 19)); });
  network.repeat(
      [this, load] { return load.quic_visits * factor(); },
      [this] { send_quic(new_flow(), Stack::random(network_.dice), true, network_.dice.between(4, 36)); });
  network.repeat([load] { return load.program_calls; }, [this] { call_as_program(); });
}

net::Flow Users::new_flow() {
  Dice& dice = network_.dice;
  const Address site = sites_[dice.bits() % (1 + dice.bits() % sites_.size())];
  const Address own = site.is_v4() ? Address::v4(0x0a00'0000 | dice.bits() >> 8)
                                   : Address{0x2001'0db8'0000'0000U | dice.bits() >> 1, dice.bits()};
  return {own, site, static_cast<std::uint16_t>(dice.between(1024, 65'535)), 443};
}

std::shared_ptr<HttpClient> Users::new_client() {
  const net::Flow flow = new_flow();
  return std::make_shared<HttpClient>(network_, flow.client, flow.origin, Stack::random(network_.dice));
}

// The origin's own occasional 500 is no loss.
void Users::count(Tally& tally, int status) {
  ++tally.requests;
  if (status != 200 && status != 500) ++tally.requests_lost;
}

// The script's work is not done: the worker is told of the pass, as a slow path would tell it.
void Users::browse(const std::shared_ptr<HttpClient>& client, std::uint32_t browser,
                   std::uint32_t requests_left) {
  if (requests_left == 0) return client->close();
  client->request(browser_head(network_.dice, browser), [=, this, &tally = tallies_.back()](int status) {
    const net::Flow& flow = client->flow();
    const ServiceId site =
        network_.seawall.snapshot().services->tcp(flow.origin, flow.origin_port).service->id;
    tally.challenges += status == 403 ? 1 : 0;
    if (status == 403 && !network_.seawall.engine().is_verified(ClientId{flow.client}, site)) {
      return network_.after(kTimeToSolve, [=, this] {
        network_.seawall.engine().verify({ClientId{flow.client}, site, second_of(network_.now())});
        browse(client, browser, requests_left);
      });
    }
    count(tally, status);
    network_.after(network_.dice.around(Seconds{0.3}),
                   [=, this] { browse(client, browser, requests_left - 1); });
  });
}

// None can pass a challenge. Half ask for JSON, and half are crawlers.
void Users::call_as_program() {
  const std::size_t number = network_.dice.bits() % kPrograms;
  if (programs_[number]->is_busy()) return;
  const bool is_crawler = number % 2 == 0;
  const std::string target =
      fmt::format("{}{}", is_crawler ? "/blog/" : "/api/orders/", network_.dice.bits() % 5000);
  programs_[number]->request(
      program_head("GET", target, is_crawler ? "SiteCrawler/2.1" : "shop-sdk/4.2", !is_crawler),
      [this, number, &tally = tallies_.back()](int status) {
        tally.challenges += status == 403 ? 1 : 0;
        count(tally, status);
        if (network_.dice.chance(0.1)) programs_[number]->close();
      });
}

// The origin answers each datagram. A lost Initial is sent again after a second (RFC 9002 6.2.2).
void Users::send_quic(const net::Flow& flow, const Stack& stack, bool is_initial,
                      std::uint32_t datagrams_left) {
  Dice& dice = network_.dice;
  std::array<std::uint8_t, 1350> payload{};
  for (std::size_t index = 0; index < 32; ++index) payload[index] = static_cast<std::uint8_t>(dice.bits());
  payload[0] = is_initial ? 0xc0 | (payload[0] & 0x0f) : 0x40 | (payload[0] & 0x3f);
  if (is_initial) std::ranges::copy(std::array<std::uint8_t, 5>{0, 0, 0, 1, 8}, &payload[1]);
  const std::size_t size = is_initial         ? dice.one_of(std::array{1200U, 1232U, 1250U, 1252U, 1350U})
                           : dice.chance(0.7) ? dice.between(31, 80)
                                              : dice.between(81, 1250);
  const bool arrived = network_.send(flow, net::Toward::origin, Bytes{payload}.first(size), stack.ttl);
  ++tallies_.back().datagrams;
  tallies_.back().datagrams_lost += arrived ? 0 : 1;
  if (arrived)
    network_.after(Seconds{0.002},
                   [this, flow] { network_.send(flow, net::Toward::client, as_bytes("answer")); });
  if (datagrams_left == 0) return;
  const bool repeats = is_initial && !arrived;
  network_.after(repeats ? Seconds{1} : stack.round_trip + dice.around(Seconds{0.03}),
                 [=, this] { send_quic(flow, stack, repeats, datagrams_left - 1); });
}

}  // namespace seawall::bench
