#include "state/filters.hpp"

#include "filters/filter_set.hpp"
#include "state/store_fixture.hpp"

namespace seawall::state {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class StoredFilters : public StoreTest {
 protected:
  void add(const config::Filter& filter) { add_filter(*store, filter, {"ann", "why", now}); }
  std::string refusal(const config::Filter& filter) {
    return test::error_of([&] { add(filter); });
  }
  std::vector<std::string> in_force() const {
    std::vector<std::string> all;
    for (const auto& entry : published->filters->entries())
      all.push_back(entry.filter.name + ": " + entry.filter.match);
    return all;
  }
};

TEST_F(StoredFilters, KeepTheirOrderThroughRestartsAndCompaction) {
  config.filters = {{"own", "icmp"}, {.name = "www/own", .match = "tcp", .services = {"www"}}};
  restart();
  add({.name = "api/first", .match = "ip", .services = {"api"}});
  add({"z", "udp"});
  add({"a", "tcp"});
  add({"z", "ip6"});
  const auto expected = ElementsAre("own: icmp", "z: ip6", "a: tcp", "www/own: tcp", "api/first: ip");
  EXPECT_THAT(in_force(), expected);
  restart();
  EXPECT_THAT(in_force(), expected);
  store->compact(now);
  restart();
  EXPECT_THAT(in_force(), expected);
  EXPECT_EQ(store->state()->filters.at("z")->attribution.comment, "why");
  EXPECT_EQ(history(), std::vector<std::string>(4, "filter_add"));
}

TEST_F(StoredFilters, AReplacedOneDoesNotReturnWhenItsSuccessorExpires) {
  add({"a", "udp"});
  add({.name = "a", .match = "tcp", .expires = now + 10s});
  now += 11s;
  store->run_maintenance(now);
  EXPECT_THAT(in_force(), IsEmpty());
  restart();
  EXPECT_THAT(in_force(), IsEmpty());
}

TEST_F(StoredFilters, CountersOutlastReloadsAndOtherChanges) {
  config.filters = {{"own", "icmp"}};
  restart();
  add({"a", "udp"});
  for (const auto& entry : published->filters->entries()) entry.counters->add(3, 100, true);
  add({"b", "tcp"});
  reload_store(*store, config, now);
  EXPECT_EQ(published->filters->named("own")->counters->totals().bytes, 100);
  EXPECT_EQ(published->filters->named("a")->counters->totals().dropped, 1);
}

TEST_F(StoredFilters, ABadOneChangesNothing) {
  config.filters = {{"own", "icmp"}};
  restart();
  add({"a", "udp"});
  EXPECT_THAT(refusal({"a", "udp and"}), HasSubstr("syntax error"));
  EXPECT_THAT(refusal({"a b", "udp"}), HasSubstr("name"));
  EXPECT_THAT(refusal({"a", "udp", config::FilterAction::limit}), HasSubstr("needs a rate"));
  EXPECT_THAT(refusal({.name = "a", .match = "udp", .services = {"ww"}}), HasSubstr("no service"));
  EXPECT_THAT(refusal({"own", "udp"}), HasSubstr("the config has"));
  restart();
  EXPECT_THAT(in_force(), ElementsAre("own: icmp", "a: udp"));
}

TEST_F(StoredFilters, ACustomerHasRoomForSixteen) {
  for (int index = 0; index < 16; ++index) add({"www/" + std::to_string(index), "ip"});
  EXPECT_THAT(refusal({"www/more", "ip"}), HasSubstr("16 filters at most"));
  add({"www/0", "udp"});
  add({"api/0", "udp"});
  EXPECT_EQ(in_force().size(), 17);
}

TEST_F(StoredFilters, OneThatCannotBeInForceIsKeptAndNamed) {
  commit(filter_record({"later", "a future keyword"}, 0));
  add({"a", "udp"});
  config.filters = {{"a", "tcp"}};
  restart();
  EXPECT_THAT(in_force(), ElementsAre("a: tcp"));
  EXPECT_THAT(config_warnings(*store->state()),
              ElementsAre(HasSubstr("the config has a filter"), HasSubstr("does not compile here")));
  config.filters = {};
  reload_store(*store, config, now);
  EXPECT_THAT(in_force(), ElementsAre("a: udp"));
}

}  // namespace
}  // namespace seawall::state
