"""How long a change takes to reach a fleet of control planes on a three-member etcd. It has no peer."""

import json

from lab import BUILD, Lab, LabError
from lab.etcd import Etcd, why_no_etcd

from .measurement import Measurement

NODES = 100


def measure(changes: int, nodes: int = NODES) -> Measurement:
    if reason := why_no_etcd():
        raise LabError(reason)
    with Lab() as lab:
        etcd = Etcd(lab.appliance, lab.new_directory("etcd"))
        result = lab.appliance.run(BUILD / "tools/benchmarks/fleet/fleet-bench", etcd.endpoints[0],
                                   lab.new_directory("nodes"), nodes, changes, timeout=600)
    measured: Measurement = json.loads(result.stdout)
    return measured


def summary(measured: Measurement) -> str:
    return ("fleet      a block reaches {nodes} control planes in {median_seconds:.3f} s "
            "(worst of {changes}: {worst_seconds:.3f} s), 10,000 addresses in {list_of_10000_seconds:.3f} s; "
            "a new node joins in {join_seconds:.3f} s").format(**measured)
