"""seawall-gen on the client host's interface, against the real origin."""

import pytest

from lab import BUILD, ORIGIN
from lab.addresses import ORIGIN_MAC


def generate(lab, profile, *options, version=4):
    return lab.client.run(BUILD / "seawall-gen", profile, "--target", ORIGIN[version], "--port",
                          "af_packet:c0", "--target-mac", ORIGIN_MAC, *options).stdout


@pytest.mark.parametrize("version, sources", [(4, "198.19.200.0/24"), (6, "2001:db8:200::/48")])
def test_visitors_complete_handshakes_with_nginx(version, sources, lab, nginx):
    with lab.bridged():
        summary = generate(lab, "http", "--count", 100, "--clients", 5, "--sources", sources, version=version)
    assert "status 200: 100\n" in summary
    assert "unanswered: 0\n" in summary


def test_a_silent_wire_does_not_keep_it_running(lab):
    assert "unanswered: 8\n" in generate(lab, "flooder", "--duration", "200ms")
