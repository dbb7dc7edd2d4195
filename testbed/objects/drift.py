"""What Pulumi cannot see: whether objects are still as the last `up` left them. Nothing here changes them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from testbed.core import edits, objects, status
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


def change(entry: Entry, live: Data | None) -> str | None:
    """What was done to an object since it was settled."""
    if not live:
        return None if entry.may_vanish else "was deleted"
    if live["metadata"].get("deletionTimestamp"):
        return None if entry.may_vanish else "is being deleted"
    if entry.runs_pods and dig(live, "spec.replicas") == 0:
        return "was scaled to zero"
    if paths := [*edits.by_hand(live, entry), *edits.removed(live, entry)]:
        return f"was edited ({', '.join(edits.outermost(paths)[:3])})"
    return None


def _of_part(held: Inventory, found: dict[str, Data]) -> list[Finding]:
    findings = []
    for key, entry in (held.watched | held.objects).items():
        title, live = objects.title(objects.named_by(key, entry.api_version)), found.get(key)
        if changed := change(entry, live) if entry.uid or entry.fields else None:
            findings.append(Finding(held.part, f"{title} {changed}", is_drift=True))
        elif (entry.runs_pods or not live) and not entry.may_vanish and (late := status.shortfall(live or {})):
            findings.append(Finding(held.part, f"{title} is not ready: {late}"))
    return findings


def findings(kube: "Kube", inventories: list[Inventory]) -> list[Finding]:
    found = inventory.live(kube, inventory.everything(inventories))
    return [finding for held in inventories for finding in _of_part(held, found)]
