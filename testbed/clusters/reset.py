"""Removes all that was made in our own cluster since `up`. `reset` is the user's word for it."""

from testbed.core import objects, order
from testbed.core.data import Data, dig
from testbed.core.errors import Failure
from testbed.objects import baseline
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
        if labels != before["labels"] or taints != now or dig(node, "spec.unschedulable"):
            spec = {"taints": taints, "unschedulable": None}
            kube.patch(
                kube.path_of(node), {"metadata": {"labels": dict.fromkeys(labels) | before["labels"]}, "spec": spec}
            )


def reset(session: Session) -> int:
    seen = set[str]()
    for _ in range(_ROUNDS):
        if not (extras := session.wait("a listing of the cluster", lambda: baseline.extras(session))):
            _restore_nodes(session, baseline.of(session.environment).nodes)
            return len(seen)
        seen |= {item["metadata"]["uid"] for item in extras}
        # A webhook whose server has gone would refuse the other deletes.
        for are_hooks in (True, False):
            batch = [one for one in extras if (order.rank(one) == order.WEBHOOKS) == are_hooks]
            delete(session, batch, at_once=True, by_force=True)
    raise Failure(f"Cannot remove {', '.join(map(objects.title, extras[:5]))}. Use `testbed down` instead.")
