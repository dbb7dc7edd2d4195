"""What Pulumi cannot see: whether objects are still as the last `up` left them. Nothing here changes them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from testbed.clients import helm
from testbed.core import edits, objects, patching, pods, status
from testbed.core.data import Data, dig
from testbed.objects import inventory
from testbed.state.records import Entry, Inventory

if TYPE_CHECKING:
    from testbed.clients.kube import Kube


@dataclass(frozen=True)
class Finding:
    part: str
    text: str
    # Somebody changed it. Otherwise it is as declared, but does not work.
    is_drift: bool = False
    # It is worth knowing, but no `up` would change it.
    is_note: bool = False


def change(entry: Entry, live: Data | None) -> str | None:
    """What was done to an object since it was settled."""
    if not live:
        return None if entry.may_vanish else "was deleted"
    if live["metadata"].get("deletionTimestamp"):
        return None if entry.may_vanish else "is being deleted"
    if entry.runs_pods and dig(live, "spec.replicas") == 0:
        return "was scaled to zero"
    edited = edits.outermost([*edits.by_hand(live, entry), *edits.removed(live, entry)])
    if paths := [path for path in edited if not any(f"{path}.".startswith(f"{one}.") for one in entry.ignored)]:
        return f"was edited ({', '.join(paths[:3])})"
    return None


def ignored(kube: "Kube", items: list[Data], paths: dict[str, list[str]]) -> dict[str, list[patching.Edit]]:
    """By key, what gives each object the live values at the paths that Pulumi is told to ignore."""
    found = ((objects.key(item), item, kube.find(item)) for item in items if objects.key(item) in paths)
    return {key: patching.keeping(objects.body(item), live, paths[key]) for key, item, live in found if live}


def _of_part(kube: "Kube", held: Inventory, found: dict[str, Data]) -> list[Finding]:
    findings = []
    if held.release.revision:
        revisions = (release := helm.Release(held.release.name, held.release.namespace)).revisions(kube, brief=True)
        if [one["metadata"]["uid"] for one in revisions[-1:]] != [held.release.revision]:
            findings.append(Finding(held.part, f"{release} was {'changed' if revisions else 'uninstalled'}", True))
    for key, entry in (held.watched | held.objects).items():
        title, live = objects.title(objects.named_by(key, entry.api_version)), found.get(key)
        if changed := change(entry, live) if entry.uid or entry.fields else None:
            findings.append(Finding(held.part, f"{title} {changed}", is_drift=True))
        elif (entry.runs_pods or not live) and not entry.may_vanish and (late := status.shortfall(live or {})):
            trouble = pods.worst(kube.logs, kube.pods_of([live]), restarts=0) if live else None
            cause = f"; {trouble.reason.splitlines()[0].rstrip(':')}" if trouble else ""
            findings.append(Finding(held.part, f"{title} is not ready: {late}{cause}"))
        elif entry.is_balancer and live and status.lacks_address(kube.refresh(live)):
            findings.append(Finding(held.part, f"{title} {status.NO_ADDRESS}", is_note=True))
    return findings


def findings(kube: "Kube", inventories: list[Inventory]) -> list[Finding]:
    found = inventory.live(kube, inventory.everything(inventories))
    return [finding for held in inventories for finding in _of_part(kube, held, found)]
