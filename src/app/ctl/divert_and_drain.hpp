#pragma once

#include "app/ctl/output.hpp"

namespace seawall::ctl {

// The part of `status` about a routed node. Empty for any other.
std::string routing_section(const v1::StatusReply& reply);

}  // namespace seawall::ctl
