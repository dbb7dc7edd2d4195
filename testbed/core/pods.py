"""Says what is wrong with a pod."""

from collections.abc import Callable
from dataclasses import dataclass

from testbed.core.data import Data, dig, walk
from testbed.core.errors import tail
from testbed.core.status import condition, holds

# Reads the last lines of a pod's container, or of its previous run.
Logs = Callable[[Data, str, int, bool], str]

_STUCK = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "CreateContainerConfigError")
# Controllers commonly restart a few times while their webhooks and certificates come up.
_TOLERATED_RESTARTS = 3


@dataclass(frozen=True)
class Trouble:
    reason: str
    # How many seconds of this are worth waiting out, or None if it may well pass.
    patience: float | None = None


def statuses(pod: Data) -> list[Data]:
    return [*dig(pod, "status.initContainerStatuses", []), *dig(pod, "status.containerStatuses", [])]


def restart_count(pod: Data) -> int:
    return sum(one["restartCount"] for one in statuses(pod))


def is_crashing(pod: Data) -> bool:
    """Whether a container has exited with an error, and its kubelet is to start it again."""
    ends = [
        dig(one, "state.terminated") or dig(one, "lastState.terminated") for one in statuses(pod) if not one["ready"]
    ]
    return dig(pod, "status.phase") != "Failed" and any(dig(end, "exitCode") for end in ends)


def _is_unplaced(pod: Data) -> bool:
    return condition(pod, "PodScheduled").get("status") == "False"


def is_starting(pod: Data) -> bool:
    is_over = dig(pod, "status.phase") in ("Succeeded", "Failed") or dig(pod, "metadata.deletionTimestamp")
    is_stuck = any(dig(one, "state.waiting.reason") in _STUCK for one in statuses(pod))
    return not (
        _is_unplaced(pod) or is_over or is_stuck or holds(pod, "Ready") or restart_count(pod) or is_crashing(pod)
    )


def reads(pod: Data) -> set[tuple[str, str]]:
    """The kind and name of each ConfigMap and Secret that a pod, or a template of one, takes in."""
    kinds = {"configMap": "ConfigMap", "configMapRef": "ConfigMap", "configMapKeyRef": "ConfigMap"}
    kinds |= {"secret": "Secret", "secretRef": "Secret", "secretKeyRef": "Secret"}
    return {
        (kinds[key], str(reference.get("name") or reference.get("secretName")))
        for holder in walk(pod.get("spec"))
        if isinstance(holder, dict)
        for key, reference in holder.items()
        if key in kinds and isinstance(reference, dict)
    }


def trouble(logs: Logs, pod: Data, restarts: int = _TOLERATED_RESTARTS) -> Trouble | None:
    name = f"pod {pod['metadata']['namespace']}/{pod['metadata']['name']}"
    failed = dig(pod, "status.phase") == "Failed"
    for status in statuses(pod):
        waiting = dig(status, "state.waiting", {})
        if waiting.get("reason") in _STUCK:
            return Trouble(
                f"{name} cannot start {status['image']}: {waiting['reason']}: {waiting.get('message', '')}", 20
            )
        ended = dig(status, "state.terminated") or dig(status, "lastState.terminated", {})
        if ended.get("exitCode") and (failed or (status["restartCount"] >= restarts and not status["ready"])):
            log = tail(ended.get("message") or logs(pod, status["name"], 10, "terminated" not in status["state"]))
            return Trouble(f"{name} exited with status {ended['exitCode']} ({ended.get('reason')}):\n{log}", 15)
    if failed:
        return Trouble(f"{name} failed: {dig(pod, 'status.message', '')}", 15)
    if _is_unplaced(pod):
        message = condition(pod, "PodScheduled").get("message", "")
        return Trouble(f"{name} cannot be scheduled: {message}", 45 if "insufficient" in message.lower() else None)
    return None


def _revision(pod: Data) -> tuple[str, str]:
    return dig(pod, "metadata.generateName", ""), dig(pod, "metadata.labels.controller-revision-hash", "")


def worst(logs: Logs, pods: list[Data], restarts: int = _TOLERATED_RESTARTS) -> Trouble | None:
    """Looks at the newest pod of each workload, since an older one may be what an update is replacing.

    Its like that has found no node counts too: of several replicas, any may be the one that does not fit.
    """
    newest, present = {}, [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]
    for pod in sorted(present, key=lambda pod: pod["metadata"]["creationTimestamp"]):
        metadata = pod["metadata"]
        template = dig(metadata, "labels.pod-template-hash", "")
        newest[metadata.get("generateName", metadata["name"]).replace(template, "")] = pod
    current = set(map(_revision, newest.values()))
    unplaced = [pod for pod in present if _is_unplaced(pod) and _revision(pod) in current]
    troubles = [found for pod in [*newest.values(), *unplaced] if (found := trouble(logs, pod, restarts))]
    return min(troubles, key=lambda found: found.patience or float("inf"), default=None)
