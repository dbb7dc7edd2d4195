"""Puts a part's objects and chart into the cluster."""

from dataclasses import dataclass, field

from testbed.core import objects, order, patching, pods
from testbed.core.data import Data, digest
from testbed.objects import apply, drift, inventory, releases
from testbed.objects.delete import delete
from testbed.state.records import ReleaseEntry
from testbed.steps.context import Step
from testbed.steps.task import Task


def _contents(step: Step) -> dict[str, str]:
    """The digest of what each of the part's ConfigMaps and Secrets holds now."""
    configs = {key: one for key, one in step.inventory.objects.items() if one.is_read}
    found = step.wait("its settings", lambda: step.live(configs))
    return {key: digest(item.get("data"), item.get("binaryData")) for key, item in found.items()}


def _restart_readers(step: Step, before: dict[str, str], old_pods: list[Data]) -> None:
    """A program reads its settings once, so the pods of any part that read a changed one start again."""
    now, entries = _contents(step), step.inventory.objects
    changed = {key for key, one in now.items() if {before.get(key, one), entries[key].content or one} != {one}}
    declared = inventory.everything(inventory.of_all(step.environment)) if changed else {}
    stale = []
    for pod in old_pods:
        if any(f"/{kind}/{pod['metadata']['namespace']}/{name}" in changed for kind, name in pods.reads(pod)):
            lineage = step.kube.lineage(pod)
            is_declared = any(objects.key(one) in declared for one in lineage)
            if is_declared and not any(map(objects.runs_once, lineage[:-1] or lineage)):
                stale.append(pod)
                if objects.key(owner := next(filter(objects.is_workload, lineage))) not in entries:
                    step.watch([owner])
    delete(step, stale, may_go=lambda pod: step.owns(pod) or not step.is_shared)  # CoreDNS's are not ours
    for key, content in now.items():
        entries[key].content = content


def _apply(step: Step, items: list[Data], ignored: dict[str, list[str]]) -> None:
    if items:
        step.kube.scope(items)
        wanted, kept = (
            apply.digests(items),
            step.wait("the API server", lambda: drift.ignored(step.kube, items, ignored)),
        )
        for item in items:
            patching.apply(item, kept.get(objects.key(item), []))
        apply.apply(step, step.inventory, items, wanted)


@dataclass(frozen=True)
class Prepare(Task):
    """Apply namespaces and CRDs, which need no image and no other part."""

    objects: list[Data]
    ignored: dict[str, list[str]] = field(default_factory=dict)

    def run(self, step: Step) -> None:
        _apply(step, self.objects, self.ignored)
        for crd in filter(objects.is_crd, self.objects):
            step.kube.wake(crd)


@dataclass(frozen=True)
class Install(Task):
    """Make the cluster hold all of a part. Custom resources come after the chart, which may define or admit them."""

    objects: list[Data]
    chart: Data | None
    # By an object's key, the paths at which it keeps its live values.
    ignored: dict[str, list[str]] = field(default_factory=dict)

    def run(self, step: Step) -> None:
        held, before = step.inventory, _contents(step)
        old_pods = [pod for place in {key.split("/")[2] for key in before} for pod in step.kube.all("v1", "Pod", place)]
        held.watched = {}
        release_now = self.chart and (self.chart["release"], self.chart["namespace"])
        if held.release.name and (held.release.name, held.release.namespace) != release_now:
            held.former_releases.append(held.release)
            held.release = ReleaseEntry()
        later = [item for item in self.objects if self.chart and order.rank(item) == order.CUSTOM]
        _apply(step, [item for item in self.objects if not later or order.rank(item) != order.CUSTOM], self.ignored)
        made = releases.install(step, held, self.chart, self.ignored) if self.chart else []
        _apply(step, later, self.ignored)
        inventory.keep_only(held, [*self.objects, *made])
        for key, entry in held.objects.items():
            entry.ignored = self.ignored.get(key, [])
        _restart_readers(step, before, old_pods)
        inventory.save(step.environment, held)
