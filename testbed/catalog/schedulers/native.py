"""Kubernetes' own scheduler, with its gang scheduling turned on."""

import re

from packaging.version import Version

from testbed.catalog.contracts import Features, Scheduler, Site
from testbed.catalog.model import Part
from testbed.config import pins
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.steps.proof import Prove

_API, _SINCE = "scheduling.k8s.io/v1beta1", Version("1.37")


def _makes_groups(settings: Settings) -> bool:
    """Whether the workload may make a PodGroup for its pods. Only its source tells for sure."""
    release = re.fullmatch(r"v(\d+\.\d+)\.\d+.*", settings.source or pins.SOURCES["trainer"])
    is_early_trainer = settings.workload == "trainer" and release and Version(release[1]) < Version("2.4")
    return not (is_early_trainer or settings.workload == "grove")


def scheduler(settings: Settings) -> Scheduler:
    gates = ["GenericWorkload", "TopologyAwareWorkloadScheduling"]
    gates += ["DRAWorkloadResourceClaims"] if settings.gpu_api == "dra" else []
    capabilities = ["gang", "topology"] if _makes_groups(settings) else []
    return Scheduler("default-scheduler", parts, capabilities=capabilities, features=Features(gates, [_API], _SINCE))


def parts(site: Site) -> list[Part]:
    """A gang of two shows that the API is served, and that the scheduler knows it."""
    if site.settings.workload == "grove":
        site.notes.append("Grove makes no PodGroup for the default scheduler, so its pods are not gangs.")
    group = objects.make(
        _API, "PodGroup", "gang-proof", site.namespace, spec={"schedulingPolicy": {"gang": {"minCount": 2}}}
    )
    spec = {
        "containers": [{"name": "proof", "image": pins.PROOF_IMAGE, "command": ["true"]}],
        "restartPolicy": "Never",
        "schedulingGroup": {"podGroupName": "gang-proof"},
    }
    pods = [objects.make("v1", "Pod", f"gang-proof-{index}", site.namespace, spec=spec) for index in range(2)]
    return [Part("native", site.earlier, ready=[Prove([group, *pods], site.namespace)])]
