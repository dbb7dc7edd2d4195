"""Whether an environment is still as the last `up` left it. Nothing here changes it."""

from testbed.clients.kube import Kube
from testbed.clusters.interface import Cluster
from testbed.core import status
from testbed.core.errors import ApiError
from testbed.objects import drift, inventory
from testbed.objects.drift import Finding

CLUSTER = "cluster"
_ANSWER_SECONDS = 5


def _of_nodes(kube: Kube, names: list[str]) -> list[Finding]:
    nodes = {node["metadata"]["name"]: node for node in (kube.all("v1", "Node", labels="type!=kwok") if names else [])}
    late = [name for name in names if not status.holds(nodes.get(name, {}), "Ready")]
    return [Finding(CLUSTER, f"node {name} is not Ready") for name in late]


def findings(cluster: Cluster) -> list[Finding]:
    record = cluster.environment.record
    present = cluster.containers()
    states = {name: present.get(name, "gone") for name in [*record.made.containers, *record.image_server.containers]}
    if halted := {name: state for name, state in states.items() if state != "running"}:
        return [Finding(CLUSTER, f"{name} is {state.replace('exited', 'stopped')}") for name, state in halted.items()]
    try:
        kube = cluster.connect(_ANSWER_SECONDS)
        return [*_of_nodes(kube, record.layout.nodes), *drift.findings(kube, inventory.of_all(cluster.environment))]
    except ApiError as error:
        return [Finding(CLUSTER, str(error))]
