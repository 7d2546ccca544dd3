"""The wire while the data plane dies, hangs and comes back."""

import pytest
from faults import Probe, crash, downloading, freeze, kill, stall_one_lcore, survive
from scenarios import daily, gets_no_answer, statuses

from lab import wait_until

pytestmark = [pytest.mark.waits, pytest.mark.parametrize("driver", ["af_packet", "af_xdp"])]

LAB = {"queues": 2}

ONE_STRIKE = """
limits = { requests = { client = "5/d" } }
escalation = { reset_after = 1, block_after = 1 }
"""


def banned_client(lab, daemon):
    flooder = lab.new_client()
    with flooder.connect() as connection:
        connection.socket.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n" * 20)
        wait_until(lambda: "event=ban" in daemon.log(), "the ban")
    return flooder


def gap_from(fault, lab, daemon, client):
    with Probe(lab, client) as probe:
        probe.wait_for_traffic()
        survive(daemon, fault)
        probe.wait_for_traffic()
    print(f"{fault.__name__}: {probe.longest_gap() * 1000:.0f} ms, {probe.duplicates()} duplicates")
    assert probe.duplicates() == 0
    return probe.longest_gap()


def test_fail_open_interrupts_traffic_briefly_and_loses_nothing(lab, nginx, start_daemon, client, driver):
    daemon = start_daemon(ONE_STRIKE, driver=driver)
    flooder, blocked = banned_client(lab, daemon), lab.new_client()
    daemon.ctl("block", blocked.address)

    with downloading(nginx, client):
        for fault, longest, cause in [(kill, 0.25, "killed by SIGKILL"), (crash, 0.25, "killed by SIGSEGV"),
                                      (stall_one_lcore, 2, "worker0 made no progress")]:
            # A busy machine can only add to a gap, so one that is too long gets two more tries.
            assert any(gap_from(fault, lab, daemon, client) < longest for _ in range(3))
            assert cause in daemon.ctl_json("status")["last_failure"] and cause in daemon.log()

    assert gets_no_answer(flooder) and gets_no_answer(blocked)
    assert lab.new_client().get().status == 200
    assert daemon.metric("seawall_restarts_total") >= 3


def test_fail_closed_lets_no_packet_of_a_blocked_client_through(lab, start_daemon, client, driver):
    daemon = start_daemon(driver=driver)
    with Probe(lab, client) as probe:
        probe.wait_for_traffic()
        daemon.ctl("block", client.address)
        daemon.ctl("mode", "fail-closed")
        blocked_from = len(probe.sent_at)
        for fault in (kill, freeze):
            assert survive(daemon, fault)["mode"] == "fail-closed"
        assert daemon.stop() == 0
        daemon.start()
    assert max(probe.arrived) < blocked_from < len(probe.sent_at) - 100


def test_bypass_passes_everything_until_it_is_turned_off(lab, start_daemon, client, driver):
    daemon = start_daemon('on_failure = "shut"\n' + daily("requests", client=10), driver=driver)
    blocked = lab.new_client()
    daemon.ctl("block", blocked.address)

    with client.connect() as kept, Probe(lab, lab.new_client()) as probe:
        assert kept.get().status == 200
        daemon.ctl("bypass", "on", "--comment", "new kernel")
        assert [kept.get().status for _ in range(20)] == [200] * 20
        assert statuses(blocked, 20) == [200] * 20
        daemon.ctl("bypass", "off")
        assert kept.get().status == 200
        assert gets_no_answer(blocked)
    assert probe.duplicates() == 0
    assert 'event=bypass_on' in daemon.log() and "new kernel" in daemon.ctl("events").stdout

    daemon.ctl("bypass", "on")
    daemon.stop()
    assert blocked.get().status == 200
    daemon.start()
    assert daemon.ctl_json("status")["bypass"] and blocked.get().status == 200
