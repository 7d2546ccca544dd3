#include "dataplane/port_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "net/headers.hpp"

namespace seawall::dataplane {
namespace {

bool is_any_of(std::string_view driver, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, driver) != names.end();
}

// These count VLAN tags against the MTU, all or all but one. A virtual function is not among them, since its
// host may refuse it an MTU above 1,500.
unsigned mtu_with_tags(const rte_eth_dev_info& info, unsigned mtu) {
  if (!is_any_of(info.driver_name, {"net_ixgbe", "net_e1000_igb", "net_igc", "mlx5_pci"})) return mtu;
  return std::max(mtu, std::min<unsigned>(mtu + net::kMaxLinkSize - net::kEthernetSize, info.max_mtu));
}

}  // namespace

PortPlan plan_port(const rte_eth_dev_info& info, config::PortKind kind, const PortRequest& request) {
  const std::string_view driver = info.driver_name;
  const bool is_virtio = is_any_of(driver, {"net_virtio", "net_virtio_user"});
  const bool is_vmxnet3 = driver == "net_vmxnet3";
  const bool is_card = kind == config::PortKind::pci;
  const std::uint64_t hashed_fields = kHashedFields & info.flow_type_rss_offloads;

  PortPlan plan{
      .receivers = static_cast<std::uint16_t>(std::min<unsigned>(request.receivers, info.max_rx_queues)),
      .senders = static_cast<std::uint16_t>(std::min<unsigned>(request.senders, info.max_tx_queues))};
  if (is_virtio) {
    // Its queues come in pairs, and the host delivers to the receive queue of every pair in use.
    plan.receivers = plan.senders = std::min(plan.receivers, plan.senders);
  } else if (is_card && hashed_fields == 0) {
    // Without RSS a card fills only its first queue. A virtual device spreads frames in its own way.
    plan.receivers = 1;
  }
  if (is_vmxnet3) {
    // Before version 6 it takes only powers of two. It fills two rings for each receive queue.
    plan.receivers = std::bit_floor(plan.receivers);
    plan.senders = std::bit_floor(plan.senders);
    plan.receive_descriptors = kReceiveDescriptors / 2;
  }

  // No offload that changes a frame, such as VLAN stripping or LRO. A hypervisor takes the checksum offload
  // as leave to deliver another guest's frames with their checksums unfinished.
  if (!is_virtio && !is_vmxnet3)
    plan.conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_CHECKSUM;
  if (!request.mixes_pools)
    plan.conf.txmode.offloads = info.tx_offload_capa & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE;
  if (kind != config::PortKind::af_xdp)
    plan.conf.rxmode.mtu = mtu_with_tags(info, request.mtu.value_or(RTE_ETHER_MTU));
  plan.sets_mtu_apart = driver == "mlx5_pci";
  if (plan.receivers > 1 && hashed_fields != 0) {
    plan.conf.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    plan.conf.rx_adv_conf.rss_conf.rss_hf = hashed_fields;
  }

  plan.receive_conf = info.default_rxconf;
  // A flooded queue must not hold up the others.
  if (is_card && plan.receivers > 1) plan.receive_conf.rx_drop_en = 1;
  return plan;
}

std::optional<std::string> why_link_may_stay_up(const config::PortSpec& spec, std::string_view driver) {
  if (driver == "i40e")
    return fmt::format("i40e keeps it up by default. Run `ethtool --set-priv-flags {} link-down-on-close on`",
                       spec.device);
  if (driver == "net_i40e") return "i40e's firmware may keep it up. Pull a cable to test it";
  if (is_any_of(driver, {"mlx5_pci", "mlx5_core"}))
    return "mlx5 keeps it up by default. Run `mlxconfig -d ADDRESS set KEEP_ETH_LINK_UP_P1=0`, with _P2 for "
           "a second port";
  // DPDK's drivers with no call for it, and the kernel's for virtual cards.
  if (is_any_of(driver,
                {"net_virtio", "net_virtio_user", "net_vmxnet3", "net_ena", "net_iavf", "net_ixgbe_vf",
                 "net_e1000_igb_vf", "net_e1000_em", "net_netvsc", "net_gve", "virtio_net", "vmxnet3", "ena",
                 "iavf", "ixgbevf", "igbvf", "hv_netvsc", "gve", "vif"})) {
    return fmt::format("{} cannot take it down. Have the neighbours use BFD, and set propagate_link = false",
                       driver);
  }
  return std::nullopt;
}

}  // namespace seawall::dataplane
