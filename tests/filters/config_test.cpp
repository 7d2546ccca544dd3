#include <fmt/core.h>

#include "config_reader/load.hpp"
#include "support/files.hpp"

namespace seawall::config {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class FilterConfig : public testing::Test {
 protected:
  Config load(const std::string& text, const std::string& included = "") const {
    directory_.write("shop.toml", "[[service]]\nname = 'shop'\naddresses = '198.18.0.3'\n" + included);
    directory_.write("seawall.toml",
                     "include = 'shop.toml'\n[[service]]\nname = 'www'\naddresses = '198.18.0.2'\n" + text);
    return load_config(directory_.path() / "seawall.toml");
  }
  std::string refusal(const std::string& text, const std::string& included = "") const {
    return test::error_of([&] { load(text, included); });
  }

  const std::string udp_ = "[[filter]]\nname = 'a'\nmatch = 'udp'\n";
  test::ScratchDirectory directory_;
};

TEST_F(FilterConfig, EveryKeyIsRead) {
  const Config config = load(
      "[[filter]]\nname = 'ntp'\nmatch = '''udp\n  and port 123'''\naction = 'limit'\nlimit = '10/s'\n"
      "services = ['www']\nobserve = true");
  EXPECT_THAT(config.filters,
              ElementsAre(Filter{"ntp", "udp and port 123", FilterAction::limit, {10, 1}, {"www"}, true}));
}

TEST_F(FilterConfig, AMistakeIsRefusedWithItsLine) {
  EXPECT_THAT(refusal("[[filter]]\nname = 'a'\nmatch = 'udp and'"),
              testing::AllOf(HasSubstr("seawall.toml:7"), HasSubstr("syntax error")));
  EXPECT_THAT(refusal(udp_ + "action = 'limit'"), HasSubstr("needs a rate"));
  EXPECT_THAT(refusal(udp_ + "limit = '1/s'"), HasSubstr("needs action"));
  EXPECT_THAT(refusal(udp_ + "services = []"), HasSubstr("must not be empty"));
  EXPECT_THAT(refusal(udp_ + "services = 'ww'"), HasSubstr("there is no service"));
  EXPECT_THAT(refusal(udp_ + udp_), HasSubstr("already a filter"));
  std::string many;
  for (std::size_t index = 0; index <= Filter::kMost; ++index)
    many += fmt::format("[[filter]]\nname = 'f{}'\nmatch = 'ip'\n", index);
  EXPECT_THAT(refusal(many), HasSubstr("at most 256 filters"));
}

TEST_F(FilterConfig, ACustomersFiltersAreForItsOwnServices) {
  EXPECT_THAT(
      load(udp_, udp_).filters,
      ElementsAre(Filter{"a", "udp"}, Filter{.name = "shop/a", .match = "udp", .services = {"shop"}}));
  EXPECT_THAT(refusal("", udp_ + "services = 'www'"), HasSubstr("not a service of this file"));
}

TEST_F(FilterConfig, OneForASiteOnASharedPortGetsAWarning) {
  const std::string sites =
      "hosts = 'a.test'\n[[service]]\nname = 'b'\naddresses = '198.18.0.2'\nhosts = 'b.test'\n";
  const Config config = load(sites + udp_ + "services = 'b'");
  EXPECT_THAT(config.warnings, Contains(HasSubstr("does not see the ports that b shares")));
  const std::string listener = config.services[0].listener;
  EXPECT_THAT(load(sites + udp_ + fmt::format("services = ['b', '{}']", listener)).warnings,
              testing::Not(Contains(HasSubstr("filter"))));
}

TEST_F(FilterConfig, TheLineRateIsInBits) {
  EXPECT_FALSE(load("[bgp]").bgp->announce_filters);
  EXPECT_EQ(load("[bgp]\nline_rate = '2.5Gbit'").bgp->line_rate, 2'500'000'000);
  EXPECT_EQ(load("[bgp]\nline_rate = '500 Mbps'").bgp->line_rate, 500'000'000);
  for (const char* wrong : {"10", "10GB", "Gbit", "0Mbit"})
    EXPECT_THAT(refusal(fmt::format("[bgp]\nline_rate = '{}'", wrong)), HasSubstr("is not a speed"));
}

}  // namespace
}  // namespace seawall::config
