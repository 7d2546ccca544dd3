#include <fmt/core.h>

#include "commands.hpp"
#include "printing.hpp"
#include "seawall/control/gobgp.hpp"

namespace seawall::app {

void withdraw_routes(const std::filesystem::path& config_file) {
  const std::shared_ptr<const policy::BgpConfig> bgp = policy::load_bgp_config(config_file);
  const std::size_t withdrawn = bgp ? control::Gobgp{*bgp}.withdraw_all() : 0;
  fmt::print("withdrew {}\n", counted(withdrawn, "route"));
}

}  // namespace seawall::app
