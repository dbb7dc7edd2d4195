"""KWOK nodes: they accept pods, report them running, and run nothing."""

from testbed import objects
from testbed.catalog import install, sim_gpus
from testbed.catalog.cluster import NODES
from testbed.catalog.contracts import Site
from testbed.data import Data
from testbed.model import Part
from testbed.tasks import FakeNodesAlive, KeepDaemonsOffFakeNodes


def _node(site: Site, index: int) -> Data:
    workers, name = site.workload.workers, f"kwok-node-{index}"
    size = {"cpu": str(workers.fake_cpu), "memory": f"{workers.memory_mib or 256 * 1024}Mi", "pods": "110"}
    if gpus := sim_gpus.count(site.settings):
        size[objects.GPU] = str(gpus)
    status: Data = {"capacity": size, "allocatable": size}
    # kind's network daemon adds a route through each node's address, and panics if that is unreachable.
    if site.settings.cluster != "kind":
        status["addresses"] = [{"type": "InternalIP", "address": f"10.0.{index // 256}.{index % 256}"}]
    metadata = {
        "annotations": {objects.FAKE_NODE: "fake", "node.alpha.kubernetes.io/ttl": "0"},
        "labels": {"type": "kwok", "kubernetes.io/hostname": name, **workers.labels(index)},
    }
    taints = workers.taints or [{"key": objects.FAKE_NODE, "value": "fake", "effect": "NoSchedule"}]
    return objects.make("v1", "Node", name, metadata=metadata, spec={"taints": taints}, status=status)


def parts(site: Site) -> list[Part]:
    count = site.settings.fake_nodes
    if not count:
        return []
    release = f"https://github.com/kubernetes-sigs/kwok/releases/download/{site.settings.version('kwok')}"
    items = [
        item
        for name in ("kwok", "stage-fast")
        for item in site.reader.manifests(site.reader.file(f"{release}/{name}.yaml"))
    ]
    for container in objects.containers(items):
        # With this argument KWOK gives its own address to every node that has none.
        container["args"] = [argument for argument in container["args"] if not argument.startswith("--node-ip")]
    for item in objects.of_kind(items, "FlowSchema"):
        item["metadata"].pop("namespace", None)
    install.start_promptly(items)
    kwok = install.manifests("kwok", items, [NODES])
    kwok.before = [KeepDaemonsOffFakeNodes()]
    nodes = [_node(site, index) for index in range(count)]
    # A node's size is part of its status, which is written only when the node is made.
    identity = nodes[0]["status"]
    return [kwok, Part("fake-nodes", ["kwok"], objects=nodes, ready=[FakeNodesAlive(count)], identity=identity)]
