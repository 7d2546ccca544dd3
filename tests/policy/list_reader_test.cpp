#include "seawall/policy/list_reader.hpp"

#include <random>

#include "support/files.hpp"

namespace seawall::policy {
namespace {

class Lists : public testing::Test {
 protected:
  ListFile read(const std::string& text, ListUse use = ListUse::any) const {
    return read_list(directory_.write("list", text), use);
  }

  // Hosts go without their length.
  std::string prefixes_in(const std::string& text) const {
    std::string all;
    for (const Prefix& prefix : read(text).prefixes) {
      all += (all.empty() ? "" : " ") + (prefix.is_host() ? prefix.first().to_string() : prefix.to_string());
    }
    return all;
  }

  void expect_rows(const std::vector<std::pair<std::string, std::string>>& rows) const {
    for (const auto& [text, prefixes] : rows) EXPECT_EQ(prefixes_in(text), prefixes) << text;
  }

  test::ScratchDirectory directory_;
};

TEST_F(Lists, HoldOneEntryToALine) {
  expect_rows({
      {"# x\r\n; y\r\n192.0.2.0/24 ; SBL1\r\n203.0.113.7  # z", "192.0.2.0/24 203.0.113.7"},
      {"192.0.2.1 # was 192.0.2.2\n192.0.2.3;# 192.0.2.4\n192.0.2.5 // 192.0.2.6\n192.0.2.7 ; 192.0.2.8",
       "192.0.2.1 192.0.2.3 192.0.2.5 192.0.2.7"},
      {"203.0.113.7\t8", "203.0.113.7"},
      {"2001:0DB8:0:0:0:0:0:0001\n192.0.2.1/32\n::ffff:192.0.2.2", "2001:db8::1 192.0.2.1 192.0.2.2"},
      {"deny 192.0.2.1;\ndeny 2001:db8::/32; # x\nallow all;", "192.0.2.1 2001:db8::/32"},
      {"create set hash:net family inet\nadd set 192.0.2.0/24 timeout 60", "192.0.2.0/24"},
      {"[2001:db8::7]:443\n192.0.2.1:8080", "2001:db8::7 192.0.2.1"},
      {"192.0.2.0/255.255.255.0\n198.51.100.0 255.255.255.128", "192.0.2.0/24 198.51.100.0/25"},
      {"192.0.2.7 - a scanner\n- 192.0.2.8\n\u00a0192.0.2.9\u200b", "192.0.2.7 192.0.2.8 192.0.2.9"},
      {"# nothing today\n", ""},
  });
}

TEST_F(Lists, HoldRanges) {
  const std::string five_to_nine = "192.0.2.5 192.0.2.6/31 192.0.2.8/31";
  expect_rows({
      {"192.0.2.0\t192.0.2.255\t24\t99", "192.0.2.0/24"},
      {"192.000.002.000\t192.000.002.255\t24", "192.0.2.0/24"},
      {"192.0.2.5 - 192.0.2.9", five_to_nine},
      {"192.0.2.5\u2013192.0.2.9", five_to_nine},
      {"192.0.2.5 - 192.0.2.9 office", five_to_nine},
      {"192.0.2.5,192.0.2.9,office", five_to_nine},
      {"Start IP,End IP\n192.0.2.5,192.0.2.9", five_to_nine},
      {"owner,End IP,Start IP\nx,192.0.2.9,192.0.2.5", five_to_nine},
      {"x,198.51.100.255,198.51.100.0\ny,192.0.2.9,192.0.2.5", "198.51.100.0/24 " + five_to_nine},
      {"start\tend\towner", ""},
      {"192.0.2.0,192.0.2.127,192.0.2.0/25,x", "192.0.2.0/25"},
      {"2001:db8::-2001:db8:0:1:ffff:ffff:ffff:ffff", "2001:db8::/63"},
      {"0.0.0.0-255.255.255.255", "0.0.0.0/0"},
  });
  EXPECT_EQ(read("192.0.2.5-192.0.2.9").entries, 1U);
}

TEST_F(Lists, HoldTablesWithTheAddressInAnyColumn) {
  const std::string both = "192.0.2.1 192.0.2.2";
  for (const std::string separator : {",", ", ", ";", "\t", "|", " | ", " "}) {
    std::string text =
        "Blocked hosts\n\nseen_address_score\n2024-01-01_192.0.2.1_8\n__\n2024-01-02_192.0.2.2_9\n";
    for (std::size_t at = text.find('_'); at != std::string::npos; at = text.find('_'))
      text.replace(at, 1, separator);
    EXPECT_EQ(prefixes_in(text), both) << text;
  }
  expect_rows({
      {"\"Acme, Inc. # 1\",\"192.0.2.1\"\nRack #4,192.0.2.2", both},
      {"192.0.2.1,\"seen with 198.51.100.1,\ntwice\"\n192.0.2.2,http://x.test/#a", both},
      {"name,ip\n<b>a</b>,192.0.2.1\n<unknown>,192.0.2.2", both},
      {"name;ip\n;192.0.2.1\nb;192.0.2.2", both},
      {"Blocklist of 198.18.0.2\n192.0.2.1\n192.0.2.2", both},
      {"192.0.2.1, 192.0.2.2, 192.0.2.3,\n192.0.2.4, 192.0.2.5", both + " 192.0.2.3 192.0.2.4 192.0.2.5"},
      {"192.0.2.1 192.0.2.2, 192.0.2.3", both + " 192.0.2.3"},
      {"192.0.2.1,198.51.100.7", "192.0.2.1 198.51.100.7"},
  });
}

TEST_F(Lists, HoldJsonAsItIsPublished) {
  const std::string both = "192.0.2.0/24 2001:db8::/32";
  expect_rows({
      {R"({"cidr":"192.0.2.0/24","sblid":"SBL1"}
          {"cidr":"2001:db8::/32","sblid":"SBL2"}
          {"type":"metadata","timestamp":1700000000,"terms":"https://x.test/"})",
       both},
      {R"({"createDate":"2024-01-01-00-00-00","prefixes":[{"ip_prefix":"192.0.2.0/24","region":"x"}],
           "ipv6_prefixes":[{"ipv6_prefix":"2001:db8::/32"}]})",
       both},
      {R"({"creationTime":"2024-01-01T00:00:00.000","prefixes":[{"ipv4Prefix":"192.0.2.0/24"},{"ipv6Prefix":"2001:db8::/32"}]})",
       both},
      {R"({"addresses":["192.0.2.0\/24"],"ipv6_addresses":["2001:db8::/32"],"errors":[]})", both},
      {R"([{"start":"192.0.2.0","end":"192.0.2.255"},"2001:db8::/32"])", both},
      {"[]", ""},
  });
}

