#pragma once

#include <span>
#include <string>

#include "engine/sampling/samples.hpp"
#include "learning/features.hpp"

namespace seawall::learning {

// The fields are read as a pcap-filter expression reads them, so that expression_of() matches the same
// packets as its terms. Their numbers are stored.
Features features_of(const engine::PacketSample& sample);
std::span<const FieldInfo> packet_fields();

// `terms` begins with one for the kind.
std::string expression_of(const Conjunction& terms);

}  // namespace seawall::learning
