#include <linux/ethtool.h>

#include "app/doctor/examination.hpp"
#include "app/printing.hpp"
#include "app/setup/pci_card.hpp"
#include "dataplane/kernel_interface.hpp"
#include "dataplane/port_plan.hpp"
#include "seawall/base/error.hpp"
#include "supervisor/default_route.hpp"

namespace seawall::app {
namespace {

using config::PortKind;
using config::PortSpec;
using dataplane::KernelInterface;

void examine_route(Examination& exam, const PortSpec& port) {
  try {
    supervisor::refuse_default_route(port, exam.host);
    exam.pass("default route", "does not leave by " + port.device);
  } catch (const Error&) {
    exam.fail("default route", fmt::format("leaves by {}, so Seawall refuses it", port.device),
              "manage this host through a third interface, or name another in [ports]");
  }
}

void examine_binding(Examination& exam, const PciCard& card) {
  const std::string driver = card.driver();
  const std::string seen =
      fmt::format("{} is bound to {}", card.address(), driver.empty() ? "no driver" : driver);
  if (card.is_bound()) return exam.pass("driver binding", seen);
  exam.fail("driver binding", seen,
            fmt::format("{}, as the unit does at each start, or dpdk-devbind.py -b {} {}",
                        exam.prepare_command(), card.wanted_driver(), card.address()));
}

void examine_dpdk_driver(Examination& exam, const PciCard& card) {
  const std::string topic = "DPDK driver";
  if (const auto missing = card.missing_software()) return exam.fail(topic, missing->cause, missing->remedy);
  if (!card.dpdk_driver().empty()) exam.pass(topic, card.dpdk_driver() + " for " + card.address());
}

void examine_rss(Examination& exam, const PciCard& card) {
  if (exam.ports->workers == 1) return exam.pass("RSS", "one worker needs none on " + card.address());
  if (card.is_virtual()) {
    return exam.warn("RSS", card.address() + " is virtual, and may refuse Seawall's RSS key",
                     "use a physical function; otherwise the workers hand packets over, which is slower");
  }
  exam.pass("RSS", fmt::format("set on {} at the start; the daemon warns if it is refused", card.address()));
}

void examine_link_propagation(Examination& exam, const PortSpec& port, std::string_view driver) {
  const std::optional<std::string> advice = dataplane::why_link_may_stay_up(port, driver);
  if (!exam.ports->propagate_link || !advice) return;
  exam.warn("link", port.device + " may leave its neighbour's link up when the other link is lost", *advice);
}

void examine_card(Examination& exam, const PortSpec& port) {
  const PciCard card{exam.host, port};
  if (const auto obstacle = card.binding_obstacle(*exam.ports))
    return exam.fail("driver binding", obstacle->cause, obstacle->remedy);
  examine_binding(exam, card);
  examine_dpdk_driver(exam, card);
  exam.pass("offloads", "Seawall sets those of " + card.address() + " itself");
  examine_rss(exam, card);
  examine_link_propagation(exam, port, card.port_driver());
}

void examine_offloads(Examination& exam, const PortSpec& port, const KernelInterface& interface) {
  const std::uint32_t flags = interface.setting(ETHTOOL_GFLAGS);
  const auto remedy = [&](std::string_view feature) {
    return fmt::format("ethtool -K {} {} off", port.device, feature);
  };
  // An af_packet port turns off what joins frames, or else cuts them again.
  if (port.kind == PortKind::af_xdp && (flags & ETH_FLAG_LRO) != 0) {
    exam.fail("offloads", "LRO joins the frames of " + port.device, remedy("lro"));
  } else if ((flags & ETH_FLAG_LRO) != 0) {
    exam.warn("offloads", "LRO may join the frames of " + port.device, remedy("lro"));
  } else if (interface.setting(ETHTOOL_GGRO) != 0) {
    exam.warn("offloads", "GRO may join the frames of " + port.device, remedy("gro"));
  } else if (interface.has_feature("rx-gro-hw")) {
    exam.warn("offloads", "the card itself may join the frames of " + port.device, remedy("rx-gro-hw"));
  } else if (port.kind == PortKind::af_xdp && (flags & ETH_FLAG_RXVLAN) != 0) {
    exam.warn("offloads", port.device + " strips VLAN tags before XDP sees them", remedy("rxvlan"));
  } else {
    exam.pass("offloads", "none changes the frames of " + port.device);
  }
}

void examine_queues(Examination& exam, const PortSpec& port, const KernelInterface& interface) {
  const unsigned workers = exam.ports->workers;
  const unsigned queues = interface.receive_queues();
  const std::string seen =
      fmt::format("{} has {} for {}", port.device, counted(queues, "queue"), counted(workers, "worker"));
  // On af_xdp each queue has its own buffers, so too many cost memory. But virtio may need more.
  const bool needs_as_many = port.kind == PortKind::af_xdp && interface.driver() != "virtio_net";
  if (needs_as_many ? queues == workers : queues >= workers) return exam.pass("RSS", seen);
  exam.warn("RSS", seen, fmt::format("ethtool -L {} combined {}", port.device, workers));
}

void examine_interface(Examination& exam, const PortSpec& port) {
  try {
    const KernelInterface interface{port.device};
    if (interface.has_carrier()) {
      exam.pass("driver binding", port.device + " is the kernel's, and has a link");
    } else {
      exam.warn("driver binding", port.device + " is the kernel's, but has no link",
                fmt::format("ip link set {} up, and check its cable", port.device));
    }
    examine_offloads(exam, port, interface);
    examine_queues(exam, port, interface);
    if (!interface.has_private_flag("link-down-on-close"))
      examine_link_propagation(exam, port, interface.driver());
  } catch (const Error& error) {
    exam.fail("driver binding", error.what(), "correct [ports], or bind the card to its kernel driver");
  }
  if (exam.host.number("proc/sys/net/ipv6/conf/" + port.device + "/disable_ipv6", 1) != 0) return;
  exam.warn("default route", "a router's advertisement could put one on " + port.device,
            fmt::format("sysctl net/ipv6/conf/{}/disable_ipv6=1", port.device));
}

}  // namespace

void examine_ports(Examination& exam) {
  if (!exam.ports) {
    return exam.warn("ports", "none are known, so driver binding, offloads and RSS are unchecked",
                     "give -c FILE, with [ports]");
  }
  for (const PortSpec& port : exam.ports->devices()) {
    if (port.kind == PortKind::pci) examine_card(exam, port);
    if (port.is_kernel_backed()) examine_interface(exam, port);
    examine_route(exam, port);
  }
}

}  // namespace seawall::app
