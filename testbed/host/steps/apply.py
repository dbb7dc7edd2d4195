"""Objects that Pulumi does not hold one by one."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from testbed import objects
from testbed.data import Data, dig
from testbed.host import secrets
from testbed.host.kube import ApiError, holds
from testbed.host.pods import Trouble
from testbed.host.steps.context import Pending, Step
from testbed.model import filled
from testbed.tasks import Accepted, Apply, Installing, StoreSecret

_FIRST = ("Namespace", "CustomResourceDefinition")
_WEBHOOK_SECONDS = 90
# A webhook may refuse an object because its cache does not hold the one that it refers to yet.
_REFUSAL_SECONDS = 8


def submit(step: Step, item: Data, dry_run: bool = False) -> None:
    """Applies an object, and waits for a webhook that listens late."""

    def attempt() -> None:
        try:
            step.kube.apply(item, dry_run)
        except ApiError as error:
            late = "failed calling webhook" in str(error) or error.code in (0, 429, 503, 504)
            if late or not dry_run:  # a dry run asks only whether the webhooks listen
                raise Pending("", Trouble(str(error), _WEBHOOK_SECONDS if late else _REFUSAL_SECONDS)) from None

    step.wait(f"{objects.title(item)} to be accepted", attempt)


def _submit_all(step: Step, items: list[Data], dry_run: bool = False) -> None:
    pool = ThreadPoolExecutor(4)  # not a `with`, which after a failure would wait for all the rest
    list(pool.map(lambda item: submit(step, item, dry_run), items))


def _established(step: Step, name: str) -> None:
    if not holds(step.kube.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", name), "Established"):
        raise Pending(f"{name} is not established")


def apply(step: Step, task: Apply) -> None:
    items: list[Data] = filled(json.loads(Path(task.file).read_bytes()), task.built)
    record = f"applied-{task.owner}"
    before = step.environment.read(record)
    # A namespace may be shared with another part, and holds the user's own objects.
    now = {
        objects.title(item): objects.make(
            item["apiVersion"], item["kind"], item["metadata"]["name"], dig(item, "metadata.namespace", "")
        )
        for item in items
        if item["kind"] != "Namespace"
    }
    step.environment.write(record, {"objects": before.get("objects", {}) | now})
    for title, item in before.get("objects", {}).items():
        if title not in now:
            step.kube.delete(item)
    _submit_all(step, objects.of_kind(items, *_FIRST))
    for crd in objects.of_kind(items, "CustomResourceDefinition"):
        step.wait("CRDs", partial(_established, step, crd["metadata"]["name"]))
    _submit_all(step, [item for item in items if item["kind"] not in _FIRST])
    step.environment.write(record, {"objects": now})


def accepted(step: Step, task: Accepted) -> None:
    """Pulumi does not retry when a webhook is not listening yet, so every object is tried first.

    A sample would not do: a label can exempt an object from the webhook.
    """
    items: list[Data] = filled(json.loads(Path(task.file).read_bytes()), task.built)
    _submit_all(step, items, dry_run=True)


def installing(step: Step, task: Installing) -> None:
    if task.finished:
        step.environment.forget(f"installing-{task.release}")
    else:
        step.environment.write(f"installing-{task.release}", {})


def store_secret(step: Step, task: StoreSecret) -> None:
    data = {task.key: secrets.encoded(secrets.require(task.variable))}
    old = step.kube.get("v1", "Secret", task.name, task.namespace)
    submit(step, objects.namespace(task.namespace))
    submit(step, objects.make("v1", "Secret", task.name, task.namespace, data=data))
    if old and old.get("data") != data:  # a pod reads a secret variable only when it starts
        for deployment in step.kube.all("apps/v1", "Deployment", task.namespace):
            if repr(task.name) in repr(deployment["spec"]):
                restart = {"annotations": {"testbed/secret-replaced": old["metadata"]["resourceVersion"]}}
                path = step.kube.path("apps/v1", "Deployment", task.namespace, deployment["metadata"]["name"])
                step.kube.patch(path, {"spec": {"template": {"metadata": restart}}})
