"""What the tests of the routed topology share."""

import contextlib

from splice_support import SMALL_TABLES

from lab import wait_until
from lab.router import routed_config

RETURN = 'return = "seawall"\n'


def await_gateways(daemon):
    wait_until(lambda: {one["up"] for one in daemon.ctl_json("status")["routing"]["gateways"]} == {True},
               "the gateways to answer")


@contextlib.contextmanager
def routed_daemon(lab, router, handback, routing="", rest="", workers=1, bgp=False):
    """With the router's end of the hand-back. Without `bgp`, static routes divert the origin's traffic."""
    lab.client.run("sh", "-c", "ip route flush cache; ip -6 route flush cache")  # An earlier tunnel's MTU.
    with contextlib.ExitStack() as stack:
        stack.enter_context(router.handing_back(handback, returns=RETURN in routing and not bgp))
        config = routed_config(handback, routing, SMALL_TABLES + rest, bgp)
        daemon = stack.enter_context(lab.start_daemon(config, workers))
        await_gateways(daemon)
        if not bgp:
            stack.enter_context(router.diverting())
        yield daemon


def frames(daemon, outcome):
    return daemon.metric("seawall_routing_frames_total", outcome=outcome)


def warnings_of(daemon):
    return "\n".join(daemon.ctl_json("status")["warnings"])
