"""The Volcano scheduler."""

from packaging.version import Version

from testbed.catalog import install
from testbed.catalog.contracts import Scheduler, Site
from testbed.catalog.model import NODES, Part
from testbed.config.settings import Settings
from testbed.core.errors import Refusal
from testbed.steps.waits import Reaches

QUEUE = "default"


def scheduler(settings: Settings) -> Scheduler:
    if settings.workload == "grove" and Version(settings.version("volcano").partition("-")[0]) < Version("1.14"):
        raise Refusal("Grove needs sub-groups, which Volcano has from 1.14.0. Raise versions.volcano.")
    # No topology: its plugin for that is off by default.
    return Scheduler(
        "volcano", parts, QUEUE, ["gang"], pod_group_policy={"volcano": {}}, identity=settings.version("volcano")
    )


def parts(site: Site) -> list[Part]:
    version = site.settings.version("volcano")
    folder = site.reader.remote_chart("https://volcano-sh.github.io/helm-charts/volcano", version)
    values = {"basic": {"image_pull_policy": "IfNotPresent"}}
    part = install.chart(site, "volcano", folder, "volcano", "volcano-system", values, [NODES])
    part.only_controllers = True
    # No Deployment has a probe. The scheduler makes this queue through the webhook, so it vouches for all three.
    part.ready.append(Reaches("scheduling.volcano.sh/v1beta1", "Queue", QUEUE, field="status.state", equals="Open"))
    return [part]
