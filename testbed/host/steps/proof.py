"""Ready means proven: a pod goes the way that the tests' pods will go."""

from testbed import objects
from testbed.data import Data, dig
from testbed.errors import Failure
from testbed.host import pods
from testbed.host.kube import holds
from testbed.host.steps.apply import submit
from testbed.host.steps.context import Pending, Step
from testbed.tasks import Prove


def _pods(step: Step, task: Prove) -> list[Data]:
    """The pods that are named after the proof's objects, as controllers name them."""
    prefixes = tuple(f"{item['metadata']['name']}-" for item in task.objects)
    return [
        pod for pod in step.kube.all("v1", "Pod", task.namespace) if f"{pod['metadata']['name']}-".startswith(prefixes)
    ]


def _lineage(step: Step, item: Data) -> list[Data]:
    """An object's owners, the topmost first, and then the object."""
    for owner in dig(item, "metadata.ownerReferences", []):
        if found := step.kube.get(
            owner["apiVersion"], owner["kind"], owner["name"], dig(item, "metadata.namespace", "")
        ):
            return [*_lineage(step, found), item]
    return [item]


def _remove(step: Step, task: Prove) -> None:
    def gone() -> None:
        # The garbage collector takes up to 30 s to learn of a new kind, so it is not waited for.
        made = [pod | {"apiVersion": "v1", "kind": "Pod"} for pod in _pods(step, task)]
        for item in [*reversed(task.objects), *(one for pod in made for one in _lineage(step, pod))]:
            step.kube.delete(item)
        left = [objects.title(item) for item in task.objects if step.kube.get(*_identity(item))]
        if left := left + [f"pod {pod['metadata']['name']}" for pod in _pods(step, task)]:
            raise Pending(f"{', '.join(left)} remains")

    step.wait("the proof to be removed", gone, interval=0.1)


def _identity(item: Data) -> tuple[str, str, str, str]:
    return item["apiVersion"], item["kind"], item["metadata"]["name"], dig(item, "metadata.namespace", "")


def _latest_warning(step: Step, namespace: str) -> str:
    warnings = [event for event in step.kube.all("v1", "Event", namespace) if event.get("type") == "Warning"]
    return str(
        max(warnings, key=lambda event: int(event["metadata"]["resourceVersion"]), default={}).get("message", "")
    )


def _has_run(pod: Data, phase: str) -> bool:
    if phase == "Running":
        return holds(pod, "Ready")
    # The phase follows a second or two later, when the kubelet has cleared up.
    return {dig(one, "state.terminated.exitCode") for one in dig(pod, "status.containerStatuses", [])} == {0}


def prove(step: Step, task: Prove) -> None:
    def ran() -> list[Data]:
        found = _pods(step, task)
        if not found or not all(_has_run(pod, task.phase) for pod in found):
            state = ", ".join(f"pod {pod['metadata']['name']} is {dig(pod, 'status.phase')}" for pod in found)
            reason = f"{state or 'it has no pod yet'}. {_latest_warning(step, task.namespace)}"
            raise Pending(reason, pods.worst(step.kube, found))
        return found

    _remove(step, task)  # a failed proof is left for `diagnose`
    for item in task.objects:
        submit(step, item)
    for pod in step.wait(f"the proof, {objects.title(task.objects[-1])}", ran):
        name, scheduler, node = pod["metadata"]["name"], pod["spec"]["schedulerName"], pod["spec"]["nodeName"]
        if node not in step.nodes:
            raise Failure(f"The proof's pod {name} was placed on the fake node {node}. Remove its toleration.")
        if task.scheduler and scheduler != task.scheduler:
            raise Failure(f"The proof's pod {name} was placed by {scheduler}, not {task.scheduler}. Check `values`.")
    _remove(step, task)
