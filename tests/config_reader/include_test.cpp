// Included files, and what takes the place of a customer's file that is broken.

#include <fmt/format.h>
#include <sys/stat.h>

#include <random>

#include "config_reader/load.hpp"
#include "support/files.hpp"

namespace seawall::config {
namespace {

namespace fs = std::filesystem;
using test::error_of;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Four lines.
std::string tenant(const std::string& name, const std::string& keys = "", const std::string& host = "") {
  return fmt::format("[[service]]\nname = '{}'\naddresses = '198.18.0.2'\nhosts = '{}.test'\n{}\n", name,
                     host.empty() ? name : host, keys);
}

const std::string kLogin = "[[rule]]\nname = 'login'\nlimit = '1/s'\n";

class Includes : public testing::Test {
 protected:
  Includes() {
    fs::create_directory(directory_.path() / "c");
    configure();
  }

  void configure(const std::string& more = "", const std::string& include = "'c/*.toml'") const {
    directory_.write("seawall.toml", fmt::format("state_dir = 'state'\ninclude = {}\n{}", include, more));
  }
  void write(const std::string& name, const std::string& text) const { directory_.write("c/" + name, text); }

  Config check() const { return load_config(file_); }

  // As the daemon does it.
  const Config& reload() {
    LastGood last_good{running_};
    running_ = std::make_shared<const Config>(load_config(file_, last_good));
    EXPECT_EQ(last_good.save(), "");
    return *running_;
  }
  const Config& restart() {
    running_.reset();
    return reload();
  }

  // Each service's name and host, with a "!" if it has a fault.
  static std::string sites_of(const Config& config) {
    std::vector<std::string> sites;
    for (const Service& each : config.services) {
      if (!each.is_listener)
        sites.push_back(fmt::format("{}={}{}", each.name, each.hosts[0], each.fault.empty() ? "" : "!"));
    }
    return fmt::format("{}", fmt::join(sites, " "));
  }

  static std::string blocked_in(const Config& config) {
    std::string text;
    for (const PrefixList& list : config.lists.block) {
      for (const Prefix& prefix : list.prefixes)
        text += list.service + ':' + prefix.first().to_string() + ' ';
    }
    return text;
  }

