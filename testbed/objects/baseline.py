"""What our own cluster holds because `up` made it so. All else is the user's, and `reset` removes it."""

import time
from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from testbed.core import edits, labels, objects
from testbed.core.data import Data, dig
from testbed.objects import dependents, inventory, listing, stock
from testbed.objects.session import Session
from testbed.state import files
from testbed.state.environment import Environment
from testbed.state.records import Baseline


def _path(environment: Environment) -> Path:
    return environment.folder / "baseline.json"


def of(environment: Environment) -> Baseline:
    return files.read(_path(environment), Baseline) or Baseline()


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()


def _during_up(session: Session) -> Callable[[str], bool]:
    """Controllers make things that carry no ID. What happened while an `up` was at work is its doing."""
    skew = _seconds(session.kube.now()) - time.time()
    skew = skew if abs(skew) > 2 else 0  # the server tells whole seconds
    windows = [(int(began + skew), ended + skew) for began, ended in session.environment.windows]
    return lambda moment: bool(moment) and any(began <= _seconds(moment) <= ended for began, ended in windows)


def _known(session: Session, items: list[Data]) -> set[str]:
    during_up = _during_up(session)
    made = [item for item in items if during_up(item["metadata"]["creationTimestamp"])]
    return {*of(session.environment).keys, *map(objects.key, made)}


def _node(live: Data, before: Data | None) -> Data:
    now, by_hand = dig(live, "metadata.labels", {}), edits.labelled_by_hand(live)["labels"] if before else []
    others = {*by_hand, *edits.labelled_by_us(live)}  # `up` puts its own back
    kept = dig(before, "labels", {}) | {key: value for key, value in now.items() if key not in others}
    return {"labels": kept, "taints": dig(before, "taints", dig(live, "spec.taints", []))}


def extend(session: Session) -> None:
    """At the end of a good `up`."""
    before, keys = of(session.environment), _known(session, listing.of_cluster(session.kube).items)
    nodes = {
        node["metadata"]["name"]: _node(node, before.nodes.get(node["metadata"]["name"]))
        for node in session.kube.all("v1", "Node")
        if objects.key(node) in keys
    }
    during_up, declared = _during_up(session), inventory.everything(inventory.of_all(session.environment))
    copies = before.stock | {
        key: item
        for key, item in stock.live(session).items()
        if (key in before.stock and any(during_up(moment) for _, moment in stock.writes(item)))
        or (key in keys and not before.stock)
    }
    # What a part adds to, its `up` mends. What a part's hook or controller has made may go with that part.
    own = {key: one for key, one in copies.items() if key in before.stock or stock.is_kubernetes_own(one)}
    copies = {key: one for key, one in own.items() if key not in declared or not declared[key].is_adopted}
    files.write(_path(session.environment), Baseline(sorted(keys), nodes, copies))


def extras(session: Session) -> list[Data]:
    """What is neither in the baseline nor descends from it, as the next pod of a controller does."""
    items = listing.of_cluster(session.kube).items
    session.ownership.learn(items)
    declared = inventory.everything(inventory.of_all(session.environment))
    known = _known(session, items) | set(declared)
    by_uid = {item["metadata"]["uid"]: item for item in items}
    running = {
        dig(one, "metadata.namespace") for one in items if objects.is_workload(one) and objects.key(one) in known
    }
    claims = [one for one in items if objects.is_a(one, "", "PersistentVolumeClaim") and objects.key(one) in known]
    known |= {f"/PersistentVolume//pvc-{claim['metadata']['uid']}" for claim in claims}
    # A test has put its own object in the place of ours.
    known -= {
        key for one in items if (key := objects.key(one)) in declared and declared[key].uid and not session.owns(one)
    }

    def is_known(item: Data, depth: int = 0) -> bool:
        owners = [by_uid.get(owner["uid"], {}) for owner in dig(item, "metadata.ownerReferences", [])]
        is_leader = objects.is_a(item, "coordination.k8s.io", "Lease") and item["metadata"]["namespace"] in running
        inherited = depth < 10 and any(is_known(owner, depth + 1) for owner in owners if owner)
        # Helm needs its history to upgrade a release that a test has changed.
        is_history = labels.is_revision(item) and session.owns(item)
        return objects.key(item) in known or is_leader or inherited or is_history

    return [one for one in items if not (is_known(one) or dependents.comes_with_namespace(one))]
