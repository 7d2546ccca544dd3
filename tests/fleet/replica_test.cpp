// The fleet's merge rule, without etcd.

#include <spdlog/spdlog.h>

#include <deque>
#include <random>

#include "api/prefixes.hpp"
#include "api/text.hpp"
#include "fleet/replica.hpp"
#include "seawall/v1/state.pb.h"
#include "state/filters.hpp"
#include "state/store_fixture.hpp"
#include "support/files.hpp"

namespace seawall::fleet {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

config::Config config_of(const config::FleetConfig& fleet, const std::string& service,
                         const std::filesystem::path& directory) {
  config::Config config{.state_dir = directory, .fleet = std::make_shared<config::FleetConfig>(fleet)};
  config.services = {{.name = service, .addresses = {Prefix::parse("198.18.0.2")}}};
  return config;
}

struct FleetMember {
  explicit FleetMember(const config::FleetConfig& fleet, const std::string& service = "www")
      : store(config_of(fleet, service, directory.path()), events, Clock::now()) {
    spdlog::set_level(spdlog::level::off);
    store.attach({.publish = [](const auto&) {},
                  .unban = [](auto) { return std::vector<engine::EscalationState>{}; },
                  .take_events = [this] { return std::exchange(escalations, {}); },
                  .restore = [](auto) {}});
  }

  // As Fleet commits a change.
  std::vector<Stamp> make(const v1::Record& record, Instant now) {
    warnings = store.commit_locally(record, now).warnings;
    return replica.share(record, now);
  }

  // Returns the next batch, which the replica then takes to be in etcd.
  std::vector<Etcd::Entry> send(Instant now) {
    std::vector<Etcd::Entry> batch = replica.next_to_send(now);
    for (const Etcd::Entry& entry : batch) replica.mark_sent(entry.key, 1);
    return batch;
  }

  std::set<std::string> summary(Instant now) const {
    const std::shared_ptr<const state::State> state = store.state();
    std::set<std::string> lines{std::string{name_of(state->snapshot.mode)}};
    state->snapshot.lists->for_each([&](const tables::ListEntry& entry) {
      lines.insert(entry.prefix.to_string() + state->names.name_of(entry.service) +
                   (entry.listing == tables::Listing::blocked ? " blocked" : " allowed") +
                   (entry.expires == kNever ? "" : " for now"));
    });
    for (const auto& [key, challenge] : state->challenges) lines.insert(key.prefix + key.service);
    std::string filters;
    for (const state::StoredFilter* one : state::stored_filters(*state))
      filters += one->filter.name + one->filter.match;
    if (!filters.empty()) lines.insert(filters);
    for (const engine::EscalationState& ban : store.bans(now))
      lines.insert(ban.prefix().to_string() + state->names.name_of(ban.covered()) + " banned");
    return lines;
  }

