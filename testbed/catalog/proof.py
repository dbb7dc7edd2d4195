"""The smallest pod that takes the path that the tests' pods will take."""

from packaging.version import Version

from testbed.catalog.contracts import Site
from testbed.config import pins
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.core.data import Data


def unanswered(settings: Settings) -> str:
    """Why no claim is made for a pod that asks for GPUs in the device plugin's way, if none is."""
    if settings.gpu_api != "dra":
        return ""
    if settings.scheduler == "kai" and Version(settings.version("kai").partition("-")[0]) < Version("0.17"):
        return "KAI answers one through DRA only from v0.17.0"
    if settings.scheduler == "volcano":
        return "Volcano answers none through DRA"
    is_gated = settings.cluster == "existing" and Version(settings.kubernetes) < Version("1.36")
    return "Kubernetes before 1.36 needs the gate DRAExtendedResource for that" if is_gated else ""


def container(site: Site, name: str, then: str = "true", is_claimed: bool = False) -> Data:
    """Asks for a GPU where there are any. Where they are real, it asks the driver for it."""
    hardware, image = (
        "cpu" if unanswered(site.settings) and not is_claimed else site.settings.hardware,
        pins.PROOF_IMAGE,
    )
    if hardware == "gpu":  # the toolkit puts nvidia-smi into a container, and that needs a C library
        image = f"nvcr.io/nvidia/gpu-operator:{site.settings.version('gpu-operator')}"
    script = f"nvidia-smi -L | grep '^GPU ' && {then}" if hardware == "gpu" else then
    gpu = {} if hardware == "cpu" else {"resources": {"limits": {objects.GPU: 1}}}
    return {"name": name, "image": image, "command": ["sh", "-c", script], **gpu}


def pod_spec(site: Site, then: str = "true", is_claimed: bool = False) -> Data:
    return {
        "containers": [container(site, "proof", then, is_claimed)],
        "terminationGracePeriodSeconds": 0,
        **site.gpu_runtime,
    }


def pod(site: Site, spec: Data, name: str = "proof") -> Data:
    spec = {**spec, "schedulerName": site.scheduler.name, "restartPolicy": "Never"}
    return objects.make("v1", "Pod", name, site.namespace, metadata={"labels": site.scheduler.labels}, spec=spec)
