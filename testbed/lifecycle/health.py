"""Whether an environment is still as the last `up` left it. Nothing here changes it."""

from testbed.clients.kube import Kube
from testbed.clusters import forwarder
from testbed.clusters.interface import Cluster
from testbed.config import pins
from testbed.core import edits, labels, objects, status
from testbed.core.data import Data, dig, digest
from testbed.core.errors import ApiError
from testbed.objects import drift, inventory
from testbed.objects.drift import Finding
from testbed.state.records import Inventory, Record

CLUSTER = "cluster"
_ANSWER_SECONDS = 5


def _real_nodes(kube: Kube, names: list[str]) -> dict[str, Data]:
    found = {node["metadata"]["name"]: node for node in (kube.all("v1", "Node", labels="type!=kwok") if names else [])}
    return {name: found.get(name, {}) for name in names}


def _of_nodes(kube: Kube, record: Record) -> list[Finding]:
    layout, before = record.layout, record.last_up.surroundings
    nodes, failed = _real_nodes(kube, layout.nodes), {fault.node for fault in record.faults}
    texts = [f"node {name} is not Ready" for name, node in nodes.items() if not status.holds(node, "Ready")]
    if all(dig(nodes[name], "spec.unschedulable") for name in layout.hosts):
        texts += [f"node {name} is cordoned" for name in layout.hosts]
    for name, had in before.gpus.items() if before else []:
        if (count := status.gpus(nodes[name])) < had and name not in failed:
            texts.append(f"node {name} offers {count} of its {had} GPU(s)")
    return [Finding(CLUSTER, text) for text in texts]


def offered_gpus(cluster: Cluster) -> dict[str, int]:
    nodes = _real_nodes(cluster.connect(_ANSWER_SECONDS * 3), cluster.environment.record.layout.nodes)
    return {name: count for name, node in nodes.items() if (count := status.gpus(node))}


def _of_forwards(cluster: Cluster, inventories: list[Inventory]) -> list[Finding]:
    return [
        Finding(held.part, f"the forward of {one.service} has ended")
        for held in inventories
        for one in held.forwards.values()
        if not forwarder.is_running(cluster.environment, one)
    ]


def admission(cluster: Cluster) -> str:
    """It changes with what could keep a pod from running: a taint, a label, a cordon, a quota or a webhook."""
    record, kube, refusal = cluster.environment.record, cluster.connect(_ANSWER_SECONDS * 3), 0
    spec = {"containers": [{"name": "probe", "image": pins.PROOF_IMAGE}]}
    try:
        path = kube.path("v1", "Pod", labels.namespace(record.id))
        kube.request("POST", f"{path}?dryRun=All", objects.make("v1", "Pod", "testbed-probe", spec=spec))
    except ApiError as error:
        refusal = error.code
    nodes = _real_nodes(kube, record.layout.nodes).values()
    taints = [
        [one for one in dig(node, "spec.taints", []) if "node.kubernetes.io/" not in one["key"]] for node in nodes
    ]
    return digest(refusal, taints, [(dig(node, "spec.unschedulable"), edits.labelled_by_us(node)) for node in nodes])


def findings(cluster: Cluster) -> list[Finding]:
    record = cluster.environment.record
    present = cluster.containers()
    states = {name: present.get(name, "gone") for name in [*record.made.containers, *record.image_server.containers]}
    failed = {fault.node for fault in record.faults if fault.gpu is None}
    found = [Finding(CLUSTER, f"{fault} was failed on purpose") for fault in record.faults]
    if halted := {
        name: state
        for name, state in states.items()
        if state != "running" and not (name in failed and state == "paused")
    }:
        return [Finding(CLUSTER, f"{name} is {state.replace('exited', 'stopped')}") for name, state in halted.items()]
    inventories = inventory.of_all(cluster.environment)
    try:
        kube = cluster.connect(_ANSWER_SECONDS)
        others = [
            *_of_nodes(kube, record),
            *drift.findings(kube, inventories),
            *_of_forwards(cluster, inventories),
        ]
    except ApiError as error:
        return [Finding(CLUSTER, str(error))]
    return found + [one for one in others if not any(one.text.lower().startswith(f"node {name} ") for name in failed)]
