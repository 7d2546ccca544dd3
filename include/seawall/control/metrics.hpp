#pragma once

#include <string>

#include "seawall/control/admin.hpp"

namespace seawall::control {

// Prometheus's text format.
std::string render_metrics(Node& node);

}  // namespace seawall::control
