"""The smallest pod that takes the path that the tests' pods will take."""

from testbed.catalog.contracts import Site
from testbed.config import pins
from testbed.core import objects
from testbed.core.data import Data


def container(site: Site, name: str, then: str = "true") -> Data:
    """Asks for a GPU where there are any, and looks for its device where they are real."""
    hardware = site.settings.hardware
    script = f"ls /dev/nvidia[0-9]* && {then}" if hardware == "gpu" else then
    gpu = {} if hardware == "cpu" else {"resources": {"limits": {objects.GPU: 1}}}
    return {"name": name, "image": pins.PROOF_IMAGE, "command": ["sh", "-c", script], **gpu}


def pod_spec(site: Site, then: str = "true") -> Data:
    return {"containers": [container(site, "proof", then)], "terminationGracePeriodSeconds": 0, **site.gpu_runtime}


def pod(site: Site, spec: Data) -> Data:
    spec = {**spec, "schedulerName": site.scheduler.name, "restartPolicy": "Never"}
    return objects.make("v1", "Pod", "proof", site.namespace, metadata={"labels": site.scheduler.labels}, spec=spec)
