"""The cluster's real nodes, and what Kubernetes itself runs on them."""

from testbed.catalog import k3d, kind, shape, topology
from testbed.catalog.contracts import Site
from testbed.catalog.hardware import sim_gpus
from testbed.catalog.model import NODES, SYSTEM, Part, Shape
from testbed.config import pins
from testbed.core import objects
from testbed.steps.nodes import AdvertiseGpus, FreeWorkerMemory, HurryDns, LabelNodes, NodesReady
from testbed.steps.waits import Rollout


def _labelling(site: Site, cluster: Shape) -> list[LabelNodes]:
    # The GPU Operator would otherwise wait for ever on a control plane that sees the host's PCI bus but has no GPU.
    control_planes = [
        {"nvidia.com/gpu.deploy.operands": "false"} if cluster.real_gpus and place not in cluster.hosts else {}
        for place in range(cluster.control_planes)
    ]
    theirs = {key for node in cluster.config.get("nodes", []) for key in node.get("labels", {})}
    gpus = sim_gpus.labels(sim_gpus.count(site.settings))

    def of_host(index: int) -> dict[str, str]:
        return {key: one for key, one in (topology.labels(site, index, False) | gpus).items() if key not in theirs}

    for place in (place for place in cluster.hosts if place < cluster.control_planes):
        control_planes[place] |= of_host(cluster.workers + place) if site.settings.topology else gpus
    return [LabelNodes(control_planes, [of_host(index) for index in range(cluster.workers)])]


def parts(site: Site) -> list[Part]:
    settings, cluster = site.settings, shape.of(site)
    nodes, system = Part(NODES, objects=[objects.namespace(site.namespace)]), Part(SYSTEM)
    if cluster.driver == "existing":
        return [nodes, system]
    site.notes.extend(cluster.notes)
    is_k3d = cluster.driver == "k3d"
    system.images = [pins.PROOF_IMAGE, *settings.preload, *(k3d.system_images(site) if is_k3d else [])]
    system.ready.append(NodesReady())
    if settings.hardware == "cpu" or (settings.hardware, settings.gpu_api) == (
        "sim",
        "dra",
    ):  # a cluster that had simulated GPUs would keep them
        system.ready.append(AdvertiseGpus(0))
    if is_k3d or kind.has_dns(cluster.config, settings):
        system.ready.append(Rollout("kube-system", ["Deployment/coredns"]))
        if settings.is_tuned and (is_k3d or kind.can_hurry_dns(cluster.config, settings)):
            nodes.before.append(HurryDns())
    if cluster.worker_memory_mib and cluster.workers and not is_k3d:
        nodes.before.append(FreeWorkerMemory())
    nodes.before += _labelling(site, cluster)
    return [nodes, system]
