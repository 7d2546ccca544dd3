"""A routed node on two links under LACP."""

import pytest
from routed_support import await_gateways, warnings_of
from scenarios import assert_round_trip
from splice_support import SMALL_TABLES

from lab import wait_until
from lab.lacp import LacpPartner
from lab.router import GATEWAY, routed_config

pytestmark = pytest.mark.waits

MEMBERS = ("m0", "m1")


def received_by(router, member):
    return int(router.host.run("cat", f"/sys/class/net/{member}/statistics/rx_packets").stdout)


def test_both_links_carry_traffic_and_one_is_enough(lab, router, nginx):
    router.host.ip("address flush dev scrub", "link add bond up type bridge",
                   f"address add {GATEWAY[4]}/30 dev bond",
                   f"address add {GATEWAY[6]}/64 dev bond nodad")
    for member in MEMBERS:
        lab.appliance.ip(f"link add {member} up type veth peer name {member} netns {router.host.namespace}")
        router.host.ip(f"link set {member} master bond up",
                       f"link set {member} type bridge_slave isolated on")
        router.host.run("ethtool", "-K", member, "tx", "off")
    bond = [f"vdev:net_af_packet_{member},iface={member}" for member in MEMBERS]
    config = routed_config("link", rest=SMALL_TABLES, outside=bond)

    with LacpPartner(router.host, MEMBERS) as switch, lab.start_daemon(config) as daemon, router.diverting():
        wait_until(lambda: "bond" not in warnings_of(daemon), "LACP to agree", 30)
        await_gateways(daemon)
        client = lab.new_client()
        before = [received_by(router, member) for member in MEMBERS]
        assert [client.get().status for _ in range(30)] == [200] * 30
        assert all(received_by(router, member) >= earlier + 4 for member, earlier in zip(MEMBERS, before))

        switch.withdraw(0)
        router.host.ip("link set m0 nomaster")
        wait_until(lambda: "does not use net_af_packet_m0" in warnings_of(daemon), "the loss to be seen", 30)
        assert_round_trip(nginx, client, 100_000)
