#pragma once

#include <optional>

#include "claims.hpp"
#include "process.hpp"
#include "seawall/supervisor/board.hpp"

namespace seawall::supervisor {

// Holds the wire while no data plane does, also after this process has gone. Its members throw Error.
class Fallback {
 public:
  explicit Fallback(const policy::Config& config);

  // Whether a bypass is the forwarder, which needs the ports to itself, and not the kernel.
  bool needs_ports() const;

  void set(Wire wire);
  void release_ports();

 private:
  void start_forwarder();
  int run_forwarder(Board& board) const;

  policy::PortsConfig ports_;
  Tenancy tenancy_;
  std::optional<Process> forwarder_;
};

}  // namespace seawall::supervisor
