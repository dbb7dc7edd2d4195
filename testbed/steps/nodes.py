"""Nodes: their labels, their GPUs and the fake ones."""

from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Interface
from typing import TYPE_CHECKING

from testbed.core import pods
from testbed.core.data import Data, dig
from testbed.core.objects import GPU, make
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.core.status import condition, gpus, holds
from testbed.steps.task import Task

if TYPE_CHECKING:
    from testbed.steps.context import Step

# How long the operator may report a machine without GPUs before it is believed.
_DISCOVERY_SECONDS = 90


def _real(step: "Step") -> dict[str, Data]:
    found = {node["metadata"]["name"]: node for node in step.kube.all("v1", "Node", labels="type!=kwok")}
    if late := [name for name in step.nodes if name not in found]:
        raise Pending(f"{', '.join(late)} has not joined")
    return {name: found[name] for name in step.nodes}


@dataclass(frozen=True)
class LabelNodes(Task):
    control_planes: list[dict[str, str]]
    # In the order of their names.
    workers: list[dict[str, str]]

    def run(self, step: "Step") -> None:
        def label() -> None:
            names, count = list(_real(step)), len(self.control_planes)
            ordered = [*names[:count], *sorted(names[count:])]
            for name, labels in zip(ordered, [*self.control_planes, *self.workers], strict=True):
                step.kube.apply(make("v1", "Node", name, metadata={"labels": labels}))  # earlier ones go

        step.wait("the nodes to join", label)


@dataclass(frozen=True)
class HurryDns(Task):
    """Run one CoreDNS, beside the API server and probed each second."""

    def run(self, step: "Step") -> None:
        # Through the Service, its first request would race kube-proxy's start, and losing costs five seconds.
        api_server = [
            {"name": "KUBERNETES_SERVICE_HOST", "valueFrom": {"fieldRef": {"fieldPath": "status.hostIP"}}},
            {"name": "KUBERNETES_SERVICE_PORT", "value": "6443"},
        ]
        container = {
            "name": "coredns",
            "env": api_server,
            "readinessProbe": {"periodSeconds": 1, "failureThreshold": 30},
        }
        pod = {"containers": [container], "nodeSelector": {"kubernetes.io/hostname": step.nodes[0]}}
        spec = {"replicas": 1, "template": {"spec": pod}}
        step.wait(
            "CoreDNS", lambda: step.kube.apply(make("apps/v1", "Deployment", "coredns", "kube-system", spec=spec))
        )


@dataclass(frozen=True)
class NodesReady(Task):
    """Wait until every real node is Ready. If all that take pods are cordoned, they are uncordoned."""

    def run(self, step: "Step") -> None:
        def all_ready() -> None:
            nodes = _real(step)
            for name in step.hosts if all(dig(nodes[name], "spec.unschedulable") for name in step.hosts) else []:
                step.kube.amend(nodes[name], {}, spec={"unschedulable": None})
            for name, node in nodes.items():
                if not holds(node, "Ready"):
                    raise Pending(f"{name} is not Ready. {condition(node, 'Ready').get('message', '')}")

        step.wait("the nodes", all_ready)


@dataclass(frozen=True)
class AdvertiseGpus(Task):
    """Make each real node that takes pods claim GPUs that it does not have."""

    count: int

    def run(self, step: "Step") -> None:
        def advertised() -> None:
            nodes, size = _real(step), {GPU: str(self.count)}
            if wrong := [name for name in step.hosts if gpus(nodes[name]) != self.count]:
                for name in wrong:
                    step.kube.patch(f"/api/v1/nodes/{name}/status", {"status": {"capacity": size, "allocatable": size}})
                raise Pending(f"wanted {self.count} on {', '.join(wrong)}")

        step.wait("simulated GPUs", advertised)


@dataclass(frozen=True)
class RealGpus(Task):
    """Wait until each node offers the slices of exactly the GPUs that it was given."""

    slices: int
    namespace: str

    def run(self, step: "Step") -> None:
        wanted = {name: len(cards) * self.slices for name, cards in step.environment.record.made.gpus.items()}

        def allocatable() -> None:
            found = {name: gpus(node) for name, node in _real(step).items()}
            if counts := "; ".join(
                f"{name}: wanted {n}, found {found[name]}" for name, n in wanted.items() if found[name] != n
            ):
                verdict = condition(step.kube.get("nvidia.com/v1", "ClusterPolicy", "cluster-policy"), "Ready").get(
                    "reason"
                )
                if verdict in ("NoGPUNodes", "NFDLabelsMissing"):
                    advice = f"The GPU Operator sees no GPU ({verdict}); `testbed doctor` checks the host."
                    raise Pending("", Trouble(f"{counts}. {advice}", _DISCOVERY_SECONDS))
                trouble = pods.worst(step.kube.logs, step.kube.all("v1", "Pod", self.namespace))
                raise Pending(counts, trouble and Trouble(f"{counts}. {trouble.reason}", trouble.patience))

        step.wait("allocatable GPUs", allocatable)


