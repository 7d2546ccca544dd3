#pragma once

#include "seawall/control/admin.hpp"
#include "seawall/control/http_server.hpp"
#include "seawall/control/tokens.hpp"

namespace seawall::control {

// /edge/*, /metrics, /healthz and the status page. Both arguments must outlive the handlers.
HttpHandlers http_routes(Node& node, const Tokens& tokens);

}  // namespace seawall::control
