"""GPUs that are advertised but absent, so that a laptop runs the same manifests as a GPU host."""

from testbed.catalog.contracts import Site
from testbed.catalog.hardware import dra
from testbed.catalog.model import NODES, Part
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.steps.nodes import AdvertiseGpus


def count(settings: Settings) -> int:
    return (settings.gpus or 2) if settings.hardware == "sim" else 0


def labels(gpus: int) -> dict[str, str]:
    """Those that the GPU Operator gives a node."""
    facts = {"present": "true", "product": dra.SIM_PRODUCT, "count": gpus, "memory": dra.SIM_MEMORY_GIB * 1024}
    return {f"{objects.GPU}.{name}": str(value) for name, value in facts.items() if gpus}


def parts(site: Site) -> list[Part]:
    if not (gpus := count(site.settings)):
        return []
    runtime_class = objects.make("node.k8s.io/v1", "RuntimeClass", "nvidia", handler="runc")
    if site.settings.gpu_api == "dra":
        return [Part("sim-gpus", [NODES], objects=[runtime_class]), dra.simulated(site, gpus)]
    return [Part("sim-gpus", [NODES], objects=[runtime_class], ready=[AdvertiseGpus(gpus)])]
