"""Grove's cluster. Its operator has no image here, so the stack is only prepared."""

import time

import pytest

from testbed.core.objects import make
from tests.support import inventory, jobs
from tests.support.user import eventually

STACK = "grove-kai"
ROLE = "node_role.e2e.grove.nvidia.com"


@pytest.fixture(scope="module")
def before(machine):
    return inventory.take(machine)


@pytest.fixture(scope="module")
def cluster(machine, before):
    machine.testbed("up", STACK, "--set=prepareOnly=true", "--set=workers=1")
    return machine.cluster(STACK)


def gang(cluster, name, size):
    """Pods that each fill a fake node, and must all be in one rack."""
    spec = {
        "schedulerName": "kai-scheduler",
        "nodeSelector": {"type": "kwok"},
        "tolerations": [{"key": ROLE, "operator": "Exists"}],
    }
    pod = jobs.pod(name, spec, resources={"requests": {"memory": "80Mi"}})
    group = {"minMember": size, "queue": cluster.output("queue")}
    group["topologyConstraint"] = {"topology": "racks", "requiredTopologyLevel": "kubernetes.io/rack"}
    member = {"annotations": {"pod-group-name": name}, "labels": jobs.queued(cluster)}
    pods = [pod | {"metadata": {"name": f"{name}-{index}", **member}} for index in range(size)]
    cluster.apply(make("scheduling.run.ai/v2alpha2", "PodGroup", name, spec=group), *pods)
    return jobs.settled(cluster, name, size)


def test_the_nodes_are_as_groves_suite_expects(cluster):
    nodes = {node["metadata"]["name"]: node for node in cluster.get("nodes", f"--selector={ROLE}=agent")}
    real = nodes.pop(f"{cluster.output('cluster_name')}-worker")
    assert set(nodes) == {f"kwok-node-{index}" for index in range(30)}
    last = nodes["kwok-node-29"]
    assert [last["metadata"]["labels"][f"kubernetes.io/{level}"] for level in ("zone", "block", "rack")] == [
        "zone-1",
        "block-1",
        "rack-4",
    ]
    assert last["status"]["allocatable"] == {"cpu": "4", "memory": "150Mi", "pods": "110"}
    assert last["spec"]["taints"] == real["spec"]["taints"] == [{"key": ROLE, "value": "agent", "effect": "NoSchedule"}]
    assert 150 <= int(real["status"]["allocatable"]["memory"].removesuffix("Ki")) / 1024 < 151


def test_nothing_of_ours_lands_on_a_fake_node(cluster):
    assert [pod for pod in cluster.get("pods", "-A") if pod["spec"].get("nodeName", "").startswith("kwok-")] == []


def test_a_worker_gets_the_tests_images_and_none_of_the_controllers(cluster, machine):
    worker = f"{cluster.output('cluster_name')}-worker"
    held = machine.docker("exec", worker, "ctr", "--namespace=k8s.io", "images", "ls", "--quiet")
    assert "docker.io/library/busybox:1.37" in held
    assert [name for name in held if "kai-scheduler" in name or "kwok" in name] == []


def test_kai_binds_a_gang_to_one_rack_of_fake_nodes(cluster):
    cluster.apply(jobs.topology("kubernetes.io/rack", "kubernetes.io/hostname"))
    assert gang(cluster, "eight", 8) == 0
    assert gang(cluster, "seven", 7) == 7
    assert len({int(pod["spec"]["nodeName"].rpartition("-")[2]) // 7 for pod in cluster.pods("seven")}) == 1


def test_a_real_pod_pulls_from_the_registry(cluster, machine):
    pushed = f"localhost:{cluster.user.env['E2E_REGISTRY_PORT']}/pushed:1"
    assert machine.docker("port", f"{cluster.output('cluster_name')}-registry")[-1].startswith("127.0.0.1:")
    machine.docker("tag", jobs.BUSYBOX, pushed)
    machine.docker("push", pushed)
    machine.docker("rmi", pushed)
    pod = jobs.pod("puller", image="registry:5001/pushed:1", imagePullPolicy="Always")
    assert jobs.outcome(cluster, pod) == "Succeeded"


def test_the_fake_nodes_stay_ready(cluster):
    """For longer than the 50 s after which a silent node is given up."""
    [born] = {node["metadata"]["creationTimestamp"] for node in cluster.get("nodes", "kwok-node-0", "kwok-node-0")}
    eventually(lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 60)) > born)
    cluster.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=0")
    assert cluster.get("events", "--field-selector=reason=NodeNotReady") == []


def test_destroy_removes_the_registry_too(machine, clone, cluster, before):
    machine.inside(clone).evaluating().pulumi("destroy", STACK)
    assert inventory.difference(machine, before) == set()
