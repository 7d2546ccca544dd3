#include <fmt/core.h>

#include "config_reader/load.hpp"
#include "routing/layout.hpp"
#include "support/files.hpp"
#include "support/frames.hpp"

namespace seawall::routing {
namespace {

using testing::HasSubstr;

const std::string kOutsideKeys = "address = '192.0.2.2/30'\ngateway = '192.0.2.1'\n";
const std::string kTunnel = kOutsideKeys + "handback = { gre = '198.51.100.1' }\n";

config::Config load_routed(const std::string& routing, const std::string& ports = "") {
  const test::ScratchDirectory directory;
  return config::load_config(directory.write(
      "seawall.toml", fmt::format("[[service]]\nname = 'www'\naddresses = ['198.18.0.2']\n"
                                  "[ports]\ntopology = 'routed'\noutside = 'af_packet:a0'\n{}\n[routing]\n{}",
                                  ports, routing)));
}

TEST(RoutingConfig, OnePortIsEnoughAndRepliesGoDirectly) {
  const config::Config config = load_routed(kTunnel);
  const config::PortsConfig& ports = *config.ports;
  EXPECT_TRUE(ports.has_one_port());
  EXPECT_EQ(ports.topology, config::Topology::one_way);
  EXPECT_EQ(ports.routing->handback, ports.routing->outside);
  EXPECT_EQ(ports.routing->divert, config::Divert::on_demand);
  EXPECT_THAT(config.warnings, testing::IsEmpty());
  EXPECT_EQ(load_routed(kTunnel + "return = 'seawall'").ports->topology, config::Topology::symmetric);
}

TEST(RoutingConfig, AFarEndOnTheLinkIsItsOwnGateway) {
  const config::Config config =
      load_routed("address = '192.0.2.2/24'\ngateway = '192.0.2.1'\nhandback = { gre = '192.0.2.9' }");
  EXPECT_EQ(config.ports->routing->handback.gateway[0], test::address("192.0.2.9"));
}

TEST(RoutingConfig, RefusesWhatCannotWork) {
  for (const auto& [routing, cause] : std::vector<std::pair<std::string, std::string>>{
           {kOutsideKeys, "handback"},
           {"address = '192.0.2.2'\ngateway = '192.0.2.1'", "length of its subnet"},
           {"address = '192.0.2.2/33'\ngateway = '192.0.2.1'", "routing.address"},
           {"address = '224.0.0.5/24'\ngateway = '224.0.0.1'", "not a unicast address"},
           {"address = ['192.0.2.2/30', '192.0.2.6/30']", "only one IPv4"},
           {"address = '192.0.2.2/30'\ngateway = '192.0.2.9'", "is not in 192.0.2.0/30"},
           {"address = '192.0.2.2/30'\ngateway = '192.0.2.2'", "own address"},
           {"address = ['192.0.2.2/30', '2001:db8::2/64']\ngateway = '192.0.2.1'", "needs an IPv6 gateway"},
           {kOutsideKeys + "handback = {}", "needs `gateway` or `gre`"},
           {kOutsideKeys + "handback = { vlan = 20, gateway = '192.0.2.5' }", "address"},
           {kOutsideKeys + "handback = { vlan = 4095 }", "4094"},
           {kOutsideKeys + "handback = { gre = '2001:db8::1' }", "needs an IPv6 address"},
           {kOutsideKeys + "handback = { gateway = '192.0.2.1', key = 1 }", "needs `gre`"},
           {kTunnel + "return = 'seawall'\ninspector_address = '192.0.2.2'", "only for direct replies"},
           {kTunnel + "inspector_address = '192.0.2.1'", "the router's address"},
           {kTunnel + "icmp_replies = 'off'", "cannot be \"off\""},
           {kTunnel + "divert = 'always'", "needs [bgp]"},
           {kTunnel + "path_id = 5635\n[bgp]", "must differ"}}) {
    EXPECT_THAT(test::error_of([&] { load_routed(routing); }), HasSubstr(cause)) << routing;
  }
  EXPECT_THAT(test::error_of([] { load_routed(kTunnel, "inside = 'af_xdp:a0'"); }), HasSubstr("same device"));
  EXPECT_THAT(test::error_of([] { load_routed(kTunnel, "propagate_link = true"); }),
              HasSubstr("does not apply"));
}

TEST(RoutingConfig, AListOfPortsIsABond) {
  const std::string routing = kOutsideKeys + "handback = { address = '192.0.2.6/30', gateway = '192.0.2.5' }";
  EXPECT_EQ(load_routed(routing, "inside = ['pci:3b:00.0', 'pci:3b:00.1']").ports->devices().size(), 3);
  for (const auto& [list, cause] : {std::pair{"'pci:3b:00.0'", "from 2 to 8"},
                                    {"'pci:3b:00.0', 'pci:0000:3B:00.0'", "listed twice"},
                                    {"'pci:3b:00.0', 'vdev:net_null0'", "one kind"},
                                    {"'af_packet:a1', 'af_packet:a2'", "let the kernel bond"}}) {
    const std::string ports = fmt::format("inside = [{}]", list);
    EXPECT_THAT(test::error_of([&] { load_routed(routing, ports); }), HasSubstr(cause));
  }
}

TEST(RoutingConfig, WarnsOfServicesThatCannotBeRouted) {
  EXPECT_THAT(load_routed(kTunnel + "[[service]]\nname = 'six'\naddresses = '2001:db8::2'").warnings,
              testing::Contains(HasSubstr("has no IPv6 address")));
  EXPECT_THAT(load_routed(kOutsideKeys + "handback = { gre = '198.18.0.2' }").warnings,
              testing::Contains(HasSubstr("makes a loop")));
}

TEST(RoutingConfig, TheHandbacksMtuMustFitItsPort) {
  const config::Config config = load_routed(kOutsideKeys + "handback = { gre = '198.51.100.1', mtu = 1500 }");
  EXPECT_THAT(test::error_of([&] { Layout{*config.ports, {}, {}}; }), HasSubstr("needs one of 1524 on a0"));
  EXPECT_EQ((Layout{*config.ports, {.mtu = 9000}, {.mtu = 9000}}.mss(0)), 1460);
}

}  // namespace
}  // namespace seawall::routing
