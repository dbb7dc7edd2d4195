"""What an object's status says."""

from testbed.core import objects
from testbed.core.data import Data, dig

NO_ADDRESS = "is a LoadBalancer with no address. In a cluster of testbed's, `loadBalancer: true` gives it one."


def condition(item: Data, name: str) -> Data:
    conditions = dig(item, "status.conditions", [])
    return next((one for one in conditions if isinstance(one, dict) and one.get("type") == name), {})


def holds(item: Data, name: str) -> bool:
    return condition(item, name).get("status") == "True"


def lacks_address(service: Data) -> bool:
    return dig(service, "spec.type") == "LoadBalancer" and not dig(service, "status.loadBalancer.ingress")


def outcome(item: Data) -> bool | None:
    """Whether a job of any kind says that it has succeeded, or None if it has not ended."""
    said = [
        dig(item, f"status.{path}") for path in ("phase", "state", "state.phase", "jobStatus", "applicationState.state")
    ]
    words = {word.lower() for word in said if isinstance(word, str)}
    words |= {name.lower() for name in ("Complete", "Completed", "Succeeded", "Failed") if holds(item, name)}
    is_tektons_failure = item["kind"].endswith("Run") and condition(item, "Succeeded").get("status") == "False"
    if words & {"failed", "error", "aborted"} or is_tektons_failure:
        return False
    return True if words & {"complete", "completed", "succeeded", "successful"} else None


def _lagging(wanted: int, status: Data, *counts: str) -> str | None:
    if all(status.get(count, 0) == wanted for count in counts):
        return None
    if status.get("replicas", 0) > status.get("updatedReplicas", wanted):
        return "its rollout has not finished"
    return f"{min(status.get(count, 0) for count in counts)} of {wanted} pods are ready"


def _workload_shortfall(item: Data) -> str | None:
    kind, spec, status = item["kind"], item["spec"], item.get("status", {})
    if kind == "CronJob" or (kind == "Job" and (holds(item, "Complete") or spec.get("suspend"))):
        return None
    if kind == "Job":
        return f"it failed: {condition(item, 'Failed').get('message')}" if holds(item, "Failed") else "it is running"
    if kind == "Pod":
        return None if holds(item, "Ready") or status.get("phase") == "Succeeded" else f"it is {status.get('phase')}"
    if "observedGeneration" not in status:
        return "its controller has not seen it yet"
    if kind == "DaemonSet":
        return _lagging(status["desiredNumberScheduled"], status, "updatedNumberScheduled", "numberReady")
    rolls = kind in ("Deployment", "StatefulSet") and not spec.get("paused")
    if partition := dig(spec, "updateStrategy.rollingUpdate.partition"):
        rolls = status.get("updatedReplicas", 0) < spec["replicas"] - partition
    late = _lagging(spec["replicas"], status, "replicas", "readyReplicas", *(["updatedReplicas"] if rolls else []))
    return late and condition(item, "ReplicaFailure").get("message", late)


def is_outdated(item: Data, said: Data | None = None) -> bool:
    """Whether its status, or one of its conditions, is about an earlier generation."""
    seen = dig(item, "status.observedGeneration") if said is None else said.get("observedGeneration")
    return isinstance(seen, int) and seen < item["metadata"].get("generation", 0)


def shortfall(item: Data) -> str | None:
    """Why an object is not Current, as kstatus defines that; but a Job has to complete."""
    if not item:
        return "it does not exist"
    if item["metadata"].get("deletionTimestamp"):
        return "it is being deleted"
    if is_outdated(item):
        return "its controller has not seen it yet"
    if objects.is_workload(item):
        return _workload_shortfall(item)
    for name, bad in (("Stalled", ["True"]), ("Reconciling", ["True"]), ("Ready", ["False", "Unknown"])):
        if (said := condition(item, name)).get("status") in bad:
            return f"{name} is {said['status']}. {said.get('message', '')}".strip()
    return None


def gpus(node: Data) -> int:
    return int(dig(node, "status.allocatable", {}).get(objects.GPU, 0))
