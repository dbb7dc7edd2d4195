"""Takes a node or a simulated GPU away, and gives it back. Each fault is recorded before it is caused."""

from functools import partial

from testbed.clusters.interface import Cluster
from testbed.core import objects, status
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal, suggestion
from testbed.core.pending import Pending
from testbed.objects.session import Session
from testbed.state.records import Fault

# Kubernetes evicts the pods of a node that has it at once, and not after five minutes.
_OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "testbed", "effect": "NoExecute"}
_NOT_READY = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def _named(cluster: Cluster, session: Session, word: str) -> Data:
    """A real node may be named without its cluster, as in `worker2`."""
    nodes = {node["metadata"]["name"]: node for node in session.kube.all("v1", "Node")}
    short = {name.rpartition(f"{cluster.environment.cluster}-")[2]: name for name in nodes}
    if (name := short.get(word := word.strip().lower(), word)) not in nodes:
        raise Refusal(f"{cluster.environment.stack} has no node {word!r}. {suggestion(word, list(short)[:20])}")
    return nodes[name]


def _is_control_plane(node: Data) -> bool:
    return "node-role.kubernetes.io/control-plane" in dig(node, "metadata.labels", {})


def _set_taint(session: Session, name: str, is_set: bool) -> None:
    node = session.kube.get("v1", "Node", name)
    taints = [one for one in dig(node, "spec.taints", []) if one["key"] != _OUT_OF_SERVICE["key"]]
    version = {"resourceVersion": node["metadata"]["resourceVersion"]}  # the node controller writes taints too
    session.kube.amend(node, version, spec={"taints": taints + [_OUT_OF_SERVICE] * is_set})


def _shows(session: Session, name: str, is_ready: bool) -> None:
    """Kubernetes would take most of a minute to notice. A node is out of use once its controller has tainted it."""
    node = session.kube.get("v1", "Node", name)
    if status.holds(node, "Ready") and not is_ready:
        said = {"status": "False", "reason": "FailedByTestbed", "lastTransitionTime": session.kube.now()}
        conditions = [one | said if one["type"] == "Ready" else one for one in node["status"]["conditions"]]
        session.kube.patch(f"{session.kube.path_of(node)}/status", {"status": {"conditions": conditions}})
    is_tainted = any(one["key"] in _NOT_READY for one in dig(node, "spec.taints", []))
    if status.holds(node, "Ready") != is_ready or is_tainted == is_ready:
        raise Pending(f"it is {'not yet' if is_ready else 'still'} Ready")


def _switch(cluster: Cluster, session: Session, node: Data, is_on: bool) -> None:
    """A worker freezes with all its pods. A control plane loses only its kubelet, so that the API server answers."""
    name = node["metadata"]["name"]
    if name not in cluster.environment.record.layout.nodes:
        session.kube.amend(node, {"annotations": {objects.FAKE_NODE: "fake" if is_on else None}})
    elif _is_control_plane(node):
        cluster.engine.run("exec", name, "systemctl", "start" if is_on else "stop", "kubelet")
    elif (cluster.containers()[name] == "paused") == is_on:
        cluster.engine.run("unpause" if is_on else "pause", name)


def _rule(session: Session, fault: Fault) -> Data:
    versions = [f"resource.k8s.io/{one}" for one in ("v1", "v1beta2", "v1alpha3")]
    version = next((one for one in versions if "DeviceTaintRule" in session.kube.kinds(one)), versions[0])
    selector = {"driver": objects.DRA_DRIVER, "pool": fault.node, "device": f"gpu-{fault.gpu}"}
    spec = {"deviceSelector": selector, "taint": {"key": "testbed/failed", "effect": "NoExecute"}}
    return objects.make(version, "DeviceTaintRule", f"{fault.node}-gpu-{fault.gpu}", spec=spec)


def _offer(session: Session, name: str, gpus: int) -> None:
    size = {objects.GPU: str(gpus)}
    session.kube.patch(f"/api/v1/nodes/{name}/status", {"status": {"capacity": size, "allocatable": size}})


def _of_gpu(cluster: Cluster, session: Session, node: Data, index: int) -> Fault:
    record, name, kube = cluster.environment.record, node["metadata"]["name"], session.kube
    if name in record.made.gpus:
        raise Refusal(f"The GPUs of {name} are real, and testbed never touches one. Use hardware sim, or a fake node.")
    offered = max(
        [
            int(dig(node, "status.capacity", {}).get(objects.GPU, 0)),
            *(one.gpus for one in record.faults if one.node == name),
        ]
    )
    slices = kube.all("resource.k8s.io/v1", "ResourceSlice") if not offered and kube.kinds("resource.k8s.io/v1") else []
    own = [
        one["spec"]
        for one in slices
        if (one["spec"].get("nodeName"), one["spec"]["driver"]) == (name, objects.DRA_DRIVER)
    ]
    if index not in range(count := offered or sum(len(one["devices"]) for one in own)):
        raise Refusal(f"{name} has {count} simulated GPU(s), numbered from 0, so it has no GPU {index}.")
    return Fault(name, index, offered)


def fail(cluster: Cluster, session: Session, word: str, gpu: int | None, evict: bool = True) -> Fault:
    """Returns once the API server shows it."""
    if cluster.is_shared:
        raise Refusal(f"{cluster.environment.stack} has `cluster: existing`, whose nodes testbed never touches.")
    name = (node := _named(cluster, session, word))["metadata"]["name"]
    if gpu is None and _is_control_plane(node) and cluster.environment.record.driver == "k3d":
        raise Refusal("A k3s server's kubelet cannot stop without its API server. Fail a worker or a fake node.")
    fault = Fault(name) if gpu is None else _of_gpu(cluster, session, node, gpu)
    with cluster.environment.changing() as record:
        record.faults += [] if fault in record.faults else [fault]
    if gpu is None:
        _switch(cluster, session, node, is_on=False)
        session.wait(f"{name} to be NotReady", partial(_shows, session, name, False))
        if evict and not _is_control_plane(node):
            session.wait("the API server", partial(_set_taint, session, name, True))
    elif fault.gpus:
        _offer(session, name, fault.gpus - sum(one.node == name and one.gpu is not None for one in record.faults))
    else:
        session.kube.apply(session.marked(_rule(session, fault)))
    return fault


def heal(cluster: Cluster, session: Session) -> list[Fault]:
    """Undoes every fault, and returns them."""
    faults = cluster.environment.record.faults
    nodes = {one.node: node for one in faults if (node := session.kube.get("v1", "Node", one.node))}
    for fault in faults:
        if fault.gpu is not None and not fault.gpus:
            if rule := session.kube.find(_rule(session, fault)):
                session.kube.delete(rule)
        elif fault.node in nodes and fault.gpus:
            _offer(session, fault.node, fault.gpus)
        elif fault.node in nodes:
            session.wait("the API server", partial(_set_taint, session, fault.node, False))
            _switch(cluster, session, nodes[fault.node], is_on=True)
    for name in (one.node for one in faults if one.gpu is None and one.node in nodes):
        session.wait(f"{name} to be Ready", partial(_shows, session, name, True))
    if faults:
        with cluster.environment.changing() as record:
            record.faults = [one for one in record.faults if one not in faults]
    return faults
