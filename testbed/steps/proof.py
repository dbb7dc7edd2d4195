"""Ready means proven: a pod goes the way that the tests' pods will go."""

import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

from testbed.core import labels, objects, pods
from testbed.core.data import Data, dig, merged, walk
from testbed.core.errors import ApiError, Failure
from testbed.core.pending import Pending, refusal
from testbed.core.pods import Trouble
from testbed.core.status import holds, outcome
from testbed.steps.task import Task

if TYPE_CHECKING:
    from testbed.steps.context import Step


# The kinds that run to an end, and say how. One may have stages whose pods do not exist yet.
_JOBS = re.compile(r"(?!Cron|Scaled|Scheduled)\w*(Job|JobSet|Run|Workflow|SparkApplication|AppWrapper)")
# How long an object of any other custom kind gets to start its next pod.
_QUIET_SECONDS = 3
# What controllers make beside pods, under names that the next proof needs again.
_BY_PRODUCTS = ("ConfigMap", "Secret", "Service")


def _is_the_proofs(step: "Step", live: Data) -> bool:
    return step.owns(live) and bool(labels.annotation(live, labels.PROOF))


def _submit(step: "Step", item: Data) -> Data:
    for holder in (one for one in walk(item.get("spec")) if isinstance(one, dict)):
        holder.pop("ttlSecondsAfterFinished", None)  # or it could fail and go unseen
    try:
        return step.kube.create(step.marked(merged(item, {"metadata": {"annotations": {labels.PROOF: step.part}}})))
    except ApiError as error:
        if error.code == 409 and (live := step.kube.find(item)) and _is_the_proofs(step, live):
            return live  # only the answer was lost
        raise Pending("", refusal(error)) from None


def _by_products(step: "Step", made: list[Data]) -> Iterator[Data]:
    places = {dig(one, "metadata.namespace", "") for one in made if objects.is_custom(one)}
    for kind, place in product(_BY_PRODUCTS, places - {""}):
        with suppress(ApiError):  # a guest may have no right to list them, and they are collected in the end
            yield from step.kube.all("v1", kind, place, brief=True)


def _remove(step: "Step", made: list[Data]) -> None:
    """The garbage collector takes up to 30 s to learn of a new kind, so it is not waited for."""
    lines = step.wait("the API server", lambda: list(map(step.kube.lineage, step.kube.pods_of(made))))
    kinds = {(one["apiVersion"], one["kind"], dig(one, "metadata.namespace", "")) for line in lines for one in line}
    going, deleted = made, set[str]()
    # One level at a time: a controller that has not yet seen its own object go makes the children again.
    while going:
        step.delete(going[::-1], at_once=True)
        deleted |= {item["metadata"]["uid"] for item in going}
        listed = step.wait(
            "the API server", lambda: [one for kind in kinds for one in step.kube.all(*kind, brief=True)]
        )
        listed += _by_products(step, made)
        orphans = (one for one in listed if (owners := objects.owners(one)) and owners <= deleted)
        going = [one for one in orphans if one["metadata"]["uid"] not in deleted]


def _latest_warning(step: "Step", namespace: str) -> str:
    warnings = [event for event in step.kube.all("v1", "Event", namespace) if event.get("type") == "Warning"]
    latest = max(warnings, key=lambda event: int(event["metadata"]["resourceVersion"]), default={})
    return str(latest.get("message", ""))


def _has_run(pod: Data, phase: str) -> bool:
    if phase == "Running":
        return holds(pod, "Ready")
    # The phase follows a second or two later, when the kubelet has cleared up.
    return {dig(one, "state.terminated.exitCode") for one in dig(pod, "status.containerStatuses", [])} == {0}


