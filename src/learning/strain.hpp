#pragma once

#include <optional>

#include "learning/recent_counts.hpp"

namespace seawall::learning {

// The flood that would cause the symptom. Too many requests can also leave handshakes unanswered.
constexpr Flood flood_shown_by(Symptom symptom) {
  return symptom == Symptom::unanswered_handshakes ? Flood::syns
         : symptom == Symptom::unanswered_stray    ? Flood::stray
                                                   : Flood::requests;
}

// Judges an origin by how it usually answers, since some are always slow and some always fail a share.
class Strain {
 public:
  struct Usual {
    double cases = 0;
    double bad = 0;
  };
  using Memory = engine::PerSymptom<Usual>;

  // The share of recent cases that show the symptom. Nothing if they are too few to tell.
  static std::optional<double> share_of(Symptom symptom, const RecentCounts& recent);
  bool knows(Symptom symptom) const;
  double usual_share_of(Symptom symptom) const;
  // Whether the symptom is far more common than usual.
  bool shows(Symptom symptom, const RecentCounts& recent) const;
  std::optional<Symptom> find(const RecentCounts& recent) const;

  // Takes at most `most_cases` of each symptom, so that a rush does not outweigh the past.
  void learn(const Counts& step, double most_cases);
  // Takes the recent share for the usual one.
  void accept(Symptom symptom, const RecentCounts& recent);
  void restore(const Memory& memory) { usual_ = memory; }
  const Memory& memory() const { return usual_; }

 private:
  Memory usual_{};
};

}  // namespace seawall::learning
