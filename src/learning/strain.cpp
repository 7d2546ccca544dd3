#include "learning/strain.hpp"

#include <cmath>

namespace seawall::learning {
namespace {

constexpr double kLeastCases = 20;
constexpr double kLeastSeconds = 0.29;
constexpr double kMemorySeconds = 3600;

}  // namespace

std::optional<double> Strain::share_of(Symptom symptom, const RecentCounts& recent) {
  const Counts counts = recent.latest(
      [&](const Counts& sum) { return sum.seconds > kLeastSeconds && sum.cases[symptom] >= kLeastCases; });
  return counts.cases[symptom] >= kLeastCases ? std::optional{counts.share_of(symptom)} : std::nullopt;
}

bool Strain::knows(Symptom symptom) const {
  return usual_[symptom].cases >= kLeastCases;
}

// An origin that has hardly been seen counts as having shown the symptom in five cases of ten.
double Strain::usual_share_of(Symptom symptom) const {
  const Usual& usual = usual_[symptom];
  return std::clamp((usual.bad + 5) / (usual.cases + 10), 0.0, 1.0);
}

bool Strain::shows(Symptom symptom, const RecentCounts& recent) const {
  // Scans go unanswered at all times, and at many services they are all the stray packets of calm time.
  const double usual = std::min(usual_share_of(symptom), symptom == Symptom::unanswered_stray ? 0.5 : 1);
  return share_of(symptom, recent).value_or(0) > usual + std::max(0.1, (1 - usual) / 4);
}

std::optional<Symptom> Strain::find(const RecentCounts& recent) const {
  for (const Symptom symptom : engine::kSymptoms) {
    if (shows(symptom, recent)) return symptom;
  }
  return std::nullopt;
}

void Strain::accept(Symptom symptom, const RecentCounts& recent) {
  constexpr double cases = 1000;
  usual_[symptom] = {cases, cases * recent.last_second().share_of(symptom)};
}

void Strain::learn(const Counts& step, double most_cases) {
  const double kept = std::exp(-step.seconds / kMemorySeconds);
  for (const Symptom symptom : engine::kSymptoms) {
    const double weight = step.cases[symptom] > most_cases ? most_cases / step.cases[symptom] : 1;
    Usual& usual = usual_[symptom];
    usual = {kept * usual.cases + weight * step.cases[symptom],
             kept * usual.bad + weight * step.bad[symptom]};
    usual.bad = std::clamp(usual.bad, -kLeastCases, usual.cases);  // An answer may be counted before its SYN.
  }
}

}  // namespace seawall::learning
