#include <gmock/gmock.h>

#include "filters/filter_set.hpp"
#include "support/scene.hpp"

namespace seawall::filters {
namespace {

using namespace std::chrono_literals;
using config::FilterAction;

config::Config with_filters(std::vector<config::Filter> all) {
  config::Config config = test::small_config();
  config.filters = std::move(all);
  return config;
}

test::Frame datagram(std::uint16_t source_port, std::string_view client = "203.0.113.7") {
  return test::udp_frame(test::flow_from(test::address(client), 443, source_port));
}

FilterTotals totals_of(test::Scene& scene, std::string_view name) {
  return scene.simulator.snapshot().filters->named(name)->counters->totals();
}

TEST(Filters, DropOnlyWhatMatchesAndIsForAService) {
  test::Scene scene{with_filters({{"ntp", "udp port 123"}})};
  for (const char* client : {"203.0.113.7", "2001:db8:1::7"}) {
    const test::Result result = scene.feed(datagram(123, client));
    EXPECT_FALSE(result.forwarded);
    EXPECT_EQ(result.reason, Reason::filtered);
    EXPECT_TRUE(scene.feed(datagram(124, client)).forwarded);
  }
  const net::Flow elsewhere{test::address("203.0.113.7"), test::address("198.18.9.9"), 123, 443};
  EXPECT_EQ(scene.feed(test::udp_frame(elsewhere)).reason, Reason::not_protected);
  const net::Flow flow = test::flow_from(test::address("203.0.113.7"), 443, 123);
  EXPECT_TRUE(scene.feed(test::udp_frame(flow, net::Toward::client), net::Toward::client).forwarded);
  EXPECT_EQ(totals_of(scene, "ntp").dropped, 2);
}

TEST(Filters, TheAllowlistAndTrustedProxiesWin) {
  test::Scene scene{test::behind_proxies(with_filters({{"all", "udp"}}))};
  scene.list("203.0.113.7", tables::Listing::allowed);
  EXPECT_EQ(scene.feed(datagram(1)).reason, Reason::allowlisted);
  EXPECT_EQ(scene.feed(datagram(1, "10.0.0.2")).reason, Reason::trusted_proxy);
  EXPECT_EQ(totals_of(scene, "all").packets, 0);
}

TEST(Filters, PassSkipsLaterFiltersAndNothingElse) {
  test::Scene scene{test::limited(
      Unit::packets, "2/s", "off",
      with_filters(
          {{"first", "src port 1"}, {"friends", "src portrange 1-2", FilterAction::pass}, {"rest", "udp"}}))};
  EXPECT_EQ(scene.feed(datagram(1)).reason, Reason::filtered);
  EXPECT_EQ(scene.feed(datagram(3)).reason, Reason::filtered);
  for (const Reason reason : {Reason::within_limits, Reason::within_limits, Reason::client_packets})
    EXPECT_EQ(scene.feed(datagram(2)).reason, reason);
  scene.list("203.0.113.8", tables::Listing::blocked);
  EXPECT_EQ(scene.feed(datagram(2, "203.0.113.8")).reason, Reason::blocklisted);
}

TEST(Filters, ALimitIsForAllClientsAndWhatItLetsThroughGoesOn) {
  test::Scene scene{with_filters({{"few", "udp", FilterAction::limit, {2, 1}}, {"ntp", "src port 123"}})};
  for (int second = 0; second < 2; ++second, scene.next_second()) {
    EXPECT_EQ(scene.feed(datagram(123)).reason, Reason::filtered);
    EXPECT_EQ(scene.feed(datagram(1, "192.0.2.1")).reason, Reason::within_limits);
    EXPECT_EQ(scene.feed(datagram(1, "2001:db8:1::7")).reason, Reason::filter_limit);
  }
  EXPECT_EQ(totals_of(scene, "few").packets, 6);
  EXPECT_EQ(totals_of(scene, "few").dropped, 2);
}

TEST(Filters, OneThatObservesCountsAndDecidesNothing) {
  test::Scene scene{
      with_filters({{.name = "drop", .match = "udp", .observe = true},
                    {.name = "pass", .match = "udp", .action = FilterAction::pass, .observe = true},
                    {"ntp", "src port 123"}})};
  EXPECT_EQ(scene.feed(datagram(1)).reason, Reason::within_limits);
  EXPECT_EQ(scene.feed(datagram(123)).reason, Reason::filtered);
  EXPECT_EQ(totals_of(scene, "drop").dropped, 2);
  EXPECT_EQ(totals_of(scene, "drop").bytes, 2 * datagram(1).size());
}

TEST(Filters, InObserveModeThePacketIsCountedAndForwarded) {
  config::Config config = with_filters({{"all", "udp"}});
  config.enforce = false;
  test::Scene scene{config};
  const test::Result result = scene.feed(datagram(1));
  EXPECT_TRUE(result.forwarded);
  EXPECT_EQ(result.reason, Reason::filtered);
}

TEST(Filters, OneEndsAtItsExpiryWithoutANewSnapshot) {
  test::Scene scene{with_filters({{.name = "all", .match = "udp", .expires = test::kStart + 1s}})};
  EXPECT_FALSE(scene.feed(datagram(1)).forwarded);
  scene.next_second();
  EXPECT_TRUE(scene.feed(datagram(1)).forwarded);
}

}  // namespace
}  // namespace seawall::filters
