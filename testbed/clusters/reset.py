"""Removes all that was made in our own cluster since `up`. `reset` is the user's word for it."""

from testbed.core import edits, objects, order, pods
from testbed.core.data import Data, dig
from testbed.core.errors import Failure
from testbed.objects import baseline, inventory, stock
from testbed.objects.delete import delete
from testbed.objects.session import Session

# A controller may make more as it goes.
_ROUNDS = 20
# The node controller sets and lifts these by itself.
_CONDITION_TAINT = "node.kubernetes.io/"


def _restore_nodes(session: Session, recorded: dict[str, Data]) -> None:
    kube = session.kube
    for node in (node for node in kube.all("v1", "Node") if node["metadata"]["name"] in recorded):
        before, labels = recorded[node["metadata"]["name"]], dig(node, "metadata.labels", {})
        now = dig(node, "spec.taints", [])
        taints = [one for one in before["taints"] if not one["key"].startswith(_CONDITION_TAINT)]
        taints += [one for one in now if one["key"].startswith(_CONDITION_TAINT) and "unschedulable" not in one["key"]]
        # A label that a controller has written is that controller's.
        by_hand = dict.fromkeys(edits.labelled_by_hand(node)["labels"])
        wanted = by_hand | {key: one for key, one in before["labels"].items() if key in by_hand or key not in labels}
        if wanted or taints != now or dig(node, "spec.unschedulable"):
            kube.amend(node, {"labels": wanted}, spec={"taints": taints, "unschedulable": None})


def _remove_labels(session: Session) -> None:
    """`up` lets people keep the labels and annotations that they have put on a part's objects."""
    declared = inventory.everything(inventory.of_all(session.environment))
    for key, live in inventory.live(session.kube, declared).items():
        added = edits.labelled_by_hand(live, declared[key].hands)
        if any(added.values()) and declared[key].fields and session.owns(live):
            session.kube.amend(live, {section: dict.fromkeys(keys) for section, keys in added.items() if keys})


def _restore(session: Session) -> None:
    recorded = baseline.of(session.environment)
    _restore_nodes(session, recorded.nodes)
    _remove_labels(session)
    restored = list(stock.restore(session, recorded.stock))
    # Their pods have read the settings that the test gave them.
    changed = {(one["kind"], one["metadata"]["name"]) for one in restored}
    readers = (
        [pod for pod in session.kube.all("v1", "Pod", "kube-system") if pods.reads(pod) & changed] if changed else []
    )
    delete(session, [pod for pod in readers if objects.owners(pod)], lambda _: True, at_once=True)


def reset(session: Session) -> int:
    seen = set[str]()
    for _ in range(_ROUNDS):
        if not (extras := session.wait("a listing of the cluster", lambda: baseline.extras(session))):
            session.wait("what was changed to be put back", lambda: _restore(session))
            return len(seen)
        seen |= {item["metadata"]["uid"] for item in extras}
        # A webhook whose server has gone would refuse the other deletes.
        for are_hooks in (True, False):
            batch = [one for one in extras if (order.rank(one) == order.WEBHOOKS) == are_hooks]
            delete(session, batch, at_once=True, by_force=True)
    raise Failure(f"Cannot remove {', '.join(map(objects.title, extras[:5]))}. Use `testbed down` instead.")