def _is_proven(made: list[Data], found: list[Data], phase: str) -> bool:
    """A Job needs all its completions, and may have failed pods on the way."""
    jobs = {one["metadata"]["uid"]: one["spec"] for one in made if objects.is_a(one, "batch", "Job")}
    missing = {uid: spec.get("completions") or spec.get("parallelism") or 1 for uid, spec in jobs.items()}
    for pod in found:
        if owners := objects.owners(pod) & set(jobs):
            missing[owners.pop()] -= _has_run(pod, phase)
        elif not _has_run(pod, phase):
            return False
    return all(count <= 0 for count in missing.values())


@dataclass(frozen=True)
class Prove(Task):
    """Create objects, see the pods that descend from them succeed (or, for a service, run), and remove them."""

    objects: list[Data]
    namespace: str
    scheduler: str = ""
    phase: str = "Succeeded"
    # Whether its pods are known to be all that there will be, so that its controller's verdict need not be awaited.
    has_one_stage: bool = False

    def run(self, step: "Step") -> None:
        wanted = self._make_way(step)
        made = [step.wait(f"{objects.title(item)} to be accepted", partial(_submit, step, item)) for item in wanted]

        is_judged, seen_at = self.phase == "Succeeded" and not self.has_one_stage, dict[str, float]()
        custom = [one for one in made if objects.is_custom(one) and is_judged]
        jobs = {one["metadata"]["uid"] for one in custom if _JOBS.fullmatch(one["kind"])}

        def ran() -> list[Data]:
            found, now = step.kube.pods_of(made), [step.kube.refresh(one) or one for one in made]
            trouble = pods.worst(step.kube.logs, found)
            for item in (one for one in now if outcome(one) is False and not objects.is_a(one, "", "Pod")):
                raise Pending("", Trouble(f"{objects.title(item)} has failed. {trouble.reason if trouble else ''}", 0))
            unfinished = [one for one in now if one["metadata"]["uid"] in jobs and not outcome(one)]
            rest = [pod for pod in found if jobs.isdisjoint(one["metadata"]["uid"] for one in step.kube.lineage(pod))]
            if unfinished or not (_is_proven(made, rest, self.phase) and (found or jobs)):
                state = ", ".join(f"pod {pod['metadata']['name']} is {dig(pod, 'status.phase')}" for pod in found)
                late = "".join(f"{objects.title(one)} has not succeeded. " for one in unfinished)
                raise Pending(f"{late}{state or 'it has no pod yet'}. {_latest_warning(step, self.namespace)}", trouble)
            for pod in rest if custom else []:
                is_customs = any(map(objects.is_custom, step.kube.lineage(pod)))
                since = seen_at.setdefault(pod["metadata"]["uid"], time.monotonic())
                if is_customs and time.monotonic() - since < _QUIET_SECONDS:
                    raise Pending("its controller may start another pod")
            return [pod for pod in found if _has_run(pod, self.phase)]

        for pod in step.wait(f"the proof, {objects.title(self.objects[-1])}", ran):
            name, scheduler, node = pod["metadata"]["name"], pod["spec"]["schedulerName"], pod["spec"]["nodeName"]
            if step.nodes and node not in step.nodes:
                raise Failure(f"The proof's pod {name} was placed on the fake node {node}. Remove its toleration.")
            if self.scheduler and scheduler != self.scheduler:
                raise Failure(
                    f"The proof's pod {name} was placed by {scheduler}, not {self.scheduler}. Check `values`."
                )
        _remove(step, made)

    def _make_way(self, step: "Step") -> list[Data]:
        """Removes a failed proof, which was left for `diagnose`. Returns the objects to make."""
        found = step.wait("the API server", lambda: [(item, step.kube.find(item)) for item in self.objects])
        shared = [item for item, live in found if live and not _is_the_proofs(step, live)]
        if taken := [item for item in shared if not objects.is_a(item, "", "Namespace")]:
            raise Failure(f"{objects.title(taken[0])} exists, and is not the proof's. Wait for it to go, or rename it.")
        _remove(step, [live for item, live in found if live and item not in shared])
        return [item for item in self.objects if item not in shared]
