"""The logs of the pods that an environment's parts run."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import urlencode

from testbed import clusters
from testbed.clients.kube import Kube
from testbed.core import pods, secrets
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError, Refusal, suggestion
from testbed.objects import inventory
from testbed.objects.session import Session
from testbed.state.environment import Environment
from testbed.state.records import Inventory


def _chosen(environment: Environment, part: str | None) -> list[Inventory]:
    held = {
        one.part: one
        for one in inventory.of_all(environment)
        if any(entry.runs_pods for entry in inventory.everything([one]).values())
    }
    if part and part not in held:
        raise Refusal(f"{environment.stack} has no part {part!r} that runs pods. {suggestion(part, held)}")
    return [held[part]] if part else list(held.values())


def _containers(session: Session, chosen: list[Inventory]) -> Iterator[tuple[str, Data, Data]]:
    for held in chosen:
        for pod in (one for one in inventory.pods(session.kube, [held]) if session.owns(one) or not session.is_shared):
            yield from ((held.part, pod, one) for one in pods.statuses(pod) if one.get("containerID"))


def _masker(kube: Kube, runners: list[Data]) -> secrets.Masker:
    readable = []
    for namespace in {pod["metadata"]["namespace"] for pod in runners}:
        with suppress(ApiError):  # a guest may have no right to read them
            readable += kube.all("v1", "Secret", namespace)
    return secrets.Masker(secrets.within_reach([*readable, *runners]))


def show(
    environment: Environment, part: str | None, follow: bool, previous: bool, write: Callable[[str], None]
) -> None:
    """When following, it also picks up containers that start later, and never returns."""
    chosen, session, shown = _chosen(environment, part), clusters.of(environment).session(), set[str]()
    kube = session.kube

    def copy(name: str, pod: Data, container: Data, masker: secrets.Masker) -> None:
        label = f"[{name} {pod['metadata']['name']}/{container['name']}]"
        query = urlencode({"container": container["name"], "follow": follow, "previous": previous})
        try:
            for line in kube.lines(f"{kube.path_of(pod)}/log?{query}"):
                write(f"{label} {masker.text(line)}")
        except ApiError as error:
            write(f"{label} (no log: {error})")

    while True:
        new = [
            (name, pod, container)
            for name, pod, container in _containers(session, chosen)
            if container["containerID"] not in shown and (not previous or dig(container, "lastState.terminated"))
        ]
        masker = _masker(kube, [pod for _, pod, _ in new])
        for name, pod, container in new:
            shown.add(container["containerID"])
            if follow:
                threading.Thread(target=copy, args=(name, pod, container, masker), daemon=True).start()
            else:
                copy(name, pod, container, masker)
        if not follow:
            return
        time.sleep(2)
