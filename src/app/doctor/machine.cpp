#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "app/doctor/examination.hpp"
#include "app/printing.hpp"
#include "app/setup/no_iommu.hpp"
#include "base/descriptor.hpp"
#include "dataplane/eal.hpp"
#include "seawall/base/error.hpp"

namespace seawall::app {
namespace {

namespace fs = std::filesystem;
using config::PortKind;
using config::PortSpec;

constexpr long kUsualMegabytes = 512;

long numa_nodes(const Examination& exam) {
  return std::max<long>(std::ssize(exam.host.numbers_in("sys/devices/system/node/online")), 1);
}

long megabytes_needed(const Examination& exam) {
  try {
    return exam.ports ? static_cast<long>(dataplane::Eal::memory_for(*exam.ports) >> 20) + 1
                      : kUsualMegabytes;
  } catch (const Error&) {
    return kUsualMegabytes;  // An interface is missing, which its own check reports.
  }
}

bool has_any_iommu(const Examination& exam) {
  return std::ranges::any_of(exam.host.names_in("sys/kernel/iommu_groups"), [&](const std::string& group) {
    return exam.host.first_line("sys/kernel/iommu_groups/" + group + "/name") != "vfio-noiommu";
  });
}

// A copy of an older unit in /etc hides the package's.
void examine_unit_capabilities(Examination& exam) {
  std::ifstream unit{exam.host.root / "etc/systemd/system/seawall.service"};
  for (std::string line; std::getline(unit, line);) {
    if (!line.starts_with("CapabilityBoundingSet=CAP") || contains(line, "CAP_SYS_RAWIO")) continue;
    return exam.fail("unit", "your copy of it lacks CAP_SYS_RAWIO, which vfio needs without an IOMMU",
                     "add that to CapabilityBoundingSet with systemctl edit --full seawall");
  }
}

void examine_hugepages(Examination& exam) {
  const long reserved = exam.host.huge_megabytes("nr_hugepages");
  const long needed = megabytes_needed(exam);
  const std::string seen = fmt::format("{} MB reserved, {} MB free, {} MB needed", reserved,
                                       exam.host.huge_megabytes("free_hugepages"), needed);
  if (reserved >= needed) return exam.pass("hugepages", seen);
  const std::string sysctl = fmt::format("sysctl vm.nr_hugepages={}", (needed + 1) / 2 * numa_nodes(exam));
  const std::string remedy = exam.has_pci_port() ? fmt::format("{}, or {}", exam.prepare_command(), sysctl)
                                                 : sysctl + ", and keep it in /etc/sysctl.d";
  if (exam.has_pci_port() && !has_any_iommu(exam) && !driver_without_iommu(exam.host).empty())
    return exam.fail("hugepages", seen + "; without an IOMMU a card cannot use small pages", remedy);
  exam.warn("hugepages", seen + "; small pages are slower", remedy);
}

void examine_iommu(Examination& exam) {
  if (has_any_iommu(exam)) return exam.pass("IOMMU", "on");
  if (exam.ports && !exam.has_pci_port()) return exam.pass("IOMMU", "off, and these ports need none");
  if (const std::string driver = driver_without_iommu(exam.host); !driver.empty()) {
    if (driver == "vfio-pci") examine_unit_capabilities(exam);
    return exam.warn("IOMMU",
                     fmt::format("off, and {} does without, so a card can write to any memory", driver),
                     "where the machine has one, turn it on and boot with intel_iommu=on iommu=pt");
  }
  exam.warn("IOMMU", "off, and vfio-pci needs it for `pci:` ports",
            "turn on VT-d or AMD-Vi in the firmware, and boot with intel_iommu=on iommu=pt");
}

// The data plane takes the lcores' CPUs from the back of ports.cpus.
std::vector<unsigned> polling_cpus(const config::PortsConfig& ports) {
  const std::size_t lcores = std::min<std::size_t>(ports.workers + ports.slow_paths, ports.cpus.size());
  return {ports.cpus.end() - static_cast<std::ptrdiff_t>(lcores), ports.cpus.end()};
}

void examine_numa_of(Examination& exam, const PortSpec& port) {
  const fs::path device = port.kind == PortKind::pci
                              ? exam.host.pci_directory(port)
                              : exam.host.root / "sys/class/net" / port.device / "device";
  const long node = exam.host.number(device / "numa_node", -1);
  if (node < 0) return exam.pass("NUMA", port.device + " belongs to no node");

  const std::string seen = fmt::format("{} is on node {}", port.device, node);
  const std::string directory = fmt::format("sys/devices/system/node/node{}", node);
  const std::set<unsigned> near = exam.host.numbers_in(directory + "/cpulist");
  if (!std::ranges::all_of(polling_cpus(*exam.ports), [&](unsigned cpu) { return near.contains(cpu); })) {
    return exam.warn("NUMA", seen + ", but an lcore is not",
                     fmt::format("take ports.cpus from {}, and keep both cards on one node",
                                 exam.host.first_line(directory + "/cpulist")));
  }
  if (port.kind != PortKind::pci || exam.host.huge_megabytes("nr_hugepages", directory) > 0) {
    return exam.pass("NUMA", seen);
  }
  exam.warn("NUMA", seen + ", which has no hugepages",
            fmt::format("echo {} > /{}/hugepages/hugepages-2048kB/nr_hugepages",
                        (megabytes_needed(exam) + 1) / 2, directory));
}

void examine_numa(Examination& exam) {
  if (numa_nodes(exam) == 1) return exam.pass("NUMA", "one node");
  if (!exam.ports) return exam.pass("NUMA", "several nodes: keep the cards and the lcores on one");
  for (const PortSpec& port : exam.ports->devices()) examine_numa_of(exam, port);
}

void examine_cores(Examination& exam) {
  const config::PortsConfig ports = exam.ports.value_or(config::PortsConfig{});
  const std::set<unsigned> online = exam.host.numbers_in("sys/devices/system/cpu/online");
  const std::set<unsigned> isolated = exam.host.numbers_in("sys/devices/system/cpu/isolated");
  const std::size_t lcores = ports.workers + ports.slow_paths;
  const std::size_t usable = ports.cpus.empty() ? online.size() : ports.cpus.size();
  const std::string topic = "isolated cores";

  for (const unsigned cpu : ports.cpus) {
    if (online.contains(cpu)) continue;
    return exam.fail(topic, fmt::format("CPU {} is not online", cpu), "take it out of ports.cpus");
  }
  if (usable <= lcores) {
    return exam.warn(topic, fmt::format("{} lcores and management share {} CPUs", lcores, usable),
                     fmt::format("give Seawall {} CPUs, or lower ports.workers", lcores + 1));
  }
  if (ports.cpus.empty()) {
    return exam.warn(topic, "ports.cpus is not set, so the lcores run on no isolated CPU",
                     fmt::format("boot with isolcpus= for {} CPUs, and end ports.cpus with those", lcores));
  }
  const std::vector<unsigned> polling = polling_cpus(ports);
  const std::string list = joined(polling, ",");
  if (std::ranges::all_of(polling, [&](unsigned cpu) { return isolated.contains(cpu); })) {
    return exam.pass(topic, "the lcores have " + list + " to themselves");
  }
  exam.warn(topic, "other tasks may run on the lcores' CPUs, " + list,
            fmt::format("boot with isolcpus={0} nohz_full={0} rcu_nocbs={0}", list));
}

void examine_inspector(Examination& exam) {
  if (!exam.needs_inspector) return;
  const std::string topic = "inspector";
  if (!Descriptor{open("/dev/net/tun", O_RDWR | O_CLOEXEC)}) {
    return exam.fail(topic, fmt::format("/dev/net/tun cannot be opened: {}", std::strerror(errno)),
                     "modprobe tun, or give the container that device");
  }
  if (exam.host.number("proc/sys/user/max_net_namespaces", 1) == 0)
    return exam.fail(topic, "network namespaces are turned off", "sysctl user.max_net_namespaces=1024");
  exam.pass(topic, "/dev/net/tun can be opened");
}

void examine_reload(Examination& exam) {
  const bool has_unit = fs::exists(exam.host.root / "lib/systemd/system/seawall.service") ||
                        fs::exists(exam.host.root / "usr/local/lib/systemd/system/seawall.service");
  if (has_unit && !fs::exists(exam.host.root / "bin/kill"))
    exam.warn("unit", "/bin/kill is missing, so `systemctl reload` fails", "apt install procps");
}

}  // namespace

void examine_machine(Examination& exam) {
  for (const auto examine :
       {examine_hugepages, examine_iommu, examine_numa, examine_cores, examine_inspector, examine_reload})
    examine(exam);
}

}  // namespace seawall::app
