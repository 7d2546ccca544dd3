"""`seawalld doctor` on a made-up /sys: a server with two NUMA nodes and two cards."""

import shutil

import pytest

PORTS = '[ports]\noutside = "pci:0000:3b:00.0"\ninside = "pci:3B:00.1"\nworkers = 2\ncpus = [0, 5, 6, 7]\n'
CARD = "sys/bus/pci/devices/0000:3b:00.0"
PAGES = "hugepages/hugepages-1048576kB/nr_hugepages"
READY = {
    f"sys/kernel/mm/{PAGES}": "2",
    f"sys/devices/system/node/node1/{PAGES}": "1",
    "sys/kernel/iommu_groups/7/type": "DMA",
    "sys/devices/system/node/online": "0-1",
    "sys/devices/system/node/node1/cpulist": "4-7",
    "sys/devices/system/cpu/online": "0-7",
    "sys/devices/system/cpu/isolated": "5-6,7",
}


@pytest.fixture
def examine(run, configure, tmp_path):
    def examine(changes, driver="vfio-pci", missing=None, status=0):
        cards = [CARD, CARD[:-1] + "1"]
        files = READY | {f"{card}/{name}": "1" for card in cards for name in ("numa_node", "iommu_group/id")}
        for name, content in (files | changes).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content + "\n")
        for card in cards:
            (tmp_path / card / "driver").symlink_to(f"../../drivers/{driver}")
        if missing:
            shutil.rmtree(tmp_path / missing)
        configure(PORTS)
        return run("seawalld", "doctor", "-c", "seawall.toml", "--root", ".", status=status).stdout
    return examine


def test_a_server_that_is_ready_has_nothing_to_mend(examine):
    assert examine({}).endswith("no failure, 0 warnings\n")


@pytest.mark.parametrize("fault, remedy", [
    ({"changes": {f"sys/kernel/mm/{PAGES}": "0"}}, "sysctl vm.nr_hugepages="),
    ({"changes": {f"sys/devices/system/node/node1/{PAGES}": "0"}}, "node1/hugepages"),
    ({"changes": {"sys/devices/system/node/node1/cpulist": "1-4"}}, "take ports.cpus from 1-4"),
    ({"changes": {"sys/devices/system/cpu/isolated": ""}}, "isolcpus=5,6,7"),
    ({"changes": {"sys/devices/system/cpu/online": "0-6"}, "status": 1}, "take it out of ports.cpus"),
    ({"changes": {f"{CARD}/vendor": "0x1af4"}}, "use a physical function"),
    ({"changes": {}, "missing": "sys/kernel/iommu_groups"}, "intel_iommu=on"),
    ({"changes": {}, "driver": "ixgbe", "status": 1}, "dpdk-devbind.py -b vfio-pci 0000:3b:00.1"),
    ({"changes": {}, "missing": CARD, "status": 1}, "dpdk-devbind.py --status"),
    ({"changes": {f"{CARD}/net/eth2/mtu": "1500", "sys/class/net/eth2/upper_bond0/mtu": "1500",
                  "proc/net/route": "bond0 00000000 010200C0 0003 0 0 0 00000000 0 0 0"},
      "driver": "mlx5_core", "status": 1}, "a third interface"),
])
def test_each_fault_comes_with_its_remedy(examine, fault, remedy):
    assert any(remedy in line for line in examine(**fault).splitlines() if "mend:" in line)
