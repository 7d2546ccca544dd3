#include <fmt/core.h>
#include <malloc.h>
#include <sys/stat.h>

#include "commands.hpp"
#include "seawall/control/daemon.hpp"
#include "seawall/control/gobgp.hpp"
#include "seawall/control/warden.hpp"
#include "seawall/supervisor/supervisor.hpp"

namespace seawall::app {
namespace {

using supervisor::Wire;

// Operators' changes of mode are in the stored state.
Wire stored_fallback(const policy::Config& config) {
  control::EventLog events;
  const auto state = control::Store{config, events, Clock::now()}.state();
  return supervisor::fallback_for(*state->config, state->snapshot,
                                  control::Warden::in_maintenance(config.state_dir));
}

// While the data plane cannot start again, nothing would end the routes that the dead one announced.
void try_to_withdraw_routes(const policy::BgpConfig& bgp) {
  try {
    control::Gobgp{bgp}.withdraw_all();
  } catch (const Error& error) {
    fmt::print(stderr, "null routes could not be withdrawn: {}\n", error.what());
  }
}

}  // namespace

void run(const std::filesystem::path& config_file) {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);  // Or the allocator keeps the buffers that a long list passed through.
  const std::filesystem::path file = std::filesystem::absolute(config_file);
  supervisor::supervise(file, [&](policy::Config config, supervisor::Board& board) {
    umask(S_IRWXO);  // The admin socket is for the daemon's user and group.
    const std::shared_ptr<const policy::BgpConfig> bgp = config.bgp;
    try {
      control::Daemon daemon{file, std::move(config), board};
      supervisor::wait_for_stop([&] { daemon.reload("SIGHUP"); });
    } catch (const std::exception&) {
      if (bgp && board.restarts > 0) try_to_withdraw_routes(*bgp);
      throw;
    }
  });
}

void set_wire(const std::filesystem::path& config_file, const std::string& state) {
  const Wire wire = supervisor::set_wire(config_file, [&](const policy::Config& config) {
    if (state == "auto") return stored_fallback(config);
    return state == "bypass" ? Wire::bypass : Wire::shut;
  });
  fmt::print("the wire is {}\n", wire == Wire::bypass ? "bypassed" : "shut");
}

}  // namespace seawall::app
