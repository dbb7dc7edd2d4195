"""The cluster's shape, and its real nodes."""

from testbed import objects, pins
from testbed.catalog.contracts import Site
from testbed.catalog.proof import NAMESPACE
from testbed.model import Part
from testbed.tasks import Cluster, HurryDns, NodesReady, PrepareNodes, Rollout

NODES, SYSTEM = "nodes", "system"
_NODE_IMAGES = {"kind": "kindest/node:v{}", "k3d": "rancher/k3s:v{}-k3s1"}


def shape(site: Site) -> Cluster:
    settings, workers = site.settings, site.workload.workers
    real_gpus = settings.hardware == "gpu"
    return Cluster(
        driver=settings.cluster,
        image=_NODE_IMAGES[settings.cluster].format(settings.kubernetes),
        workers=settings.workers,
        real_gpus=real_gpus,
        gpus_per_node=settings.gpus if real_gpus else None,
        worker_taints=workers.taints,
        worker_memory_mib=workers.memory_mib,
        registry_image=pins.REGISTRY_IMAGE if settings.registry else None,
        registry_port=settings.registry_port,
    )


def parts(site: Site) -> list[Part]:
    settings, workers = site.settings, site.workload.workers
    # The GPU Operator would otherwise wait for ever on a control plane that sees the host's PCI bus but has no GPU.
    without_gpu = {"nvidia.com/gpu.deploy.operands": "false"} if settings.workers else {}
    prepare = PrepareNodes(
        control_plane_labels=without_gpu if settings.hardware == "gpu" else {},
        worker_labels=[workers.labels(index) for index in range(settings.workers)],
        open_control_plane=bool(workers.taints) or not settings.workers,
    )
    dns = Rollout("kube-system", ["Deployment/coredns"])
    return [
        Part(NODES, before=[HurryDns(), prepare], objects=[objects.namespace(NAMESPACE)]),
        Part(SYSTEM, images=[pins.PROOF_IMAGE, *settings.preload], ready=[NodesReady(), dns]),
    ]
