// check_rate in this process, on the real clock.

#include <cstring>

#include "bench.hpp"
#include "seawall/quota/local.hpp"

namespace seawall::bench {
namespace {

constexpr std::size_t kBatch = 64;

// As long as redis-benchmark's.
using KeyText = std::array<char, 20>;

KeyText text_of(std::uint32_t key) {
  KeyText text{'c', 'o', 'u', 'n', 't', 'e', 'r', ':', '0', '0', '0', '0', '0', '0', '0', '0'};
  std::memcpy(&text[16], &key, sizeof key);
  return text;
}

}  // namespace

Figures checks(Options options) {
  using namespace std::chrono_literals;
  const std::uint32_t keys = options.sources == 0 ? 200'000 : options.sources;
  quota::LocalQuotas quotas{{.entries = keys}};
  const quota::RateCounter counter = quotas.counter("requests");
  const quota::PenaltyBox box = quotas.box("abusers");
  const quota::Window window{10s};
  const quota::Limit limit{1000};
  const quota::Ttl ttl{1min};

  std::uint64_t done = 0;
  // As in a server, a batch of keys has just been read off the requests.
  const auto check_batch = [&](auto next_key) {
    std::array<KeyText, kBatch> batch;
    for (KeyText& text : batch) text = text_of(next_key());
    for (const KeyText& text : batch)
      counter.check_rate({text.data(), text.size()}, 1, window, limit, box, ttl);
    done += kBatch;
    return kBatch;
  };
  for (std::uint32_t key = 0; key < keys;) check_batch([&] { return key++ % keys; });
  Picker picker{keys};
  const double rate =
      rate_of(options.seconds, 256, [&] { return check_batch([&] { return picker.next(); }); });

  const quota::LocalUsage usage = quotas.usage();
  expect_count("checks", usage.checks, done);
  expect_count("limited checks", usage.limited, 0);
  expect_count("entries", usage.counter_entries, keys);
  return {{"rate", rate}, {"keys", keys}};
}

}  // namespace seawall::bench
