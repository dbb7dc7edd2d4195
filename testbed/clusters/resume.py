"""Brings back nodes that were stopped or stalled, with all that they held."""

from testbed.clusters import registry
from testbed.clusters.interface import Cluster
from testbed.core.data import Data, dig
from testbed.objects import inventory
from testbed.objects.delete import delete
from testbed.objects.session import Session


def _keeps_data(pod: Data) -> bool:
    is_stateful = pod["metadata"]["ownerReferences"][0]["kind"] == "StatefulSet"
    return is_stateful and any("emptyDir" in volume for volume in dig(pod, "spec.volumes", []))


def _restart_controllers(session: Session, nodes: list[str]) -> None:
    """They would sit out crash back-offs, and the leases of their former selves, for a minute or more."""
    kube, since = session.kube, session.kube.now()
    stale = [
        pod
        for pod in inventory.pods(kube, inventory.of_all(session.environment))
        if pod["metadata"]["creationTimestamp"] <= since
        and dig(pod, "spec.nodeName") in nodes
        and dig(pod, "spec.restartPolicy") == "Always"
        and dig(pod, "metadata.ownerReferences")
        and not _keeps_data(pod)
    ]
    holders = {pod["metadata"]["name"] for pod in stale}
    leases = kube.all("coordination.k8s.io/v1", "Lease")
    held = [one for one in leases if dig(one, "spec.holderIdentity", "").partition("_")[0] in holders]
    # Stopping the nodes has ended these pods already, and their controllers make them again.
    for batch in (held, stale):
        delete(session, batch, may_go=lambda _: True, at_once=True)


def resume(cluster: Cluster, session: Session) -> None:
    environment, engine = cluster.environment, cluster.engine
    registry.restore(environment, engine)
    states, nodes = cluster.containers(), environment.record.layout.nodes
    # The control plane goes first, so that it is likely to get the address that it had.
    for name in sorted(states, key=lambda name: nodes.index(name) if name in nodes else len(states)):
        if states[name] != "running":
            session.say(f"starting {name}")
            engine.run("unpause" if states[name] == "paused" else "start", name, check=states[name] != "paused")
    kube = cluster.connect(5)
    session.wait("the API server", lambda: kube.request("GET", "/readyz"), patient=True)
    boots = cluster.boots()
    if any(states.get(node) == "exited" for node in nodes) or environment.record.boots not in (None, boots):
        session.wait("the controllers to start again", lambda: _restart_controllers(session, nodes))
        with environment.changing() as record:
            record.boots = boots