TEST_F(Lists, AreReadHoweverTheyWereSaved) {
  std::string text;
  for (int line = 0; line < 20'000; ++line) text += "192.0.2.1\r\n";  // Several blocks of the reader.
  for (const std::string& saved :
       {text, "\xef\xbb\xbf" + text, test::as_utf16(text), test::as_utf16(text, true)}) {
    const ListFile list = read(saved);
    EXPECT_EQ(list.entries, 20'000U);
    EXPECT_THAT(list.warnings, testing::IsEmpty());
  }
  EXPECT_THAT(test::error_of([&] { read(test::as_utf16(text + "oops")); }),
              testing::HasSubstr("list:20001: "));
}

TEST_F(Lists, SayWhatTheySkip) {
  for (const auto& [text, warning] : std::vector<std::pair<std::string, std::string>>{
           {"# x\nip,score\n192.0.2.1,8", "list:2: skipped as a title"},
           {"192.0.2.1\n;192.0.2.2", "list:2: skipped as a comment"},
           {"192.0.2.7/24", "list:1: the prefix has host bits"},
           {"192.0.2.1 198.51.100.7", "list:1: read as two addresses"},
           {"", "the list is empty"}}) {
    EXPECT_THAT(read(text).warnings, testing::ElementsAre(testing::HasSubstr(warning)));
  }
}

TEST_F(Lists, RefuseWhatIsDoubtfulWithItsLine) {
  const std::vector<std::tuple<std::string, int, std::string>> rows{
      {"\n<!DOCTYPE html>\n<p>192.0.2.1</p>", 2, "HTML"},
      {"```\n192.0.2.1\n```", 1, "Markdown"},
      {"Too Many Requests", 1, "no valid address"},
      {"Your address 192.0.2.1 is rate limited", 1, "sentence"},
      {R"({"message":"Forbidden"})", 1, "no address"},
      {R"({"error":{"text":"slow down","ip":"192.0.2.1"}})", 1, "error message"},
      {"{\"addresses\":[\"192.0.2.1\",\n\"192.0.2\"]}", 2, "\"192.0.2\""},
      {"{\"addresses\":[\n\"192.0.2.1\",", 2, "cut short"},
      {std::string(100'000, '['), 1, "nested deeper"},
      {"192.0.2.0/242001:db8::/32\n192.0.2.1", 1, "192.0.2.0/242001:db8::/32"},
      {"192.0.2.1\n192.0.2.0/242001:db8::/32", 2, "192.0.2.0/242001:db8::/32"},
      {"192.0.2\n192.0.2.1", 1, "\"192.0.2\""},
      {"a,192.0.2.1x\nb,192.0.2.1", 1, "192.0.2.1x"},
      {"192.0.2.1\nsite.test", 2, "no valid address"},
      {"192.0.2.256", 1, "192.0.2.256"},
      {"192.0.2.010", 1, "192.0.2.010"},
      {"192.0.2.0 /24", 1, "/24"},
      {"192.0.2.0 / 24", 1, "/"},
      {"192.0.2.0,192.0.2.256,x", 1, "192.0.2.256"},
      {"192.0.2.9 - 192.0.2.5", 1, "rising range"},
      {"192.0.2.5 - 2001:db8::1", 1, "rising range"},
      {"192.0.2.5,192.0.2.9", 1, "unclear"},
      {"192.0.2.1,198.51.100.7,tcp", 1, "unclear"},
      {"deny 192.0.2.0/24;\nallow 192.0.2.1;", 2, "list of its own"},
      {"add set 192.0.2.1 nomatch", 1, "exception"},
      {"192.0.2.1,\"open\n192.0.2.2", 1, "not closed"},
      {"\x1f\x8b\x08", 1, "compressed"},
      {std::string{"192.0.2.1\n\0", 11}, 2, "zero byte"},
  };
  for (const auto& row : rows) {
    EXPECT_THAT(test::error_of([&] { read(std::get<0>(row)); }),
                testing::AllOf(testing::HasSubstr("list:" + std::to_string(std::get<1>(row)) + ": "),
                               testing::HasSubstr(std::get<2>(row))))
        << std::get<0>(row).substr(0, 80);
  }
  EXPECT_THROW(read("allow 192.0.2.1;", ListUse::block), Error);
}

TEST_F(Lists, CoverARangeExactly) {
  std::mt19937 random{7};
  for (int round = 0; round < 200; ++round) {
    const auto [first, last] =
        std::minmax({static_cast<std::uint32_t>(random()), static_cast<std::uint32_t>(random())});
    std::uint64_t next = first;
    for (const Prefix& prefix :
         read(Address::v4(first).to_string() + "-" + Address::v4(last).to_string()).prefixes) {
      ASSERT_EQ(prefix.first().as_v4(), next);
      next = prefix.last().as_v4() + 1ULL;
    }
    ASSERT_EQ(next, last + 1ULL);
  }
}

TEST_F(Lists, PublishedSamplesCoverTheirKnownAddresses) {
  const std::filesystem::path samples = SEAWALL_SOURCE_DIR "/../shared/lists";
  if (!exists(samples)) GTEST_SKIP() << "the published lists are not in " << samples;
  for (const auto& [name, expected] :
       {std::pair{"ipsum.first5000lines.txt", 4'993U}, std::pair{"ipcat_datacenters.csv", 95'959'476U},
        std::pair{"nginx_blockips.conf", 24'273'167U}}) {
    std::vector<Prefix> prefixes = read_list_file(samples / name);
    std::ranges::sort(prefixes);
    std::uint64_t covered = 0;
    Prefix widest;
    for (const Prefix& prefix : prefixes) {
      if (!prefix.is_v4() || widest.contains(prefix)) continue;
      widest = prefix;
      covered += 1ULL << (32 - prefix.length());
    }
    EXPECT_EQ(covered, expected) << name;
  }
}

}  // namespace
}  // namespace seawall::policy
