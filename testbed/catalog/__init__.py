"""Turns settings into a plan. Nothing here has an effect: it reads through the Reader that it is handed."""

from collections.abc import Callable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from testbed import objects
from testbed.catalog import (
    addons,
    bare,
    cluster,
    fake_nodes,
    gpu_operator,
    grove,
    inference,
    kai,
    sim_gpus,
    trainer,
    volcano,
)
from testbed.catalog.contracts import Parts, Scheduler, Site, Workload
from testbed.data import merged
from testbed.errors import Missing, Refusal
from testbed.model import Part, Plan, Reader
from testbed.settings import Settings

SCHEDULERS: dict[str, Callable[[Settings], Scheduler]] = {
    "default": lambda _: Scheduler("default-scheduler"),
    "kai": kai.scheduler,
    "volcano": volcano.scheduler,
}
WORKLOADS: dict[str, Workload] = {
    "trainer": trainer.WORKLOAD,
    "grove": grove.WORKLOAD,
    "inference": inference.WORKLOAD,
    "none": bare.WORKLOAD,
}
HARDWARE = {"cpu": [], "sim": ["gpu"], "gpu": ["gpu", "real-gpu"]}
CAPABILITIES = ["gang", "topology", "gpu", "real-gpu"]


def capabilities(settings: Settings) -> list[str]:
    return [*SCHEDULERS[settings.scheduler](settings).capabilities, *HARDWARE[settings.hardware]]


def plan(settings: Settings, reader: Reader, base: Path) -> Plan:
    """`base` is the folder that the add-ons' paths start from."""
    scheduler, workload = SCHEDULERS[settings.scheduler](settings), WORKLOADS[settings.workload]
    site = Site(settings, reader, base, scheduler, workload)
    stages: list[list[Parts]] = [
        [cluster.parts],
        [gpu_operator.parts, sim_gpus.parts, fake_nodes.parts, scheduler.parts],
        [workload.parts],
        [addons.parts],
    ]
    parts: list[Part] = []
    missing: list[str] = []
    for stage in stages:
        site = replace(site, earlier=[part.name for part in parts])
        for module in stage:
            try:
                parts += module(site)
            except Missing as error:
                missing += error.things
    if missing:
        raise Missing(missing)
    parts = _in_order(parts)
    _once_each(parts)
    _share_namespaces(parts)
    return Plan(
        cluster.shape(site), parts, scheduler.name, scheduler.queue, capabilities(settings), site.variables, site.notes
    )


def _in_order(parts: list[Part]) -> list[Part]:
    named = {part.name: part for part in parts}
    for part in parts:
        if named[part.name] is not part:
            raise Refusal(f"The name {part.name!r} is used twice in this stack. Rename the add-on.")
    graph = {part.name: [*part.after, *part.pods_after] for part in parts}
    try:
        return [named[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        raise Refusal(f"The add-ons wait for each other: {' > '.join(error.args[1])}. Remove one `after`.") from None


def _once_each(parts: list[Part]) -> None:
    """Two owners of one object would undo each other's work. A namespace may be shared."""
    owners: dict[str, str] = {}
    for part in parts:
        for item in part.objects:
            title, origin = objects.title(item), item.get(objects.ORIGIN, part.name)
            if title in owners and item["kind"] != "Namespace":
                raise Refusal(f"{title} is defined twice, by {owners[title]} and by {origin}. Keep one.")
            owners[title] = origin


def _share_namespaces(parts: list[Part]) -> None:
    """Each part applies the whole namespace, or a bare copy would strip another part's labels."""
    namespaces = [item for part in parts for item in objects.of_kind(part.objects, "Namespace")]
    for item in namespaces:
        item.update(merged(*(other for other in namespaces if objects.title(other) == objects.title(item))))
