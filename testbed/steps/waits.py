"""Waits for what is installed."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from testbed.core import labels, objects, pods, status
from testbed.core.data import Data, dig, digest
from testbed.core.errors import ApiError
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.steps.task import Task

if TYPE_CHECKING:
    from testbed.state.records import Entry
    from testbed.steps.context import Step


def _is_stranded(workload: Data, pod: Data) -> bool:
    """Whether a pod has an old template, and its controller will never replace it."""
    strategy = dig(workload, "spec.updateStrategy", {})
    is_left = strategy.get("type") == "OnDelete"
    if workload["kind"] == "StatefulSet":
        is_old = labels.label(pod, "controller-revision-hash") != dig(workload, "status.updateRevision")
        is_stuck = not status.holds(pod, "Ready") and not dig(strategy, "rollingUpdate.partition")
        return is_old and (is_left or is_stuck)
    current = dig(workload, "metadata.annotations", {}).get("deprecated.daemonset.template.generation")
    return bool(workload["kind"] == "DaemonSet" and is_left and labels.label(pod, "pod-template-generation") != current)


def _without_pods(workload: Data, own: list[Data]) -> str | None:
    """A status outlives the pods that it counts, until the controller next looks."""
    wanted = dig(workload, "spec.replicas", dig(workload, "status.desiredNumberScheduled", 0))
    ready = sum(status.holds(pod, "Ready") and not dig(pod, "metadata.deletionTimestamp") for pod in own)
    return f"{ready} of {wanted} pods are ready" if ready < wanted else None


class _Crashes:
    """A server may exit until what it needs has started, so only a crash after that counts."""

    def __init__(self, step: "Step") -> None:
        self._step, self._excused, self._told, self._restarted = step, dict[str, int](), set[str](), set[str]()

    def counting(self, late: list[Data]) -> list[Data]:
        """Those of the pods whose trouble counts."""
        step, crashing = self._step, list(filter(pods.is_crashing, late))
        for pod in (pod for pod in crashing if pods.restart_count(pod) and _workload_name(pod) not in self._told):
            self._told.add(_workload_name(pod))
            if trouble := pods.trouble(step.kube.logs, pod, restarts=0):
                step.say("note: " + " ".join(trouble.reason.split()))
        is_starting = any(pods.is_starting(pod) and _workload_name(pod) not in self._told for pod in late)
        if step.are_others_at_work(bool(crashing) and not is_starting) or is_starting:
            self._excused |= {pod["metadata"]["uid"]: pods.restart_count(pod) for pod in crashing}
            return [pod for pod in late if pod not in crashing]
        excused = [pod for pod in crashing if self._excused.get(pod["metadata"]["uid"]) == pods.restart_count(pod)]
        # A new pod need not sit out a back-off of minutes.
        again = [pod for pod in excused if pods.restart_count(pod) > 2 and _workload_name(pod) not in self._restarted]
        self._restarted |= set(map(_workload_name, again))
        step.delete(
            [
                pod
                for pod in again
                if dig(pod, "spec.restartPolicy") == "Always" and objects.owners(pod) and step.may_mend
            ]
        )
        return [pod for pod in late if pod not in excused]


class _Mounts:
    """A controller that has made its own certificate looks for the file ever more seldom, so that must come at once."""

    def __init__(self, step: "Step") -> None:
        self._kube, self._seen = step.kube, dict[str, str]()

    def refresh(self, late: list[Data]) -> None:
        """The kubelet mounts a pod's Secrets anew when its annotations change."""
        readers = [pod for pod in late if any(kind == "Secret" for kind, _ in pods.reads(pod))]
        versions = {
            (place, "Secret", one["metadata"]["name"]): one["metadata"]["resourceVersion"]
            for place in {pod["metadata"]["namespace"] for pod in readers}
            for one in self._kube.all("v1", "Secret", place, brief=True)
        }
        for pod in readers:
            now = digest([versions.get((pod["metadata"]["namespace"], *one)) for one in sorted(pods.reads(pod))])
            if self._seen.setdefault(uid := pod["metadata"]["uid"], now) != now:
                self._seen[uid] = now
                with suppress(ApiError):  # the kubelet's own round follows
                    self._kube.amend(pod, {"annotations": {labels.SECRETS: now}})


def _workload_name(pod: Data) -> str:
    return str(dig(pod, "metadata.generateName", pod["metadata"]["name"]))


def _let_expire(step: "Step", entry: "Entry", job: Data) -> None:
    if (ttl := labels.annotation(job, objects.TTL)) and status.holds(job, "Complete") and not objects.may_vanish(job):
        entry.may_vanish = True
        step.save()
        step.kube.amend(job, {}, spec={"ttlSecondsAfterFinished": int(ttl)})


