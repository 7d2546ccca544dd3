"""Frames made by hand, from the client's side to the origin."""

from scapy.layers.inet import IP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1AD, Dot1Q, Ether

from lab import ORIGIN_V4, ORIGIN_V6
from lab.addresses import CLIENT_MAC, ORIGIN_MAC, version_of

TAGS = {
    "untagged": [],
    "802.1q": [Dot1Q(vlan=7, prio=5)],
    "802.1q twice": [Dot1Q(vlan=7), Dot1Q(vlan=8)],
    "802.1ad": [Dot1AD(vlan=7), Dot1Q(vlan=8)],
}


def ip_from(source):
    return IP(src=source, dst=ORIGIN_V4) if version_of(source) == 4 else IPv6(src=source, dst=ORIGIN_V6)


def framed(packet, tags="untagged"):
    frame = Ether(src=CLIENT_MAC, dst=ORIGIN_MAC)
    for layer in (*TAGS[tags], packet):
        frame /= layer
    return bytes(frame)


def is_from(source):
    """A filter for Tap.receive that lets an address's own traffic through, but not neighbour discovery."""
    def matches(frame):
        packet = Ether(frame)
        header = packet.getlayer(IP) or packet.getlayer(IPv6)
        return header is not None and header.src == source and getattr(header, "nh", None) != 58
    return matches


def arrivals(lab, frames, mark, expected):
    """Sends frames. Returns those with `mark` in them that reach the origin, waiting a little for extras."""
    def marked(frame):
        return mark in frame

    with lab.origin.tap() as inside, lab.client.tap() as outside:
        outside.send(*frames)
        return inside.receive(marked, expected) + inside.receive(marked, len(frames), timeout=0.2)