  test::ScratchDirectory directory_;
  fs::path file_ = directory_.path() / "seawall.toml";
  std::shared_ptr<const Config> running_;
};

TEST_F(Includes, ReadEachMatchOnceInOrderAndNoBackup) {
  EXPECT_THAT(check().services, IsEmpty());
  for (const char* name :
       {"b.toml", "a.toml", "a.toml~", "#a.toml#", ".a.toml.swp", "a.toml.dpkg-old", "a.bak"})
    write(name, tenant(name[0] == 'b' ? "b" : "a"));
  fs::create_directory(directory_.path() / "c/old.toml");
  configure(tenant("own"), "['c/*', './c/a.toml', '*.toml', 'absent/*.toml']");
  const Config config = check();
  EXPECT_EQ(sites_of(config), "own=own.test a=a.test b=b.test");
  EXPECT_EQ(config.services[1].file, directory_.path() / "c/a.toml");
  EXPECT_FALSE(fs::exists(directory_.path() / "state"));
}

TEST_F(Includes, AreFoundBesideAConfigWhosePathHasWildcards) {
  fs::create_directory(directory_.path() / "[x]");
  directory_.write("[x]/a.inc", tenant("a"));
  EXPECT_EQ(sites_of(load_config(directory_.write("[x]/main.toml", "include = '*.inc'"))), "a=a.test");
}

TEST_F(Includes, KeepTheirRulesAndPathsToThemselves) {
  write("drop.txt", "203.0.113.1");
  write("a.toml", tenant("a", "lists.block_files = 'drop.txt'") + tenant("a2") + kLogin);
  for (int number = 0; number < 200; ++number)
    write(fmt::format("b{}.toml", number), tenant(fmt::format("b{}", number)) + kLogin);
  write("rules.toml", kLogin);
  const Config config = check();
  EXPECT_EQ(blocked_in(config), "a:203.0.113.1 ");
  EXPECT_EQ(config.rules[0].name, "a/login");
  EXPECT_THAT(config.rules[0].services, ElementsAre("a", "a2"));
  EXPECT_EQ(config.rules.back().name, "login");
  EXPECT_THAT(config.rules.back().services, IsEmpty());
}

TEST_F(Includes, AnErrorNamesItsFileAndLine) {
  write("a.toml", tenant("a"));
  const std::vector<std::tuple<std::string, int, std::string>> rows{
      {tenant("b", "enfroce = 1"), 5, "did you mean"},
      {"\n[[service", 2, "not valid TOML"},
      {"include = 'x'", 1, "cannot include others"},
      {tenant("b", "[limits]"), 5, "holds only [[service]], [[rule]] and [[filter]]"},
      {tenant("a"), 1, "on line 1 of " + (directory_.path() / "c/a.toml").string()},
      {tenant("b", "", "a"), 4, "already a host"},
      {tenant("b") + kLogin + kLogin, 10, "the rule on line 7"},
      {tenant("b") + kLogin + "path_regex = '('", 9, "bad pattern"},
      {tenant("b") + kLogin + "services = 'c'", 9, "there is no service"}};
  for (const auto& [text, line, cause] : rows) {
    write("b.toml", text);
    EXPECT_THAT(error_of([&] { check(); }),
                AllOf(HasSubstr(fmt::format("c/b.toml:{}: ", line)), HasSubstr(cause)));
    EXPECT_EQ(sites_of(reload()), "a=a.test");
    EXPECT_THAT(running_->warnings, ElementsAre(AllOf(HasSubstr("b.toml is left out"), HasSubstr(cause))));
  }
}

TEST_F(Includes, ACheckNamesEveryFault) {
  write("a.toml", "nonsense");
  write("b.toml", tenant("b", "lists.block_files = 'absent'\nchallenge.template = 'a.toml'"));
  mkfifo((directory_.path() / "c/c.toml").c_str(), 0600);
  EXPECT_THAT(error_of([&] { check(); }), AllOf(HasSubstr("a.toml:1: "), HasSubstr("b.toml:5: "),
                                                HasSubstr("b.toml:6: "), HasSubstr("not a regular file")));
}

TEST_F(Includes, AFileThatIsNamedMustHaveBeenThere) {
  configure("", "'c/a.toml'");
  EXPECT_THAT(error_of([&] { reload(); }), AllOf(HasSubstr("seawall.toml:2: "), HasSubstr("No such file")));
  write("a.toml", tenant("a"));
  reload();
  fs::remove(directory_.path() / "c/a.toml");
  EXPECT_EQ(sites_of(reload()), "a=a.test!");
}

TEST_F(Includes, ABrokenFileStaysAsItWasWhileOthersChange) {
  write("a.toml", tenant("a") + kLogin);
  write("b.toml", tenant("b"));
  reload();
  write("a.toml", tenant("a", "", "new") + kLogin + "path_regex = '('");
  write("b.toml", tenant("b", "", "b2"));
  EXPECT_EQ(sites_of(reload()), "a=a.test! b=b2.test");
  EXPECT_EQ(sites_of(restart()), "a=a.test! b=b2.test");
  EXPECT_EQ(running_->rules.at(0).path_regex, "");
  EXPECT_THAT(running_->services[0].fault, HasSubstr("a.toml:9: "));
  EXPECT_THAT(running_->warnings, ElementsAre(HasSubstr("a.toml keeps its last good")));

  write("a.toml", tenant("a", "", "new"));
  EXPECT_EQ(sites_of(reload()), "a=new.test b=b2.test");
  fs::remove(directory_.path() / "c/a.toml");
  reload();
  write("a.toml", "nonsense");
  EXPECT_EQ(sites_of(reload()), "b=b2.test");  // A customer who has left does not come back.
}

TEST_F(Includes, AFileThatHasBecomeEmptyIsBroken) {
  write("a.toml", "");
  EXPECT_THAT(reload().warnings, Contains(HasSubstr("a.toml:1: there is no [[service]] or [[rule]]")));
  write("a.toml", tenant("a"));
  reload();
  write("a.toml", "\n");
  EXPECT_EQ(sites_of(reload()), "a=a.test!");
}

TEST_F(Includes, ANewcomerCannotTakeAHostButTwoFilesCanSwapTheirs) {
  write("y.toml", tenant("y"));
  write("z.toml", tenant("z"));
  reload();
  write("a.toml", tenant("a", "", "z"));
  write("y.toml", tenant("y", "", "z"));
  EXPECT_EQ(sites_of(reload()), "y=y.test! z=z.test");
  write("z.toml", tenant("z", "", "y"));
  EXPECT_EQ(sites_of(reload()), "y=z.test z=y.test");
}

TEST_F(Includes, AReloadThatWouldLoseWhatIsInForceIsRefused) {
  write("drop.txt", "203.0.113.1");
  write("a.toml", tenant("a", "lists.block_files = 'drop.txt'"));
  reload();
  configure(tenant("own", "", "a"));
  EXPECT_THAT(error_of([&] { reload(); }), HasSubstr("already a host"));
  configure();
  for (const auto& copy : fs::directory_iterator{directory_.path() / "state/last-good"})
    fs::resize_file(copy, copy.file_size() - 2);
  write("drop.txt", "203.0.113.1/99");
  EXPECT_THAT(error_of([&] { reload(); }), HasSubstr("drop.txt:1: "));
}

TEST_F(Includes, ARuleMayNameAServiceThatIsLeftOut) {
  configure(kLogin + "services = 'a'");
  write("a.toml", "nonsense");
  EXPECT_THAT(restart().warnings, Contains(HasSubstr(R"(there is no service "a")")));
}

TEST_F(Includes, ABrokenListOrPageKeepsItsLastGoodContent) {
  const auto name = [&](const std::string& files) {
    configure(tenant("a", "challenge.template = 'c/page'\nlists.block_files = " + files) + tenant("b"));
  };
  write("page", "old {{widget}}");
  write("one", "203.0.113.1");
  write("two", "203.0.113.2");
  name("['c/one', 'c/two']");
  reload();
  write("page", "new");
  write("one", "203.0.113.1/99");
  write("two", "2001:db8::2");
  for (const bool restarts : {false, true}) {
    EXPECT_EQ(blocked_in(restarts ? restart() : reload()), "a:203.0.113.1 a:2001:db8::2 ");
    EXPECT_EQ(sites_of(*running_), "a=a.test! b=b.test");
    EXPECT_EQ(running_->services[0].challenge->page->render("w", "", "", ""), "old w");
  }
  name("['c/misspelt', 'c/two']");
  EXPECT_EQ(blocked_in(reload()), "a:203.0.113.1 a:2001:db8::2 ");
  EXPECT_THAT(running_->warnings, Contains(HasSubstr("a keeps its last good block_files: ")));
  name("'c/two'");
  EXPECT_EQ(blocked_in(reload()), "a:2001:db8::2 ");
}

TEST_F(Includes, WithoutACopyOnlyTheNodesBlocklistStandsIn) {
  write("a.toml",
        tenant("a", "lists = { block_files = 'x', allow_files = 'x', trusted_proxies_files = 'x' }"));
  const OwnLists own = restart().services.at(0).own_lists;
  EXPECT_TRUE(!own.block && own.allow && own.trusted_proxies);
}

TEST_F(Includes, ALoneServicesFaultIsRefused) {
  configure(tenant("a", "lists.block_files = 'absent'"));
  EXPECT_THAT(error_of([&] { restart(); }), HasSubstr("No such file"));
}

TEST_F(Includes, WhateverOtherFilesSayAnUntouchedOneStaysInForce) {
  std::mt19937 random{11};
  std::map<std::string, std::string> in_force;  // Hosts by service.
  for (int round = 0; round < 150; ++round) {
    const std::string name(1, static_cast<char>('a' + random() % 5));
    const std::string host = fmt::format("h{}", random() % 6);
    write(name + ".toml", random() % 4 == 0 ? "nonsense" : tenant(name, "", host));
    std::map<std::string, std::string> next;
    std::set<std::string> hosts;
    const std::shared_ptr<const Config> before = running_;
    for (const Service& service : (round % 5 == 0 ? restart() : reload()).services) {
      if (service.is_listener) continue;
      next[service.name] = service.hosts[0];
      ASSERT_TRUE(hosts.insert(service.hosts[0]).second);
    }
    for (const auto& [other, own] : in_force) {
      ASSERT_TRUE(next.contains(other)) << round;
      const bool was_good = std::ranges::find(before->services, other, &Service::name)->fault.empty();
      ASSERT_TRUE(other == name || !was_good || next[other] == own) << round;
    }
    in_force = next;
  }
}

}  // namespace
}  // namespace seawall::config
