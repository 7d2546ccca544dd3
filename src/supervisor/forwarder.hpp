#pragma once

#include <functional>

#include "seawall/policy/config.hpp"

namespace seawall::supervisor {

// The bypass for ports that the kernel cannot reach: moves frames both ways, unread, on the calling thread
// until SIGTERM. It uses the ports' set-up and nothing of the engine, so what crashes that cannot crash this.
void forward_blindly(policy::PortsConfig ports, const std::function<void()>& on_ready);

}  // namespace seawall::supervisor
