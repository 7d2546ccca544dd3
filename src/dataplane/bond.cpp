#include "dataplane/bond.hpp"

#include <rte_eth_bond.h>
#include <rte_eth_bond_8023ad.h>
#include <rte_ethdev.h>

#include <algorithm>
#include <cerrno>

namespace seawall::dataplane {
namespace {

constexpr std::uint32_t kLinkPollMilliseconds = 50;

// The bond polls a member's link only if its driver claims no interrupt for that. e1000e's claims one that
// does not come, and the bond would send into a pulled cable until LACP times out, after 90 s. DPDK has no
// call for this, so the claim is taken out of the device's flags.
bool add_polled_member(std::uint16_t bond, std::uint16_t member) {
  rte_eth_dev_info info{};
  if (rte_eth_dev_info_get(member, &info) != 0) return false;
  *const_cast<std::uint32_t*>(info.dev_flags) &= ~std::uint32_t{RTE_ETH_DEV_INTR_LSC};
  return rte_eth_bond_slave_add(bond, member) == 0;
}

}  // namespace

int create_bond(const std::string& name, std::span<const std::uint16_t> members) {
  const auto socket = static_cast<std::uint8_t>(std::max(rte_eth_dev_socket_id(members[0]), 0));
  const int created = rte_eth_bond_create(name.c_str(), BONDING_MODE_8023AD, socket);
  if (created < 0) return created;
  const auto bond = static_cast<std::uint16_t>(created);
  // By addresses and ports, since all frames have the same two MAC addresses.
  if (rte_eth_bond_xmit_policy_set(bond, BALANCE_XMIT_POLICY_LAYER34) == 0 &&
      rte_eth_bond_link_monitoring_set(bond, kLinkPollMilliseconds) == 0 &&
      std::ranges::all_of(members, [&](std::uint16_t member) { return add_polled_member(bond, member); }))
    return created;
  rte_eth_dev_close(bond);
  return -EINVAL;
}

bool is_aggregated(std::uint16_t bond, std::uint16_t member) {
  struct rte_eth_bond_8023ad_slave_info info{};
  return rte_eth_bond_8023ad_slave_info(bond, member, &info) == 0 &&
         (info.actor_state & STATE_DISTRIBUTING) != 0;
}

}  // namespace seawall::dataplane
