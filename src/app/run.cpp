#include <fmt/format.h>
#include <malloc.h>
#include <sys/stat.h>

#include "app/commands.hpp"
#include "app/daemon.hpp"
#include "app/printing.hpp"
#include "bgp/gobgp.hpp"
#include "config_reader/load.hpp"
#include "supervisor/bypass_controller.hpp"
#include "supervisor/claims.hpp"
#include "supervisor/route_guard.hpp"
#include "supervisor/supervisor.hpp"

namespace seawall::app {
namespace {

namespace fs = std::filesystem;
using supervisor::FallbackRule;
using supervisor::Wire;

// Operators' changes of mode are in the stored state. Certificates and rules do not affect the fallback, so
// errors in them are ignored.
FallbackRule stored_fallback(const fs::path& config_file, const config::PortsConfig& ports) {
  try {
    config::LastGood last_good;
    config::Config config = config::load_config(config_file, last_good, config::ConfigUse::replay);
    config.rules.clear();
    config.ports = ports;
    make_directory(config.state_dir, fs::perms::owner_all);
    const bool maintenance = supervisor::BypassController::in_maintenance(config.state_dir);
    state::EventLog events;
    const auto state = state::Store{std::move(config), events, Clock::now()}.state();
    return with_filter(supervisor::fallback_for(*state->config, state->snapshot, maintenance),
                       *state->snapshot.services);
  } catch (const Error& error) {
    throw Error(fmt::format("{}. The wire is as it was; `wire bypass` and `wire shut` need only the ports",
                            error.what()));
  }
}

std::string describe_wire(const FallbackRule& rule) {
  if (!rule.is_partial()) return rule.wire == Wire::bypass ? "bypassed" : "shut";
  return fmt::format("shut for {}, and bypassed for everything else", fmt::join(rule.shut_services, ", "));
}

// As a failure does, or all of them if the rule cannot be worked out.
std::size_t withdraw_stored_diversions(const fs::path& config_file,
                                       const std::shared_ptr<const config::BgpConfig>& bgp) {
  config::Config config;
  FallbackRule rule{Wire::bypass};
  try {
    config = config::load_wire_config(config_file);
    if (!config.ports->routing) return 0;
    const std::vector<Descriptor> claims = supervisor::claim_appliance(config);
    rule = stored_fallback(config_file, *config.ports);
  } catch (const Error& error) {
    if (config.ports) print_warnings({error.what()});
  }
  config.bgp = bgp;
  return config.ports ? supervisor::withdraw_diversions(config, rule) : 0;
}

// While the data plane cannot start again, nothing would end the routes that the dead one announced.
void try_to_withdraw_routes(const config::BgpConfig& bgp) {
  try {
    bgp::Gobgp{bgp}.withdraw_all();
  } catch (const Error& error) {
    fmt::print(stderr, "null routes could not be withdrawn: {}\n", error.what());
  }
}

}  // namespace

void run(const fs::path& config_file) {
  mallopt(M_MMAP_THRESHOLD, 4 << 20);  // Or the allocator keeps the buffers that a long list passed through.
  const fs::path file = fs::absolute(config_file);
  supervisor::supervise(file, [&](config::Config config, supervisor::SupervisorSharedState& shared_state,
                                  supervisor::SharedFallbackRule& rule) {
    umask(S_IRWXO);  // The admin socket is for the daemon's user and group.
    const std::shared_ptr<const config::BgpConfig> bgp = config.bgp;
    try {
      Daemon daemon{file, std::move(config), shared_state, rule};
      supervisor::wait_for_stop([&] { daemon.reload("SIGHUP"); });
    } catch (const std::exception&) {
      if (bgp && shared_state.restarts > 0) try_to_withdraw_routes(*bgp);
      throw;
    }
  });
}

void set_wire(const fs::path& config_file, const std::string& state) {
  config::Config config = config::load_wire_config(config_file);
  if (config.ports->routing) config.bgp = config::load_bgp_config(config_file);
  print_warnings(config.warnings);
  const FallbackRule rule = supervisor::set_wire(config, [&] {
    if (state == "auto") return stored_fallback(config_file, *config.ports);
    return FallbackRule{state == "bypass" ? Wire::bypass : Wire::shut};
  });
  fmt::print("the wire is {}\n", describe_wire(rule));
}

void withdraw_routes(const fs::path& config_file) {
  const std::shared_ptr<const config::BgpConfig> bgp = config::load_bgp_config(config_file);
  const std::size_t withdrawn =
      bgp ? withdraw_stored_diversions(config_file, bgp) + bgp::Gobgp{*bgp}.withdraw_all() : 0;
  fmt::print("withdrew {}\n", counted(withdrawn, "route"));
}

}  // namespace seawall::app
