#include "bgp/filter_routes.hpp"

#include "filters/filter_set.hpp"
#include "state/filters.hpp"
#include "state/store_fixture.hpp"

namespace seawall::bgp {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class FilterRoutesTest : public state::StoreTest {
 protected:
  void start(std::vector<config::Filter> all = {{"ntp", "udp src port 123"}}) {
    config.bgp = std::make_shared<config::BgpConfig>(bgp);
    config.filters = std::move(all);
    routes.reset();
    restart();
    routes.emplace(*store);
    routes->measure(port, now);
  }

  // A second of frames that take 1,000 bytes on the wire, all of which match the named filter.
  void arrive(unsigned percent, const std::string& name = "ntp") {
    const std::uint32_t packets = percent * 10;
    port.offered += packets;
    port.packets += packets;
    port.bytes += 976ULL * packets;
    if (const auto* entry = published->filters->named(name)) entry->counters->add(0, 976 * packets, true);
    routes->measure(port, now += 1s);
  }

  std::vector<Route> wanted() {
    std::vector<Route> all;
    for (const std::vector<Route>& some : routes->wanted(peers, now))
      all.insert(all.end(), some.begin(), some.end());
    return all;
  }
  std::set<std::string> destinations() {
    std::set<std::string> all;
    for (const Route& route : wanted()) all.insert(route.destination.value().to_string());
    return all;
  }
  bool covers(std::string_view source) {
    return std::ranges::any_of(
        wanted(), [&](const Route& route) { return route.source.contains(state::host(source)); });
  }

  config::BgpConfig bgp{.announce_filters = true};
  PortReading port{.bits_per_second = 8'000'000};
  std::vector<Prefix> peers;
  std::optional<FilterRoutes> routes;
};

TEST_F(FilterRoutesTest, ALeaseRunsFromTheLastTimeThatThePortWasNearlyFull) {
  start({{"ntp", "udp src port 123"}, {"idle", "udp src port 19"}});
  arrive(79);
  EXPECT_THAT(wanted(), IsEmpty());
  EXPECT_EQ(routes->describe("ntp", now), "ready");
  arrive(81);
  arrive(81);
  arrive(0);
  const std::vector<Route> all = wanted();
  ASSERT_EQ(all.size(), 2);
  routes->set_announced({all.begin(), all.end()});
  EXPECT_EQ(routes->describe("ntp", now), "announced");
  EXPECT_EQ(routes->describe("idle", now), "ready");
  now += 5min - 2s;
  EXPECT_EQ(wanted(), all);
  now += 1s;
  EXPECT_THAT(wanted(), IsEmpty());
  routes->set_announced({});
  using Change = FilterRoutes::Change;
  EXPECT_THAT(routes->take_changes(), ElementsAre(testing::Field(&Change::is_announced, true),
                                                  testing::Field(&Change::is_announced, false)));
}

TEST_F(FilterRoutesTest, NothingIsAnnouncedWithoutConsentOrASpeed) {
  bgp.announce_filters = false;
  start();
  arrive(100);
  EXPECT_THAT(wanted(), IsEmpty());

  bgp.announce_filters = true;
  port.bits_per_second = 0;
  start();
  arrive(100);
  EXPECT_THAT(wanted(), IsEmpty());
  EXPECT_THAT(routes->warnings(), ElementsAre(HasSubstr("bgp.line_rate")));

  bgp.line_rate = 800'000;
  start();
  arrive(9);
  EXPECT_EQ(wanted().size(), 2);
}

TEST_F(FilterRoutesTest, ARouteEndsWithItsFilterOrSignature) {
  start({});
  state::add_filter(*store, {.name = "ntp", .match = "udp src port 123", .expires = now + 10s},
                    {"ann", "", now});
  const std::array<config::Filter, 2> signatures{
      {{.name = "s1", .match = "udp src port 19", .services = {"api"}},
       {.name = "s2", .match = "udp and ip[8] == 54"}}};
  routes->set_signatures(signatures);
  arrive(90);
  EXPECT_EQ(wanted().size(), 3);
  EXPECT_EQ(routes->describe("s2", now), "no: FlowSpec cannot test the TTL");
  now += 10s;
  EXPECT_THAT(destinations(), ElementsAre("198.18.0.3/32"));
  routes->set_signatures({});
  EXPECT_THAT(wanted(), IsEmpty());
}

TEST_F(FilterRoutesTest, NoRouteCoversASourceThatFiltersSpare) {
  config.services[0].addresses.push_back(Prefix::parse("2001:db8:ffff::/64"));
  config.lists.allow = {{.prefixes = {Prefix::parse("203.0.113.7"), Prefix::parse("2001:db8:1::/48")}}};
  config.lists.trusted_proxies = {{.prefixes = {Prefix::parse("10.0.0.0/8")}}};
  bgp.never = {Prefix::parse("192.0.2.0/24")};
  peers = {Prefix::parse("198.51.100.1"), Prefix::parse("198.18.0.3")};
  start();
  arrive(90);
  for (const char* spared :
       {"203.0.113.7", "64:ff9b::203.0.113.7", "2001:db8:1::9", "10.1.2.3", "192.0.2.9", "198.51.100.1"})
    EXPECT_FALSE(covers(spared)) << spared;
  for (const char* other : {"203.0.113.6", "203.0.113.8", "2001:db8:2::9", "11.0.0.0"})
    EXPECT_TRUE(covers(other)) << other;

  v1::Record allow;
  allow.mutable_add()->set_list(v1::LIST_KIND_ALLOW);
  allow.mutable_add()->set_prefixes(api::pack(std::array{Prefix::parse("203.0.113.8")}));
  commit(allow);
  EXPECT_FALSE(covers("203.0.113.8"));
}

TEST_F(FilterRoutesTest, DestinationsAreOnlyWhereEveryServiceDropsThePackets) {
  config.services[0].addresses = {Prefix::parse("198.18.0.0/30")};
  start({{.name = "ntp", .match = "udp and dst net 198.18.0.0/15", .services = {"www"}}});
  arrive(90);
  EXPECT_THAT(destinations(), ElementsAre("198.18.0.0/31", "198.18.0.2/32"));
  start({{"ntp", "udp and dst host 198.18.0.1"}});
  arrive(90);
  EXPECT_THAT(destinations(), ElementsAre("198.18.0.1/32"));
  start();
  arrive(90);
  EXPECT_THAT(destinations(), ElementsAre("198.18.0.0/30"));
  config.services[0].enforce = false;
  start();
  arrive(90);
  EXPECT_THAT(wanted(), IsEmpty());
}

TEST_F(FilterRoutesTest, TheOperatorIsToldWhyAFilterStaysLocal) {
  using enum config::FilterAction;
  bgp.max_routes = 10;
  config.lists.allow = {{.prefixes = {Prefix::parse("203.0.113.7")}}};
  start({{"friends", "udp src port 53", pass},
         {"all", "udp"},
         {"apart", "udp src port 19 and src net 192.0.2.0/24"},
         {"wide", "tcp"},
         {"few", "icmp", limit, {1, 1}},
         {.name = "watch", .match = "icmp", .observe = true}});
  EXPECT_THAT(routes->describe("all", now), HasSubstr("the earlier filter friends"));
  EXPECT_EQ(routes->describe("apart", now), "ready");
  EXPECT_THAT(routes->describe("wide", now), HasSubstr("bgp.max_routes"));
  for (const char* name : {"friends", "few", "watch"})
    EXPECT_THAT(routes->describe(name, now), HasSubstr("only a filter that drops"));
}

}  // namespace
}  // namespace seawall::bgp
