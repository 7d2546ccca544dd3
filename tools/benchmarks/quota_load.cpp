// Calls CheckRate of a daemon from several threads, over 200,000 keys.

#include <cstdio>
#include <future>
#include <random>
#include <vector>

#include "seawall/quota/client.hpp"

namespace {

using namespace seawall::quota;
using namespace std::chrono_literals;
using std::chrono::steady_clock;

std::uint64_t check_until(Quotas& quotas, steady_clock::time_point end, unsigned seed) {
  const RateCounter counter = quotas.counter("grpc");
  const PenaltyBox box = quotas.box("abusers");
  std::minstd_rand pick{seed};
  std::uint64_t checks = 0;
  for (; steady_clock::now() < end; ++checks) {
    if (counter.check_rate(std::to_string(pick() % 200'000), 1, Window{10s}, Limit{1000}, box, Ttl{1min})) {
      throw seawall::Error("a key within its limit was limited");
    }
  }
  return checks;
}

}  // namespace

int main(int count, char** arguments) {
  try {
    if (count != 3) throw seawall::Error("usage: quota-load SERVER SECONDS");
    QuotaClient client{{.server = arguments[1], .timeout = 10s}};
    const auto end = steady_clock::now() + std::chrono::seconds{std::stoi(arguments[2])};
    std::vector<std::future<std::uint64_t>> threads;
    for (unsigned seed = 1; seed <= 8; ++seed) {
      threads.push_back(std::async(std::launch::async, check_until, std::ref(client), end, seed));
    }
    std::uint64_t checks = 0;
    for (auto& thread : threads) checks += thread.get();
    std::printf("{\"requests\": %s}\n", std::to_string(checks).c_str());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "quota-load: %s\n", error.what());
    return 1;
  }
}
