#pragma once

#include <memory>

#include "seawall/control/admin.hpp"

namespace seawall::control {

// Serves the admin API, reflection and the health service until it is destroyed.
class GrpcServer {
 public:
  // Throws Error if it cannot listen.
  GrpcServer(const policy::AdminConfig& config, Node& node);
  ~GrpcServer();

  void set_healthy(bool healthy);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace seawall::control
