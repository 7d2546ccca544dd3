#pragma once

#include <string_view>
#include <vector>

#include "seawall/policy/snapshot.hpp"
#include "seawall/responder/frame_sink.hpp"
#include "seawall/responder/pages.hpp"
#include "seawall/responder/stats.hpp"

namespace seawall::responder {

// What one call of the responder works with.
struct Occasion {
  const policy::Snapshot& policy;
  Instant now;
  FrameSink& sink;
};

// A request that a worker has referred.
struct Visit {
  wire::RequestHead request;
  const engine::Referral& referral;
  Instant connected;
  bool cut_short = false;  // Its head is longer than we read.
};

// Chooses the response to a request, and lets in the clients that have solved the challenge.
class Doorman {
 public:
  Doorman(const Seed& seed, Stats& stats) : hash_(seed), admissions_(kAdmissionsKept), stats_(stats) {}

  // Good until the next call.
  std::string_view answer(const Visit& visit, const Occasion& occasion);

 private:
  static constexpr std::size_t kAdmissionsKept = 4096;

  struct Admission {
    engine::Pass pass;
    Instant when;
  };

  std::string_view examine(const Visit& visit, const policy::Service& service, const Occasion& occasion);
  std::string_view let_in(const Visit& visit, const policy::Service& service, std::uint32_t solved_at,
                          const Occasion& occasion);
  std::string_view challenge(const Visit& visit, const policy::Service& service, const Occasion& occasion);
  std::string_view redirect(const Visit& visit, Instant now);
  Admission& admission_of(const engine::Referral& referral);

  KeyedHash hash_;
  // The latest, for the other connections that those clients have with us. A lost one costs a challenge.
  std::vector<Admission> admissions_;
  Pages pages_;
  Stats& stats_;
};

}  // namespace seawall::responder
