#pragma once

#include "learning/learner.hpp"
#include "seawall/v1/admin.pb.h"
#include "state/event_log.hpp"

// What has been learnt, as the admin API shows it.
namespace seawall::admin {

v1::Signature describe(const learning::Signature& signature);
state::EventRecord signature_event(const std::string& kind, const learning::Signature& signature,
                                   const std::string& actor, const std::string& comment, Instant now);
// The service's budgets, its origin's strain and its regulars.
void add_learning(v1::Service& message, const config::Service& service, learning::Learner& learner);
// Why the defence is on, in words.
std::string defence_cause(const config::Service& service, Flood flood, const learning::AutoBudget& budget);

}  // namespace seawall::admin
