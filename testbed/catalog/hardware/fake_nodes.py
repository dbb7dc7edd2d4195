"""KWOK nodes: they accept pods, report them running, and run nothing."""

from testbed.catalog import install, topology
from testbed.catalog.contracts import Site
from testbed.catalog.hardware import dra, sim_gpus
from testbed.catalog.model import NODES, Part
from testbed.core import objects
from testbed.core.data import Data
from testbed.steps.nodes import FakeNodesAlive, KeepDaemonsOffFakeNodes


def _gpus(site: Site) -> int:
    return sim_gpus.count(site.settings) if site.settings.fake_node_gpus is None else site.settings.fake_node_gpus


def _node(site: Site, index: int) -> Data:
    workers, name = site.workload.workers, f"kwok-node-{index}"
    settings = site.settings
    memory = settings.fake_node_memory or f"{workers.memory_mib or 256 * 1024}Mi"
    size = {"cpu": str(settings.fake_node_cpus or workers.fake_cpu), "memory": memory, "pods": "110"}
    if (gpus := _gpus(site)) and settings.gpu_api != "dra":
        size[objects.GPU] = str(gpus)
    status: Data = {"capacity": size, "allocatable": size}
    # kind's network daemon adds a route through each node's address, and panics if that is unreachable.
    if site.settings.cluster != "kind":
        status["addresses"] = [{"type": "InternalIP", "address": f"10.0.{index // 256}.{index % 256}"}]
    # The GPU Operator would send its pods to a node that has a GPU's labels.
    idle = {f"{objects.GPU}.deploy.operands": "false"} if gpus and settings.hardware == "gpu" else {}
    metadata = {
        "annotations": {objects.FAKE_NODE: "fake", "node.alpha.kubernetes.io/ttl": "0"},
        "labels": {
            "type": "kwok",
            "kubernetes.io/hostname": name,
            **topology.labels(site, index, True),
            **sim_gpus.labels(gpus),
            **idle,
        },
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
    install.start_promptly(site, items)
    kwok = install.manifests(site, "kwok", items, [NODES])
    kwok.before, kwok.only_controllers = [KeepDaemonsOffFakeNodes()], True
    nodes = [_node(site, index) for index in range(count)]
    has_slices = site.settings.gpu_api == "dra" and _gpus(site)
    slices = [dra.fake_slice(node["metadata"]["name"], _gpus(site)) for node in nodes if has_slices]
    return [kwok, Part("fake-nodes", ["kwok"], objects=[*nodes, *slices], ready=[FakeNodesAlive(count)])]
