#include "app/setup/pci_card.hpp"

#include <fnmatch.h>
#include <rte_config.h>

#include <array>
#include <sstream>

#include "app/setup/no_iommu.hpp"

namespace seawall::app {
namespace {

namespace fs = std::filesystem;

// DPDK's driver for the cards of a module of the kernel's: its library, and the name that its ports report.
struct DriverNames {
  std::string_view module;
  std::string_view library;
  std::string_view port;
};

// clang-format off
constexpr auto kDriverNames = std::to_array<DriverNames>({
    {"atlantic",   "atlantic", "net_atlantic"},
    {"bnxt_en",    "bnxt",     "net_bnxt"},
    {"cxgb4",      "cxgbe",    "net_cxgbe"},
    {"e1000",      "e1000",    "net_e1000_em"},
    {"e1000e",     "e1000",    "net_e1000_em"},
    {"ena",        "ena",      "net_ena"},
    {"enic",       "enic",     "net_enic"},
    {"gve",        "gve",      "net_gve"},
    {"i40e",       "i40e",     "net_i40e"},
    {"iavf",       "iavf",     "net_iavf"},
    {"ice",        "ice",      "net_ice"},
    {"igb",        "e1000",    "net_e1000_igb"},
    {"igbvf",      "e1000",    "net_e1000_igb_vf"},
    {"igc",        "igc",      "net_igc"},
    {"ixgbe",      "ixgbe",    "net_ixgbe"},
    {"ixgbevf",    "ixgbe",    "net_ixgbe_vf"},
    {"mlx4_core",  "mlx4",     "net_mlx4"},
    {"mlx5_core",  "mlx5",     "mlx5_pci"},
    {"sfc",        "sfc",      "net_sfc_efx"},
    {"virtio-pci", "virtio",   "net_virtio"},
    {"virtio_pci", "virtio",   "net_virtio"},
    {"vmxnet3",    "vmxnet3",  "net_vmxnet3"}});
// clang-format on

const DriverNames* names_for_module(std::string_view module) {
  const auto* found = std::ranges::find(kDriverNames, module, &DriverNames::module);
  return found == kDriverNames.end() ? nullptr : found;
}

// Once a card is bound to vfio-pci, only the kernel's table of modules tells what kind it is.
const DriverNames* names_for_alias(const dataplane::HostFiles& host, const std::string& alias) {
  std::ifstream table{host.root / "lib/modules" / host.first_line("proc/sys/kernel/osrelease") /
                      "modules.alias"};
  for (std::string line; std::getline(table, line);) {
    if (!line.starts_with("alias pci:")) continue;
    std::string keyword;
    std::string pattern;
    std::string module;
    std::istringstream{line} >> keyword >> pattern >> module;
    if (fnmatch(pattern.c_str(), alias.c_str(), 0) != 0) continue;
    if (const DriverNames* names = names_for_module(module)) return names;
  }
  return nullptr;
}

std::string driver_of(const fs::path& device) {
  std::error_code unbound;
  return fs::read_symlink(device / "driver", unbound).filename();
}

}  // namespace

PciCard::PciCard(dataplane::HostFiles host, const config::PortSpec& port)
    : host_(std::move(host)), directory_(host_.pci_directory(port)) {
  const DriverNames* names = names_for_module(driver());
  if (names == nullptr) names = names_for_alias(host_, host_.first_line(directory_ / "modalias"));
  if (names == nullptr) return;
  dpdk_driver_ = names->library;
  port_driver_ = names->port;
}

std::string PciCard::driver() const {
  return driver_of(directory_);
}

std::string PciCard::hugepage_directory() const {
  const std::string own = fmt::format("sys/devices/system/node/node{}", node());
  return fs::exists(host_.root / own) ? own : "sys/kernel/mm";
}

// Without an IOMMU, vfio makes up a group for each card that it holds.
bool PciCard::has_iommu() const {
  return fs::exists(directory_ / "iommu_group") &&
         host_.first_line(directory_ / "iommu_group/name") != "vfio-noiommu";
}

bool PciCard::is_virtual() const {
  return is_one_of(dpdk_driver_, {"ena", "gve", "iavf", "virtio", "vmxnet3"}) ||
         host_.first_line(directory_ / "vendor") == "0x1af4" || fs::exists(directory_ / "physfn");
}

bool PciCard::is_bound() const {
  if (keeps_kernel_driver()) return driver().starts_with("mlx");
  return is_one_of(driver(), {"vfio-pci", "igb_uio", "uio_pci_generic"});
}

std::string PciCard::wanted_driver() const {
  return has_iommu() ? "vfio-pci" : driver_without_iommu(host_);
}

std::optional<Obstacle> PciCard::binding_obstacle(const config::PortsConfig& ports) const {
  const std::string listing = "take the address from `seawalld init --list` or `dpdk-devbind.py --status`";
  if (!fs::exists(directory_)) return Obstacle{"there is no PCI device " + address(), listing};
  // A mistyped address may be the disk's controller.
  if (const std::string kind = host_.first_line(directory_ / "class");
      !kind.empty() && !kind.starts_with("0x02"))
    return Obstacle{address() + " is not a network card", listing};
  if (keeps_kernel_driver() && !is_bound()) {
    return Obstacle{address() + " is a Mellanox card, and needs its kernel driver",
                    fmt::format("dpdk-devbind.py -b {}_core {}", dpdk_driver_, address())};
  }
  return is_bound() && driver() != "vfio-pci" ? std::nullopt : iommu_obstacle(ports);
}

std::string PciCard::how_to_do_without_iommu() const {
  if (has_vfio_no_iommu_mode(host_))
    return "echo 'options vfio enable_unsafe_noiommu_mode=1' > /etc/modprobe.d/vfio.conf";
  // uio_pci_generic has only legacy interrupts, which these cards lack.
  if (is_one_of(dpdk_driver_, {"ena", "gve", "iavf"}) || fs::exists(directory_ / "physfn"))
    return "apt install dpdk-kmods-dkms linux-headers-$(uname -r) && echo igb_uio > "
           "/etc/modules-load.d/seawall.conf";
  return "echo uio_pci_generic > /etc/modules-load.d/seawall.conf";
}

std::optional<Obstacle> PciCard::iommu_obstacle(const config::PortsConfig& ports) const {
  if (wanted_driver().empty()) {
    return Obstacle{
        address() + " is behind no IOMMU",
        "turn on VT-d or AMD-Vi, and boot with intel_iommu=on iommu=pt. Where there is none, as on "
        "most clouds: " +
            how_to_do_without_iommu()};
  }
  // vfio opens a group only if no device in it is the kernel's.
  for (const std::string& member : host_.names_in(directory_ / "iommu_group/devices")) {
    const fs::path device = directory_.parent_path() / member;
    const std::string holder = driver_of(device);
    const auto is_device = [&](const config::PortSpec& port) { return host_.pci_directory(port) == device; };
    if (std::ranges::any_of(ports.devices(), is_device) ||
        is_one_of(holder, {"", "vfio-pci", "pci-stub", "pcieport"}))
      continue;
    return Obstacle{
        fmt::format("{} shares its IOMMU group with {}, which {} holds", address(), member, holder),
        fmt::format("move the card to another slot, or if nothing needs that device: "
                    "echo {0} > /sys/bus/pci/devices/{0}/driver/unbind",
                    member)};
  }
  return std::nullopt;
}

std::optional<Obstacle> PciCard::missing_software() const {
  if (dpdk_driver_.empty()) return std::nullopt;
  const std::string plugin = fmt::format("librte_net_{}.so", dpdk_driver_);
  const std::vector<std::string> plugins = host_.names_in(fs::path{RTE_EAL_PMD_PATH}.relative_path());
  // With no such directory, DPDK was built with its drivers inside.
  if (!plugins.empty() &&
      std::ranges::none_of(plugins, [&](auto& name) { return name.starts_with(plugin); })) {
    return Obstacle{fmt::format("DPDK's {} driver for {} is not installed", dpdk_driver_, address()),
                    fmt::format("apt install librte-net-{}{}{}", dpdk_driver_,
                                is_digit(dpdk_driver_.back()) ? "-" : "", RTE_VER_YEAR + 1)};
  }
  const auto has_firmware = [&](std::string_view directory) {
    return !host_.names_in(fs::path{directory} / "intel/ice/ddp", "ice").empty();
  };
  if (dpdk_driver_ == "ice" && !has_firmware("lib/firmware") && !has_firmware("lib/firmware/updates")) {
    return Obstacle{"ice.pkg, the firmware that " + address() + " needs, is not installed",
                    "apt install firmware-misc-nonfree, with non-free-firmware among apt's components"};
  }
  return std::nullopt;
}

}  // namespace seawall::app
