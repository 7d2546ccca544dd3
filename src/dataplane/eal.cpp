#include "dataplane/eal.hpp"

#include <fmt/format.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <sched.h>

#include <algorithm>
#include <set>

#include "dataplane/host_files.hpp"
#include "dataplane/ports_and_rings.hpp"
#include "seawall/base/error.hpp"

namespace seawall::dataplane {
namespace {

using config::PortKind;
using config::PortsConfig;

constexpr std::size_t kMegabyte = 1 << 20;

// The lcores take CPUs from the back, so those next to the outside card go there.
std::vector<unsigned> usable_cpus(const PortsConfig& ports) {
  if (!ports.cpus.empty()) return ports.cpus;
  std::vector<unsigned> cpus = allowed_cpus();
  if (ports.outside.kind != PortKind::pci) return cpus;
  const HostFiles host;
  const long node = host.number(host.pci_directory(ports.outside) / "numa_node", -1);
  std::ranges::stable_partition(cpus, [&](unsigned cpu) {
    return !std::filesystem::exists(fmt::format("/sys/devices/system/cpu/cpu{}/node{}", cpu, node));
  });
  return cpus;
}

// The EAL's --lcores: a CPU for each lcore and the rest for management, or else all of them shared.
std::string lcore_map(std::vector<unsigned> cpus, unsigned lcores) {
  if (cpus.size() <= lcores) return fmt::format("(0-{})@({})", lcores, fmt::join(cpus, ","));
  std::string own;
  for (unsigned lcore = lcores; lcore > 0; --lcore) {
    own += fmt::format(",{}@{}", lcore, cpus.back());
    cpus.pop_back();
  }
  return fmt::format("0@({}){}", fmt::join(cpus, ","), own);
}

std::vector<std::string> default_arguments(const PortsConfig& ports, std::vector<std::string>& warnings) {
  std::vector<std::string> arguments{"--lcores",
                                     lcore_map(usable_cpus(ports), ports.workers + ports.slow_paths),
                                     "--no-telemetry", "--log-level=*:error"};
  bool pci = false;
  for (const config::PortSpec& port : ports.devices()) {
    if (port.kind != PortKind::pci) continue;
    arguments.insert(arguments.end(), {"--allow", port.device});
    pci = true;
  }
  if (!pci) arguments.insert(arguments.end(), {"--no-pci", "--iova-mode=va"});

  const std::size_t needed = Eal::memory_for(ports);
  if (HostFiles{}.huge_megabytes("free_hugepages") * kMegabyte >= needed) {
    arguments.emplace_back("--in-memory");
    return arguments;
  }
  const std::string size = std::to_string(needed / kMegabyte + 1);
  arguments.insert(arguments.end(), {"--no-huge", "--no-shconf", "-m", size});
  if (pci) {
    warnings.push_back(fmt::format(
        "running without huge pages, which is slower and needs an IOMMU: reserve {} MB of them", size));
  }
  return arguments;
}

bool lcores_share_cpus() {
  std::vector<std::vector<unsigned>> cpus_of(rte_lcore_count() - 1);
  run_on_lcores(rte_lcore_count() - 1, [&](unsigned lcore) { cpus_of[lcore] = allowed_cpus(); });
  std::set<unsigned> taken;
  for (const std::vector<unsigned>& cpus : cpus_of) {
    if (!std::ranges::all_of(cpus, [&](unsigned cpu) { return taken.insert(cpu).second; })) return true;
  }
  return false;
}

}  // namespace

std::vector<unsigned> allowed_cpus() {
  cpu_set_t set;
  sched_getaffinity(0, sizeof set, &set);
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  }
  return cpus;
}

std::vector<std::future<void>> launch_on_lcores(unsigned count, const std::function<void(unsigned)>& body) {
  using Task = std::packaged_task<void()>;
  const auto run_and_delete = [](void* task) {
    (*std::unique_ptr<Task>{static_cast<Task*>(task)})();
    return 0;
  };
  std::vector<std::future<void>> results(count);
  for (unsigned number = 0, id = -1U; number < count; ++number) {
    id = rte_get_next_lcore(id, 1, 0);
    auto* task = new Task{[body, number] { body(number); }};
    results[number] = task->get_future();
    rte_eal_remote_launch(run_and_delete, task, id);
  }
  return results;
}

void run_on_lcores(unsigned count, const std::function<void(unsigned)>& body) {
  std::vector<std::future<void>> results = launch_on_lcores(count, body);
  rte_eal_mp_wait_lcore();
  for (std::future<void>& result : results) result.get();
}

Eal::Eal(const PortsConfig& ports) {
  std::vector<std::string> arguments = ports.eal_args;
  if (arguments.empty()) arguments = default_arguments(ports, warnings_);

  // The EAL reorders its arguments and may keep pointers to them.
  static std::vector<std::string> kept;
  kept = arguments;
  kept.insert(kept.begin(), "seawall");
  std::vector<char*> pointers(kept.size() + 1);  // The last stays null.
  std::ranges::transform(kept, pointers.begin(), [](std::string& argument) { return argument.data(); });

  rte_openlog_stream(stderr);
  if (rte_eal_init(static_cast<int>(kept.size()), pointers.data()) < 0) {
    throw Error(
        fmt::format("DPDK did not start with `{}`: {}. `seawalld doctor` may tell why, and ports.eal_args "
                    "overrides these arguments",
                    fmt::join(arguments, " "), rte_strerror(rte_errno)));
  }
  if (const unsigned needed = 1 + ports.workers + ports.slow_paths; rte_lcore_count() < needed) {
    throw Error(fmt::format(
        "ports.eal_args gives {} lcores, but {} are needed: one for management, and one for each worker "
        "and slow path",
        rte_lcore_count(), needed));
  }
  shares_cpus_ = lcores_share_cpus();
}

std::size_t Eal::memory_for(const PortsConfig& ports) {
  const PortRequest request = PortsAndRings::port_request(ports);
  const std::size_t rings = (64 + 8 * std::size_t{ports.workers}) * kMegabyte;
  const std::size_t second_port = ports.has_one_port() ? 0 : Port::memory_for(ports.inside, request);
  return Port::memory_for(ports.outside, request) + second_port + rings;
}

Eal::~Eal() {
  rte_eal_cleanup();
}

}  // namespace seawall::dataplane
