"""What to install. Nothing here has an effect: it reads through the Reader that it is handed.

A scheduler or a workload is the module of its name. Listing that name in the settings registers it.
"""

from importlib import import_module
from typing import get_args

from packaging.version import Version

from testbed.catalog import proof
from testbed.catalog.contracts import Features, Scheduler, Workload
from testbed.catalog.hardware import dra
from testbed.config.settings import Settings

SCHEDULERS: list[str] = list(get_args(Settings.model_fields["scheduler"].annotation))
WORKLOADS: list[str] = list(get_args(Settings.model_fields["workload"].annotation))
HARDWARE = {"cpu": [], "sim": ["gpu"], "gpu": ["gpu", "real-gpu"]}
CAPABILITIES = ["gang", "topology", "gpu", "real-gpu", "dra", "resource-sharing", "auto-mnnvl"]


def scheduler(settings: Settings) -> Scheduler:
    found: Scheduler = import_module(f"{__name__}.schedulers.{settings.scheduler}").scheduler(settings)
    return found


def workload(name: str) -> Workload:
    found: Workload = import_module(f"{__name__}.workloads.{name}").WORKLOAD
    return found


def features(settings: Settings, kubernetes: Version) -> dict[str, Features]:
    """What they need of Kubernetes itself, by the setting that asks for it."""
    wanted = {f"scheduler {settings.scheduler}": scheduler(settings).features}
    return wanted | ({"gpuApi dra": dra.features(kubernetes)} if settings.gpu_api == "dra" else {})


def capabilities(settings: Settings) -> list[str]:
    own = workload(settings.workload).capabilities(settings)
    return [
        *scheduler(settings).capabilities,
        *([] if proof.unanswered(settings) else HARDWARE[settings.hardware]),
        *(["dra"] if settings.gpu_api == "dra" else []),
        *own,
    ]
