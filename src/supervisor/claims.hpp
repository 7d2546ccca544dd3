#pragma once

#include <filesystem>
#include <vector>

#include "seawall/base/descriptor.hpp"
#include "seawall/policy/config.hpp"

// Who may use the ports. A claim ends with its descriptor or its process. All of these throw Error.
namespace seawall::supervisor {

// Makes this process the only one in charge of the state directory and the two ports.
std::vector<Descriptor> claim_appliance(const policy::Config& config);

// A process that has the ports open, and can outlive the supervisor that started it.
class Tenancy {
 public:
  Tenancy(const std::filesystem::path& state_dir, const std::string& role)
      : file_(state_dir / (role + ".lock")) {}

  // For the tenant itself.
  Descriptor take() const;

  bool is_taken() const { return tenant() != 0; }
  // Asks the tenant to stop, kills it if it does not, and returns when it is gone.
  void evict() const;

 private:
  pid_t tenant() const;

  std::filesystem::path file_;
};

}  // namespace seawall::supervisor
