"""Waits for what is installed."""

from testbed import objects
from testbed.data import Data, dig
from testbed.host import pods
from testbed.host.kube import condition, holds
from testbed.host.steps.context import Pending, Step
from testbed.tasks import Reaches, ReleaseLease, Rollout


def _shortfall(kind: str, workload: Data) -> str | None:
    if not workload:
        return "it does not exist yet"
    if kind == "Job":
        return None if holds(workload, "Complete") else condition(workload, "Failed").get("message", "it is running")
    status = workload.get("status", {})
    if status.get("observedGeneration", 0) < workload["metadata"]["generation"]:
        return "its controller has not seen it yet"
    if kind == "DaemonSet":
        wanted, counts = status["desiredNumberScheduled"], ["updatedNumberScheduled", "numberReady"]
    else:
        wanted, counts = workload["spec"]["replicas"], ["replicas", "updatedReplicas", "readyReplicas"]
    if all(status.get(count, 0) == wanted for count in counts):
        return None
    refused = condition(workload, "ReplicaFailure").get("message")
    return (
        refused
        or f"{min(status.get(count, 0) for count in counts)} of {wanted} pods are ready, and no older one may remain"
    )


def rollout(step: Step, task: Rollout) -> None:
    def rolled_out() -> None:
        names = [workload.split("/") for workload in task.workloads]
        live = {
            (kind, item["metadata"]["name"]): item
            for kind in {kind for kind, _ in names}
            for item in step.kube.all("batch/v1" if kind == "Job" else "apps/v1", kind, task.namespace)
        }
        late = {name: reason for kind, name in names if (reason := _shortfall(kind, live.get((kind, name), {})))}
        if late:
            theirs = [
                pod
                for pod in step.kube.all("v1", "Pod", task.namespace)
                if pod["metadata"]["name"].startswith(tuple(late))
            ]
            raise Pending(
                "; ".join(f"{name}: {reason}" for name, reason in late.items()), pods.worst(step.kube, theirs)
            )

    step.wait(f"the workloads in {task.namespace}", rolled_out)


def reaches(step: Step, task: Reaches) -> None:
    def reached() -> None:
        item = step.kube.get(task.api_version, task.kind, task.name, task.namespace)
        if not item:
            raise Pending("it does not exist")
        if task.field and str(found := dig(item, task.field)).lower() != task.equals.lower():
            raise Pending(f"{task.field} is {found!r}, not {task.equals!r}")
        if not task.field and not holds(item, task.condition):
            raise Pending(f"it is not {task.condition}. {condition(item, task.condition).get('message', '')}")

    step.wait(f"{task.kind} {task.name}", reached)


def release_lease(step: Step, task: ReleaseLease) -> None:
    def released() -> None:
        lease = step.kube.get("coordination.k8s.io/v1", "Lease", task.name, task.namespace)
        if holder := dig(lease, "spec.holderIdentity", "").partition("_")[0]:
            pod = step.kube.get("v1", "Pod", holder, task.namespace)
            if pod and not dig(pod, "metadata.deletionTimestamp"):
                return
            if any(dig(status, "state.running") for status in pods.statuses(pod)):
                raise Pending(f"{holder} is stopping")
            step.kube.delete(objects.make("coordination.k8s.io/v1", "Lease", task.name, task.namespace))

    step.wait("the old leader to go", released)
