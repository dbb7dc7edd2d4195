"""The KAI scheduler."""

from dataclasses import replace

from packaging.version import Version

from testbed.catalog import install
from testbed.catalog.contracts import Scheduler, Site
from testbed.catalog.model import NODES, Chart, Part
from testbed.config.settings import Settings
from testbed.core import objects, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal
from testbed.steps.waits import Reaches, Rollout

NAMESPACE = "kai-scheduler"
_COMPONENTS = ["operator", "admission", "binder", "podgrouper", "podgroupcontroller", "queuecontroller", "scheduler"]
_DEPLOYMENTS = [
    "admission",
    "binder",
    "pod-grouper",
    "podgroup-controller",
    "queue-controller",
    "kai-scheduler-default",
]

# These hooks apply the chart's CRDs and its Config, or see to an older or a departing KAI.
_KNOWN_JOBS = {"crd-upgrader", "kai-config-deployer", "topology-migration", "post-delete-cleanup"}


def _release(settings: Settings) -> tuple[int, ...]:
    return Version(settings.version("kai").partition("-")[0]).release


def scheduler(settings: Settings) -> Scheduler:
    release = _release(settings)
    oldest = (0, 15) if settings.workload == "grove" else (0, 13)
    if release < oldest or release == (0, 20, 1):  # despite its number, v0.20.1 is older than v0.13
        raise Refusal(
            f"versions.kai {settings.version('kai')} is too old for workload {settings.workload}. "
            f"Choose v{oldest[0]}.{oldest[1]}.0 or a later release."
        )
    # v0.15 makes each JobSet a group of one.
    gang = [] if settings.workload == "trainer" and release[:2] == (0, 15) else ["gang"]
    # Grove's suite brings its own queue.
    default = "test" if settings.workload == "grove" else "default-queue"
    queue = dig(settings.values, "kai.defaultQueue.childName", default)
    # The chart makes its queues on the first install only.
    identity = [settings.version("kai"), dig(settings.values, "kai.defaultQueue")]
    labels = {"kai.scheduler/queue": queue}
    return Scheduler("kai-scheduler", parts, queue, [*gang, "topology"], labels, identity=identity, topology=_topology)


def _topology(keys: list[str]) -> list[Data]:
    return [
        objects.make(
            "kai.scheduler/v1alpha1", "Topology", "default", spec={"levels": [{"nodeLabel": key} for key in keys]}
        )
    ]


def _configs(rendered: list[Data]) -> list[Data]:
    """The chart holds only the operator. The rest is in its Config, which a hook may carry inside a ConfigMap."""
    carriers = objects.of_kind(rendered, "ConfigMap")
    return objects.of_kind(rendered, "Config") + [
        config | {objects.ORIGIN: carrier[objects.ORIGIN]}
        for carrier in carriers
        for config in yamlfile.documents(dig(carrier, "data", {}).get("kai-config.yaml", ""), "KAI")
    ]


def _operand_images(configs: list[Data]) -> list[str]:
    services = [dig(section, "service", {}) for config in configs for section in config["spec"].values()]
    return ["{repository}/{name}:{tag}".format(**service["image"]) for service in services if service.get("enabled")]


def _do_the_hooks_work(part: Part, chart: Chart) -> None:
    """Each Job takes seconds to apply what the part can apply itself. A chart with another Job keeps all its hooks."""
    hooks = list(filter(objects.hooks, chart.rendered))
    if {item["metadata"]["name"] for item in filter(objects.is_workload, hooks)} <= _KNOWN_JOBS:
        part.chart = replace(chart, rendered=[one for one in chart.rendered if not objects.hooks(one)], has_hooks=False)
        part.images = install.published_images(part.chart.rendered)
        part.objects += [config | {"metadata": {"name": config["metadata"]["name"]}} for config in _configs(hooks)]


def parts(site: Site) -> list[Part]:
    version = site.settings.version("kai")
    owner = "nvidia" if _release(site.settings) == (0, 13, 0) else "kai-scheduler"
    folder = site.reader.remote_chart(f"oci://ghcr.io/{owner}/kai-scheduler/kai-scheduler", version)
    # KAI's own limits, of 50m to 100m, throttle each start to many seconds.
    resources = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"cpu": "2", "memory": "1Gi"}}
    values: Data = {component: {"resources": resources} for component in _COMPONENTS if site.settings.is_tuned}
    values["topologyMigration"] = {"enabled": False}  # there is no older KAI to migrate from
    if site.settings.cluster != "existing":  # ours goes as a whole
        values["postCleanup"] = {"enabled": False}
    part = install.chart(site, "kai", folder, "kai-scheduler", NAMESPACE, values, [NODES])
    assert part.chart
    operands = _operand_images(_configs(part.chart.rendered))
    if site.settings.is_tuned:
        _do_the_hooks_work(part, part.chart)
    part.images, part.only_controllers = part.images + operands, True
    part.ready += [
        Rollout(NAMESPACE, [f"Deployment/{name}" for name in _DEPLOYMENTS]),
        Reaches("kai.scheduler/v1", "Config", "kai-config", condition="Available"),
    ]
    return [part]
