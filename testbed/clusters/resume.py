"""Brings back nodes that were stopped or stalled, with all that they held."""

from contextlib import suppress

from testbed.clients.kube import Kube
from testbed.clusters import registry
from testbed.clusters.interface import Cluster
from testbed.core import status
from testbed.core.data import Data, dig
from testbed.core.errors import Failure
from testbed.core.pending import Pending
from testbed.objects import inventory
from testbed.objects.delete import delete
from testbed.objects.session import Session

# CoreDNS tolerates this key, and ordinary controllers do not.
_DNS_FIRST = {"key": "CriticalAddonsOnly", "value": "testbed-resume", "effect": "NoSchedule"}
# A DNS that stays broken is for a later step to mend, or to name.
_DNS_SECONDS = 30
_ADMISSION = "admissionregistration.k8s.io/v1"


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


def _hold_pods_back(kube: Kube, nodes: list[str], is_held: bool) -> None:
    for node in filter(None, (kube.get("v1", "Node", name) for name in nodes)):
        taints = [one for one in dig(node, "spec.taints", []) if one != _DNS_FIRST]
        # A node takes one taint of each key and effect.
        is_taken = any((one["key"], one["effect"]) == (_DNS_FIRST["key"], "NoSchedule") for one in taints)
        taints += [_DNS_FIRST] if is_held and not is_taken else []
        if taints != dig(node, "spec.taints", []):
            kube.amend(node, {"resourceVersion": node["metadata"]["resourceVersion"]}, spec={"taints": taints or None})


def _needs_a_webhook(kube: Kube) -> bool:
    """Whether deleting pods or lifting a taint has to pass a webhook, whose own pod a taint would keep away."""
    kinds = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
    hooks = [hook for kind in kinds for one in kube.all(_ADMISSION, kind) for hook in dig(one, "webhooks", [])]
    return any(
        {"", "*"} & {*rule["apiGroups"]}
        and {what, "*", "*/*"} & {*rule["resources"]}
        and {verb, "*"} & {*rule["operations"]}
        for hook in hooks
        if hook.get("failurePolicy") != "Ignore"
        for rule in dig(hook, "rules", [])
        for what, verb in (("pods", "DELETE"), ("nodes", "UPDATE"))
    )


def _dns_is_back(session: Session) -> None:
    """Its former pods have been deleted, so no status is one from before the stop."""
    entries = inventory.everything(inventory.of_all(session.environment))
    dns = inventory.live(session.kube, {key: entries[key] for key in entries if key.endswith("/kube-system/coredns")})
    servers = [one for one in dns.values() if dig(one, "spec.replicas")]
    if servers and not any(status.holds(pod, "Ready") for pod in session.kube.pods_of(servers)):
        raise Pending("CoreDNS is starting")


def _start_over(session: Session, nodes: list[str]) -> None:
    """A controller that starts before the network works may report ready, and exit only seconds later."""
    kube = session.kube
    session.wait("the nodes", lambda: _hold_pods_back(kube, nodes, is_held=not _needs_a_webhook(kube)))
    try:
        session.wait("the controllers to start again", lambda: _restart_controllers(session, nodes))
        with suppress(Failure):
            session.wait("DNS", lambda: _dns_is_back(session), timeout=_DNS_SECONDS, interval=0.1)
    finally:
        session.wait("the nodes", lambda: _hold_pods_back(kube, nodes, is_held=False))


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
        with environment.changing() as record:
            record.boots = []  # so that the next `up` does this again if it is cut off
        _start_over(session, nodes)
        with environment.changing() as record:
            record.boots = boots
