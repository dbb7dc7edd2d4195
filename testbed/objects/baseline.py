"""What our own cluster holds because `up` made it so. All else is the user's, and `reset` removes it."""

import time
from datetime import datetime
from pathlib import Path

from testbed.core import objects
from testbed.core.data import Data, dig
from testbed.objects import dependents, inventory, listing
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


def _known(session: Session, items: list[Data]) -> set[str]:
    """Controllers make things that carry no mark. Those that appeared while an `up` was at work are its doing."""
    skew = _seconds(session.kube.now()) - time.time()
    skew = skew if abs(skew) > 2 else 0  # the server tells whole seconds
    windows = [(int(began + skew), ended + skew) for began, ended in session.environment.windows]

    def is_ups_doing(item: Data) -> bool:
        made = _seconds(item["metadata"]["creationTimestamp"])
        return any(began <= made <= ended for began, ended in windows)

    return {*of(session.environment).keys, *map(objects.key, filter(is_ups_doing, items))}


def extend(session: Session) -> None:
    """At the end of a good `up`."""
    before, keys = of(session.environment), _known(session, listing.of_cluster(session.kube).items)
    nodes = {
        node["metadata"]["name"]: {"labels": dig(node, "metadata.labels", {}), "taints": dig(node, "spec.taints", [])}
        for node in session.kube.all("v1", "Node")
        if objects.key(node) in keys
    }
    files.write(_path(session.environment), Baseline(sorted(keys), nodes | before.nodes))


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
        return objects.key(item) in known or is_leader or inherited

    return [one for one in items if not (is_known(one) or dependents.comes_with_namespace(one))]
