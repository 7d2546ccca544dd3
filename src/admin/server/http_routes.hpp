#pragma once

#include "admin/node.hpp"
#include "admin/server/http_server.hpp"
#include "state/tokens.hpp"

namespace seawall::admin {

// /edge/*, /metrics, /healthz and the console. Both arguments must outlive the handlers.
HttpHandlers http_routes(Node& node, const state::Tokens& tokens);

}  // namespace seawall::admin