def _wait_for(step: "Step", what: str, entries: dict[str, "Entry"], is_tuned: bool = False) -> None:
    crashes, mounts = _Crashes(step), _Mounts(step)

    def current() -> None:
        found = step.live(entries)
        workloads = {key: item for key, item in found.items() if objects.is_workload(item)}
        owned: dict[str, list[Data]] = {}
        for pod in step.kube.pods_of(list(workloads.values())):
            for owner in step.kube.lineage(pod):
                owned.setdefault(objects.key(owner), []).append(pod)
        late = {}
        for key, entry in entries.items():
            item, own = found.get(key, {}), owned.get(key, [])
            for pod in own if dig(item, "status.observedGeneration") and not status.is_outdated(item) else []:
                if step.may_mend and _is_stranded(item, pod) and not dig(pod, "metadata.deletionTimestamp"):
                    step.delete([pod])
            _let_expire(step, entry, item)
            stays_old = not step.may_mend and dig(item, "spec.updateStrategy.type") == "OnDelete"
            is_idle = entry.runs_pods and dig(item, "spec.replicas") == 0
            reason = (
                "it is scaled to zero"
                if is_idle
                else (not stays_old and status.shortfall(item))
                or ((own or key in workloads) and _without_pods(item, own))
            )
            if reason and (item or not entry.may_vanish):
                late[key] = f"{objects.title(objects.named_by(key, entry.api_version))}: {reason}"
        if late:
            reason, late_pods = "; ".join(late.values()), [pod for key in late for pod in owned.get(key, [])]
            mounts.refresh(late_pods if is_tuned else [])
            trouble = pods.worst(step.kube.logs, crashes.counting(late_pods))
            if any(status.holds(found[key], "Failed") for key in late if key in workloads):
                raise Pending("", Trouble(f"{reason}. {trouble.reason if trouble else ''}", 0))
            # A Job's pod that failed is retried, until the Job itself gives up.
            is_retried = trouble and "exited" in trouble.reason and all("batch/Job/" in key for key in late)
            raise Pending(reason, Trouble(trouble.reason) if trouble and is_retried else trouble)

    step.wait(what, current)
    step.are_others_at_work(is_stuck=False)


@dataclass(frozen=True)
class Current(Task):
    """Wait until the part's workloads and custom resources are as they are now declared."""

    # Whether the cluster gives LoadBalancer Services their addresses.
    has_balancer: bool = False
    is_tuned: bool = False

    def run(self, step: "Step") -> None:
        held = step.inventory.watched | step.inventory.objects
        named = {key: objects.named_by(key, entry.api_version) for key, entry in held.items()}
        judged = {key: held[key] for key, item in named.items() if objects.is_workload(item) or objects.is_custom(item)}
        _wait_for(step, "it to be ready", judged, self.is_tuned)
        balancers = {key: entry for key, entry in held.items() if entry.is_balancer}

        def addressed() -> None:
            for service in filter(status.lacks_address, step.live(balancers).values()):
                if self.has_balancer:
                    raise Pending(f"{objects.title(service)} has none")
                step.say(f"note: {objects.title(service)} {status.NO_ADDRESS}")

        step.wait("addresses", addressed)


@dataclass(frozen=True)
class Rollout(Task):
    """Wait for workloads that another has made, given as `Kind/name`. From then on they count as the part's."""

    namespace: str
    workloads: list[str]

    def run(self, step: "Step") -> None:
        pairs = [workload.split("/") for workload in self.workloads]
        named = [objects.make("apps/v1", kind, name, self.namespace) for kind, name in pairs]
        _wait_for(step, f"the workloads in {self.namespace}", step.watch(named))


@dataclass(frozen=True)
class Reaches(Task):
    """Wait until an object's condition is True, or a field has a value."""

    api_version: str
    kind: str
    name: str
    namespace: str = ""
    condition: str = "Ready"
    field: str = ""
    equals: str = ""

    def run(self, step: "Step") -> None:
        def reached() -> None:
            item = step.kube.get(self.api_version, self.kind, self.name, self.namespace)
            if not item:
                raise Pending("it does not exist")
            said = status.condition(item, self.condition)
            if status.is_outdated(item) or (not self.field and status.is_outdated(item, said)):
                raise Pending("its controller has not seen it yet")
            if self.field and str(found := dig(item, self.field)).lower() != self.equals.lower():
                raise Pending(f"{self.field} is {found!r}, not {self.equals!r}")
            if not self.field and said.get("status") != "True":
                raise Pending(f"it is not {self.condition}. {said.get('message', '')}")

        step.wait(f"{self.kind} {self.name}", reached)


@dataclass(frozen=True)
class ReleaseLease(Task):
    """Free the lease of a leader that is stopping or gone, so that its successor gets it at the first try."""

    namespace: str
    name: str

    def run(self, step: "Step") -> None:
        holder = ""

        def released() -> None:
            nonlocal holder
            lease = step.kube.get("coordination.k8s.io/v1", "Lease", self.name, self.namespace)
            holder = (named := dig(lease, "spec.holderIdentity", "").partition("_")[0]) or holder
            pod = step.kube.get("v1", "Pod", holder, self.namespace) if holder else {}
            if not holder or (pod and not dig(pod, "metadata.deletionTimestamp")):
                return
            if named:  # it is a pod of ours, whose controllers have been told to stop
                step.kube.delete(lease)
            if any(dig(one, "state.running") for one in pods.statuses(pod)):
                raise Pending(f"{holder} is stopping, and may take the lease again")

        step.wait("the old leader to go", released, interval=0.1)
