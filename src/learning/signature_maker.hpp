#pragma once

#include <deque>

#include "learning/budget_learner.hpp"
#include "learning/calm_samples.hpp"
#include "learning/signature_search.hpp"
#include "learning/signatures.hpp"

namespace seawall::learning {

// Makes the signatures for one kind of flood. The samples of all services that defend themselves are searched
// together, so that a flood that is spread over many gets one signature.
class SignatureMaker {
 public:
  SignatureMaker(Flood flood, const BudgetLearner& budgets, const CalmSamples& calm, Signatures& signatures)
      : flood_(flood), budgets_(budgets), calm_(calm), signatures_(signatures) {}

  // A sample of traffic that may be a flood's. `request` is set for a request.
  void add(const config::Service& service, std::uint32_t weight, const Features& row,
           const engine::RequestSample* request, Instant now);
  // Makes a signature if what the others do not match is still a flood.
  void review(const config::ServiceMap& services, Instant now);

 private:
  struct Sample {
    Instant time;
    ServiceId service = kNoService;
    std::uint32_t weight = 0;
    Features row;
    std::unique_ptr<const engine::RequestSample> request;
  };

  bool make_signature(std::span<const config::Service* const> flooded, Instant now);
  bool may_get_signature(const config::Service& service, Instant now) const;
  double calm_peak_of(std::span<const config::Service* const> services) const;
  std::vector<std::span<const Features>> calm_rows_of(ServiceId service) const;
  std::optional<Finding> search(std::span<const Sample* const> samples,
                                std::span<const config::Service* const> services) const;
  std::vector<std::string> scope_of(const Conjunction& terms, std::span<const Sample* const> samples,
                                    std::span<const config::Service* const> services) const;

  Flood flood_;
  const BudgetLearner& budgets_;
  const CalmSamples& calm_;
  Signatures& signatures_;
  std::deque<Sample> samples_;
  Instant next_search_;
};

}  // namespace seawall::learning