  test::ScratchDirectory directory;
  state::EventLog events;
  std::vector<engine::EscalationState> escalations;
  std::vector<std::string> warnings;  // Of the last change.
  state::Store store;
  Replica replica{store, Clock::now()};
};

Prefix numbered_host(std::uint32_t number) {
  return Prefix{Address::v4(0xc633'6400 + number)};
}

engine::EscalationState numbered_ban(std::uint32_t number, Instant now, ServiceId service = kNoService) {
  return {.who = ClientId{numbered_host(number).first()},
          .level = engine::EscalationLevel::blocked,
          .service = service,
          .limit = {1, 1},
          .seen = number,
          .since = now,
          .banned_until = now + 1h};
}

v1::Record random_change(std::mt19937& random, const state::State& state, Instant now) {
  v1::Record record;
  const auto either = [&](const auto& one, const auto& other) { return random() % 2 == 0 ? one : other; };
  const auto fill_entries = [&](auto& entries) {
    entries.set_list(either(v1::LIST_KIND_BLOCK, v1::LIST_KIND_ALLOW));
    entries.set_prefixes(api::pack(std::array{numbered_host(either(0, 1)), numbered_host(either(1, 2))}));
    entries.set_service(either(std::string{}, std::string{"www"}));
  };
  const auto fill_challenge = [&](auto& challenge) {
    challenge.set_path_prefix(either("/a", "/b"));
    challenge.set_service(either(std::string{}, std::string{"www"}));
  };
  switch (random() % 11) {
    case 8:
    case 9:
      return state::filter_record(
          {.name = either("a", "b"), .match = either("udp", "tcp"), .expires = either(kNever, now - 1s)},
          random() % 3);
    case 10:
      record.mutable_remove_filter()->set_name(either("a", "b"));
      break;
    case 0:
      record.mutable_set_mode()->set_mode(either(std::string{"fail-closed"}, std::string{}));
      break;
    case 1:
      fill_challenge(*record.mutable_add_challenge());
      break;
    case 2:
      fill_challenge(*record.mutable_remove_challenge());
      break;
    case 3:
      *record.mutable_bans()->add_bans() =
          state::to_message(numbered_ban(either(0, 2), now, either(ServiceId{0}, kNoService)), state);
      break;
    case 4:
      *record.mutable_add()->mutable_expires() = api::to_timestamp(now + 1h);
      [[fallthrough]];
    case 5:
      fill_entries(*record.mutable_add());
      break;
    default:
      fill_entries(*record.mutable_remove());
      record.mutable_remove()->set_service_only(either(true, false));
  }
  return record;
}

TEST(Replica, AnyOrderOfArrivalEndsAsTheOrderOfMakingWould) {
  for (unsigned seed = 0; seed < 25; ++seed) {
    std::mt19937 random{seed};
    Instant now = Clock::now();
    FleetMember alone{{.node = "alone"}};
    std::deque<FleetMember> members;
    for (const char* name : {"a", "b"}) members.emplace_back(config::FleetConfig{.node = name});

    std::vector<Etcd::Entry> sent;
    for (int step = 0; step < 20; ++step) {
      now += 1s;
      const v1::Record record = random_change(random, *alone.store.state(), now);
      alone.store.commit(record, now);
      FleetMember& maker = members[random() % members.size()];
      maker.make(record, now);
      std::ranges::move(maker.send(now), std::back_inserter(sent));
    }
    for (FleetMember& member : members) {
      std::ranges::shuffle(sent, random);
      for (const Etcd::Entry& entry : sent) member.replica.apply_updates({{entry}, 1}, now);
      EXPECT_EQ(member.summary(now), alone.summary(now)) << "seed " << seed;
    }
  }
}

TEST(Replica, BansGoInBoundedBatchesWithTheWorstFirst) {
  const Instant now = Clock::now();
  FleetMember flooded{{.node = "a", .bans_per_batch = 2, .max_shared_bans = 3}};
  FleetMember other{{.node = "b"}};
  for (std::uint32_t number = 1; number <= 9; ++number)
    flooded.escalations.push_back(numbered_ban(number, now));
  flooded.store.collect_events(now);
  const auto share = [&] {
    flooded.replica.share_bans(now);
    other.replica.apply_updates({flooded.send(now), 1}, now);
    return other.summary(now);
  };

  EXPECT_THAT(share(), ElementsAre("198.51.100.8/32 banned", "198.51.100.9/32 banned", "fail-open"));
  EXPECT_EQ(share().size(), 4U);
  EXPECT_EQ(share().size(), 4U);
  other.replica.share_bans(now);
  EXPECT_TRUE(other.send(now).empty());
}

TEST(Replica, ABanAtOneServiceCoversNothingOnANodeThatLacksIt) {
  const Instant now = Clock::now();
  FleetMember flooded{{.node = "a"}};
  FleetMember same{{.node = "b"}};
  FleetMember other{{.node = "c"}, "shop"};
  engine::EscalationState widened = numbered_ban(2, now, 0);
  widened.node_wide = true;
  flooded.escalations = {numbered_ban(1, now, 0), numbered_ban(2, now, 0), widened};
  flooded.store.collect_events(now);
  flooded.replica.share_bans(now);
  const std::vector<Etcd::Entry> sent = flooded.send(now);
  for (FleetMember* member : {&same, &other}) member->replica.apply_updates({sent, 1}, now);

  EXPECT_THAT(same.summary(now), ElementsAre("198.51.100.1/32www banned", "198.51.100.2/32 banned",
                                             "198.51.100.2/32www banned", "fail-open"));
  EXPECT_THAT(other.summary(now), ElementsAre("198.51.100.2/32 banned", "fail-open"));
  EXPECT_EQ(other.replica.skipped(), 0);
}

TEST(Replica, OfEqualBlocksOnlyTheLatestIsKeptUnlessAnEarlierLastsLonger) {
  const Instant now = Clock::now();
  FleetMember member{{.node = "a"}};
  std::vector<Stamp> made;
  for (const Duration ttl : {1h, 9h, 2h, 2h, 3h}) {
    v1::Record record;
    record.mutable_add()->set_list(v1::LIST_KIND_BLOCK);
    record.mutable_add()->set_prefixes(api::pack(std::array{numbered_host(1)}));
    *record.mutable_add()->mutable_expires() = api::to_timestamp(now + ttl);
    made.push_back(member.make(record, now).at(0));
  }
  member.replica.drop_obsolete(now);
  EXPECT_THAT(member.replica.unsent(), ElementsAre(made[1], made[4]));
}

TEST(Replica, ARecordThatCannotBeAppliedIsSkippedWithItsCause) {
  std::map<std::string, v1::Record> by_cause;
  by_cause["unknown list"].mutable_add();
  by_cause["impossible time"].mutable_add_challenge()->mutable_expires()->set_seconds(-1);
  by_cause["wrong size"].mutable_pass_keys()->set_current("short");
  by_cause["unknown mode"].mutable_set_mode()->set_mode("ajar");
  by_cause["does not know"].mutable_past_event();
  by_cause["cut short"].mutable_remove()->set_list(v1::LIST_KIND_BLOCK);
  by_cause["cut short"].mutable_remove()->set_prefixes("\x20xy");
  for (const auto& [cause, record] : by_cause) {
    FleetMember member{{.node = "a"}};
    member.replica.apply_updates({{{"1000000000000000-b", record.SerializeAsString()}}, 1}, Clock::now());
    EXPECT_THAT(member.replica.warnings(), ElementsAre(testing::HasSubstr(cause)));
  }
}

TEST(Replica, ChangesThatAreNotSentYetOutlastTheLossOfTheirFileAndAFullDisk) {
  const Instant now = Clock::now();
  FleetMember member{{.node = "a"}};
  const auto block = [&](std::uint32_t number) {
    v1::Record record;
    record.mutable_add()->set_list(v1::LIST_KIND_BLOCK);
    record.mutable_add()->set_prefixes(api::pack(std::array{numbered_host(number)}));
    member.make(record, now);
    return member.warnings;
  };
  const auto unsent_after_restart = [&] {
    Replica restarted{member.store, now};
    restarted.apply_snapshot({.revision = 1}, now);
    return std::ranges::count_if(restarted.next_to_send(now), [](const Etcd::Entry& entry) {
      v1::Record record;
      return record.ParseFromString(entry.value) && record.has_add();
    });
  };
  block(1);
  std::filesystem::remove(member.directory.path() / "fleet");
  block(2);
  EXPECT_EQ(unsent_after_restart(), 2);
  {
    const state::FullDisk full{0};
    EXPECT_THAT(block(3), ElementsAre(testing::HasSubstr("could not be stored")));
  }
  EXPECT_FALSE(member.replica.flush()) << "the journal comes first";
  EXPECT_TRUE(member.store.flush(now) && member.replica.flush());
  EXPECT_EQ(unsent_after_restart(), 3);
}

}  // namespace
}  // namespace seawall::fleet
