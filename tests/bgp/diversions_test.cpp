#include "bgp/diversions.hpp"

#include "api/text.hpp"
#include "support/files.hpp"

namespace seawall::bgp {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Diverting : public testing::Test {
 protected:
  void add(const std::string& target, Instant expires = kNever) {
    v1::Diversion diversion;
    diversion.set_target(target);
    if (expires != kNever) *diversion.mutable_expires() = api::to_timestamp(expires);
    diversions_.add(diversion);
  }
  Diversions::Plan plan(const Obstacles& obstacles = {}, bool shut = false) const {
    return diversions_.plan(services_, routing_, obstacles, [&](const Prefix&) { return shut; });
  }

  const Prefix www_v4_ = Prefix::parse("198.18.0.0/24");
  const Prefix www_v6_ = Prefix::parse("2001:db8::/48");
  const Prefix mail_ = Prefix::parse("198.18.1.1");
  const config::ServiceMap services_{
      {{.id = 0, .name = "www", .addresses = {www_v4_, www_v6_}},
       {.id = 1, .name = "mail", .addresses = {mail_}, .divert = config::Divert::on_demand}}};
  config::RoutingConfig routing_{.outside = {.address = {Address::v4(1), Address{1, 1}}}};
  test::ScratchDirectory directory_;
  Diversions diversions_{directory_.path() / "diversions"};
};

TEST_F(Diverting, AServiceMayDifferFromTheNode) {
  EXPECT_THAT(plan().announce, IsEmpty());
  routing_.divert = config::Divert::always;
  EXPECT_THAT(plan().announce, ElementsAre(www_v4_, www_v6_));
}

TEST_F(Diverting, AServiceStaysUntilTheLastOfItsAddressesIsLetGo) {
  for (const char* host : {"198.18.0.7", "198.18.0.8", "198.18.0.9"}) add(host);
  EXPECT_EQ(diversions_.remove("198.18.0.7", services_), 1);
  EXPECT_THAT(plan().announce, ElementsAre(www_v4_, www_v6_));
  EXPECT_EQ(diversions_.remove("www", services_), 2);
  EXPECT_THAT(plan().announce, IsEmpty());
}

TEST_F(Diverting, AnObstacleTakesOnlyItsOwnRoutesAndSparesAShutService) {
  add("www");
  add("mail");
  EXPECT_THAT(plan({.no_gateway = {true, false}}).announce, ElementsAre(www_v6_));
  EXPECT_THAT(plan({.loops = {www_v4_.last()}}).announce, ElementsAre(mail_, www_v6_));
  EXPECT_THAT(plan({.loops = {www_v4_.last()}, .carries_connections = true}).announce,
              testing::Contains(www_v4_));
  EXPECT_THAT(plan({.stalled = true}).keep, IsEmpty());
  EXPECT_THAT(plan({.stalled = true}, true).announce, IsEmpty());
  EXPECT_EQ(plan({.stalled = true}, true).keep.size(), 3);
  diversions_.set_draining(true);
  EXPECT_THAT(plan({.stalled = true}, true).keep, IsEmpty());
}

TEST_F(Diverting, OutlastsTheProcessButNotItsTtl) {
  const Instant now = Clock::now();
  add("mail", now + std::chrono::minutes{1});
  diversions_.set_draining(true);
  diversions_.save();
  Diversions next{directory_.path() / "diversions"};
  EXPECT_TRUE(next.is_draining());
  EXPECT_THAT(next.expire(now), IsEmpty());
  EXPECT_THAT(next.expire(now + std::chrono::minutes{2}), ElementsAre("mail"));
}

TEST_F(Diverting, ADamagedFileIsSetAside) {
  const Diversions next{directory_.write("diversions", "\xff\xff\xff")};
  EXPECT_THAT(next.damage(), testing::HasSubstr("is damaged"));
}

}  // namespace
}  // namespace seawall::bgp
