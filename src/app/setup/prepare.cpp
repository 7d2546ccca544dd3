#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstring>
#include <set>
#include <thread>

#include "app/commands.hpp"
#include "app/printing.hpp"
#include "app/setup/inventory.hpp"
#include "app/setup/no_iommu.hpp"
#include "base/descriptor.hpp"
#include "config_reader/load.hpp"
#include "dataplane/eal.hpp"
#include "seawall/base/error.hpp"
#include "supervisor/default_route.hpp"
#include "supervisor/process.hpp"

namespace seawall::app {
namespace {

namespace fs = std::filesystem;
using dataplane::HostFiles;

void write_setting(const fs::path& file, std::string_view value) {
  const Descriptor opened{open(file.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC)};
  if (opened && write(opened.get(), value.data(), value.size()) >= 0) return;
  throw Error(fmt::format("cannot write to {}: {}{}", file.string(), std::strerror(errno),
                          errno == EACCES ? ". Run this as root" : ""));
}

void load_driver(const HostFiles& host, const std::string& driver) {
  if (fs::exists(host.root / "sys/bus/pci/drivers" / driver)) return;
  const fs::path program = host.root / "sbin/modprobe";
  std::fflush(stdout);
  supervisor::Process modprobe{[&] { return execl(program.c_str(), "modprobe", driver.c_str(), nullptr); }};
  while (!modprobe.has_ended()) std::this_thread::sleep_for(std::chrono::milliseconds{10});
  if (modprobe.exited_with(0)) return;
  throw Error(fmt::format("`modprobe {}` {}. It needs root, the package kmod, and a kernel with that module",
                          driver, modprobe.describe_end()));
}

// With no driver named, the kernel chooses its own.
void rebind(const HostFiles& host, const PciCard& card, const std::string& driver) {
  write_setting(card.directory() / "driver_override", driver + "\n");
  if (!card.driver().empty()) write_setting(card.directory() / "driver/unbind", card.address());
  write_setting(host.root / "sys/bus/pci/drivers_probe", card.address());
}

void bind_for_dpdk(const HostFiles& host, const PciCard& card) {
  if (card.is_bound()) return fmt::print("{} is bound to {}\n", card.address(), card.driver());
  const std::string driver = card.wanted_driver();
  load_driver(host, driver);
  // The operator has configured it, but perhaps after the module was loaded.
  if (driver == "vfio-pci" && !card.has_iommu() && host.first_line(kNoIommuSwitch) == "N")
    write_setting(host.root / kNoIommuSwitch, "Y");
  rebind(host, card, driver);
  if (card.is_bound()) return fmt::print("bound {} to {}\n", card.address(), driver);
  rebind(host, card, "");
  throw Error(fmt::format("{} refused {}, which is back with the kernel. `dmesg` has the cause", driver,
                          card.address()));
}

// It counts free pages, since other programs may have taken some. Pages are never given back.
void reserve_hugepages(const HostFiles& host, const PciCard& card, long needed) {
  const std::string directory = card.hugepage_directory();
  const auto free_megabytes = [&] { return host.huge_megabytes("free_hugepages", directory); };
  if (free_megabytes() >= needed) return;
  const fs::path count = host.root / directory / "hugepages/hugepages-2048kB/nr_hugepages";
  const long before = host.number(count, 0);
  const long wanted = before + (needed - free_megabytes() + 1) / 2;
  write_setting(count, std::to_string(wanted));
  const long reserved = host.number(count, 0);
  fmt::print("reserved {} MB of hugepages\n", 2 * (reserved - before));
  if (reserved >= wanted) return;
  throw Error(fmt::format(
      "{} MB more are needed, but memory is short or fragmented. Reboot, or boot with hugepages={}",
      2 * (wanted - reserved), wanted));
}

// Binding takes the interface away, and with it what may be the operator's way in.
void refuse_if_in_use(const HostFiles& host, const PciCard& card) {
  if (card.keeps_kernel_driver()) return;
  for (const ListedCard& listed : list_cards(host)) {
    if (!listed.pci || listed.pci->address() != card.address() || listed.use.empty()) continue;
    throw Error(
        fmt::format("{} {}, so the host is using it. Nothing was changed. Take it out of the host's "
                    "network settings, or choose another card",
                    listed.name(), listed.use));
  }
}

}  // namespace

void prepare(const fs::path& config_file, const fs::path& root) {
  const HostFiles host{fs::absolute(root)};
  const config::PortsConfig ports = *config::load_wire_config(config_file).ports;
  std::vector<PciCard> cards;
  for (const config::PortSpec& port : ports.devices()) {
    if (port.kind != config::PortKind::pci) continue;
    supervisor::refuse_default_route(port, host);
    const PciCard& card = cards.emplace_back(host, port);
    refuse_if_in_use(host, card);
    for (const auto& obstacle : {card.binding_obstacle(ports), card.missing_software()}) {
      if (obstacle)
        throw Error(fmt::format("{}. Nothing was changed. Mend: {}", obstacle->cause, obstacle->remedy));
    }
  }
  if (cards.empty()) return fmt::print("only `pci:` ports need preparing\n");

  for (const PciCard& card : cards) bind_for_dpdk(host, card);
  if (std::ranges::count(ports.eal_args, "--no-huge") > 0) return;
  const auto megabytes = static_cast<long>(dataplane::Eal::memory_for(ports) >> 20) + 1;
  std::set<long> nodes;
  for (const PciCard& card : cards) {
    if (nodes.insert(card.node()).second) reserve_hugepages(host, card, megabytes);
  }
}

}  // namespace seawall::app
