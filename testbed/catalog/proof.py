"""The smallest pod that takes the path that the tests' pods will take."""

from testbed.catalog.contracts import Site
from testbed.config import pins
from testbed.core import objects
from testbed.core.data import Data


def container(site: Site, name: str, then: str = "true") -> Data:
    """Asks for a GPU where there are any. Where they are real, it asks the driver for it."""
    hardware, image = site.settings.hardware, pins.PROOF_IMAGE
    if hardware == "gpu":  # the toolkit puts nvidia-smi into a container, and that needs a C library
        image = f"nvcr.io/nvidia/gpu-operator:{site.settings.version('gpu-operator')}"
    script = f"nvidia-smi -L | grep '^GPU ' && {then}" if hardware == "gpu" else then
    gpu = {} if hardware == "cpu" else {"resources": {"limits": {objects.GPU: 1}}}
    return {"name": name, "image": image, "command": ["sh", "-c", script], **gpu}


def pod_spec(site: Site, then: str = "true") -> Data:
    return {"containers": [container(site, "proof", then)], "terminationGracePeriodSeconds": 0, **site.gpu_runtime}


def pod(site: Site, spec: Data) -> Data:
    spec = {**spec, "schedulerName": site.scheduler.name, "restartPolicy": "Never"}
    return objects.make("v1", "Pod", "proof", site.namespace, metadata={"labels": site.scheduler.labels}, spec=spec)
