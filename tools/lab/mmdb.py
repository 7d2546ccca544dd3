"""Writes small databases in MaxMind's format."""

import ipaddress
from collections.abc import Mapping
from pathlib import Path
from typing import Any

STRING, UINT16, UINT32, MAP, UINT64, ARRAY = 2, 5, 6, 7, 9, 11


def _field(kind: int, size: int, payload: bytes) -> bytes:
    """For sizes below 285."""
    control = bytes([kind << 5 | min(size, 29)] if kind <= MAP else [min(size, 29), kind - 7])
    return control + (bytes([size - 29]) if size >= 29 else b"") + payload


def _encode(value: Any) -> bytes:
    """A number is a uint32, unless it comes as (kind, number)."""
    if isinstance(value, str):
        return _field(STRING, len(value.encode()), value.encode())
    if isinstance(value, dict):
        return _field(MAP, len(value), b"".join(_encode(key) + _encode(item) for key, item in value.items()))
    if isinstance(value, list):
        return _field(ARRAY, len(value), b"".join(map(_encode, value)))
    kind, number = value if isinstance(value, tuple) else (UINT32, value)
    size = (number.bit_length() + 7) // 8
    return _field(kind, size, number.to_bytes(size, "big"))


def write_database(file: Path, networks: Mapping[str, dict[str, Any]]) -> Path:
    """The networks must not overlap. As in MaxMind's own, 6to4 and ::ffff:0:0/96 lead to the tree of IPv4."""
    nodes: list[list[int | bytes | None]] = [[None, None]]

    def slot_of(first: int, depth: int) -> tuple[list[int | bytes | None], int]:
        node = nodes[0]
        for bit in range(127, 128 - depth, -1):
            if not isinstance(child := node[first >> bit & 1], int):
                child = node[first >> bit & 1] = len(nodes)
                nodes.append([None, None])
            node = nodes[child]
        return node, first >> (128 - depth) & 1

    for text, record in networks.items():
        network = ipaddress.ip_network(text)
        node, side = slot_of(int(network.network_address), 128 - network.max_prefixlen + network.prefixlen)
        node[side] = _encode(record)
    above_v4, _ = slot_of(0, 96)
    for first, depth in ((0xffff << 32, 96), (0x2002 << 112, 16)):
        node, side = slot_of(first, depth)
        node[side] = above_v4[0]

    data = b"".join(dict.fromkeys(item for node in nodes for item in node if isinstance(item, bytes)))

    def record_of(item: int | bytes | None) -> int:
        if isinstance(item, bytes):
            return len(nodes) + 16 + data.index(item)
        return len(nodes) if item is None else item

    tree = b"".join(record_of(item).to_bytes(4, "big") for node in nodes for item in node)
    metadata = {"node_count": len(nodes), "record_size": (UINT16, 32), "ip_version": (UINT16, 6),
                "database_type": "Test", "languages": ["en"], "description": {"en": "Test"},
                "binary_format_major_version": (UINT16, 2), "binary_format_minor_version": (UINT16, 0),
                "build_epoch": (UINT64, 1)}
    file.write_bytes(tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + _encode(metadata))
    return file


def owned_by(asn: int, name: str, country: str) -> dict[str, Any]:
    return {"autonomous_system_number": asn, "autonomous_system_organization": name,
            "country": {"iso_code": country}}