@dataclass(frozen=True)
class KeepDaemonsOffFakeNodes(Task):
    """The cluster's own DaemonSets tolerate every taint."""

    def run(self, step: "Step") -> None:
        term = {"matchExpressions": [{"key": "type", "operator": "NotIn", "values": ["kwok"]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        # The running pods are fine where they are, and restarting them would cut the network for a moment.
        spec = {
            "updateStrategy": {"type": "OnDelete", "rollingUpdate": None},
            "template": {"spec": {"affinity": affinity}},
        }
        for daemon in step.kube.all("apps/v1", "DaemonSet", "kube-system"):
            step.kube.patch(
                step.kube.path("apps/v1", "DaemonSet", "kube-system", daemon["metadata"]["name"]), {"spec": spec}
            )


@dataclass(frozen=True)
class FakeNodesAlive(Task):
    """Wait until KWOK has taken over this many nodes."""

    count: int

    def run(self, step: "Step") -> None:
        def alive() -> None:
            # The nodes are made with no conditions, so Ready is KWOK's doing. The taint is lifted a little later.
            nodes = step.kube.all("v1", "Node", labels="type=kwok")
            usable = sum(holds(node, "Ready") and "node.kubernetes.io/" not in str(node["spec"]) for node in nodes)
            if usable != self.count:
                raise Pending(f"{usable} of {self.count} are Ready")

        step.wait("the fake nodes", alive, interval=max(0.25, self.count / 400))


@dataclass(frozen=True)
class FreeWorkerMemory(Task):
    """A suite may count on all of a worker's memory, of which kind's network daemon asks for 50Mi."""

    def run(self, step: "Step") -> None:
        def requests(spec: Data) -> list[Data]:
            found = [dig(one, "resources.requests", {}) for one in spec["containers"]]
            return [one for one in found if one.get("memory", "0") != "0"]

        def freed() -> None:
            daemon = step.kube.get("apps/v1", "DaemonSet", "kindnet", "kube-system")
            if daemon and (asked := requests(daemon["spec"]["template"]["spec"])):
                for one in asked:
                    one["memory"] = "0"
                daemon = step.kube.replace(daemon)
            for pod in (one for one in step.kube.pods_of([daemon] if daemon else []) if requests(one["spec"])):
                step.kube.delete(pod)
                raise Pending(f"{pod['metadata']['name']} is stopping")

        step.wait("the network daemon to ask for no memory", freed)


@dataclass(frozen=True)
class DevicesPublished(Task):
    """Wait until each real node that takes pods offers its GPUs through DRA: this many, or those that it was given."""

    driver: str
    count: int | None

    def run(self, step: "Step") -> None:
        given = step.environment.record.made.gpus

        def published() -> None:
            slices = [one["spec"] for one in step.kube.all("resource.k8s.io/v1", "ResourceSlice")]
            for name in step.hosts:
                own = [one for one in slices if (one.get("nodeName"), one["driver"]) == (name, self.driver)]
                found, wanted = sum(len(one.get("devices", [])) for one in own), self.count or len(given[name])
                if found != wanted:
                    raise Pending(f"{name}: wanted {wanted}, found {found}")

        step.wait("the nodes' devices", published)


@dataclass(frozen=True)
class AddressPool(Task):
    """Give MetalLB addresses from the end of the nodes' network.

    Clusters share that network, so the control plane's own address, which no other has, decides which.
    """

    namespace: str

    def run(self, step: "Step") -> None:
        [node] = step.engine.inspect("container", step.nodes[0])
        attached = next(iter(node["NetworkSettings"]["Networks"].values()))
        own = IPv4Interface(f"{attached['IPAddress']}/{attached['IPPrefixLen']}")
        size, place = min(32, own.network.num_addresses // 64), int(own.ip) - int(own.network.network_address)
        first = own.network.broadcast_address - size * place
        pool = {"addresses": [f"{first}-{first + size - 1}"], "avoidBuggyIPs": True}
        for kind, spec in (("IPAddressPool", pool), ("L2Advertisement", {})):
            item = make("metallb.io/v1beta1", kind, "testbed", self.namespace, spec=spec)
            step.wait("MetalLB to accept its addresses", partial(step.kube.apply, step.marked(item)))
