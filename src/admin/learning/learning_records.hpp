#pragma once

#include "learning/learner.hpp"
#include "seawall/v1/learning.pb.h"

// What the Learner keeps from one run to the next. The signatures that no operator has kept are left out,
// since the calm samples are enough to make them again.
namespace seawall::admin {

// A null `service` is the node.
v1::StoredLearning record_of(learning::Learner& learner, const config::Service* service);
// Adds the regulars to `records`, which is by service id.
void add_regulars(learning::Learner& learner, std::map<ServiceId, v1::StoredLearning>& records);

// False if the record makes no sense. That of a service which has left the config is passed over.
bool restore(const v1::StoredLearning& record, const config::ServiceMap& services, learning::Learner& learner,
             Instant now);

}  // namespace seawall::admin
