"""The tasks that prepare nodes."""

import pytest

from testbed.core.errors import Failure
from testbed.core.objects import GPU, make
from testbed.steps.nodes import AdvertiseGpus, FakeNodesAlive, LabelNodes, NodesReady
from tests.unit.live.world import READY


def test_a_node_that_is_not_ready_is_named_with_its_reason(world, api):
    api.get("Node", world.node)["status"] = {"conditions": [{"type": "Ready", "status": "False", "message": "no CNI"}]}
    with pytest.raises(Failure, match=f"{world.node} is not Ready. no CNI"):
        world.run(NodesReady())


def test_labels_wait_for_a_worker_that_joins_late(world, api, clock):
    with world.environment.changing() as record:
        record.layout.nodes.append("worker")
    clock.after(4, lambda: api.create(make("v1", "Node", "worker", metadata={"labels": {"os": "linux"}}), "kubelet"))
    world.run(LabelNodes([{"gpu": "no"}], [{"rack": "1"}]))
    assert [node["metadata"]["labels"] for node in api.all("Node")] == [{"gpu": "no"}, {"os": "linux", "rack": "1"}]


def test_simulated_gpus_are_advertised_and_withdrawn(world, api):
    for count in (2, 0):
        world.run(AdvertiseGpus(count))
        assert api.get("Node", world.node)["status"]["allocatable"] == {GPU: str(count)}


def test_a_fake_node_counts_once_its_taint_is_lifted(world, api, clock):
    taints = [{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}]
    api.create(make("v1", "Node", "fake", metadata={"labels": {"type": "kwok"}}, spec={"taints": taints}, status=READY))
    clock.after(6, lambda: api.edit("Node", "fake", {"spec": {"taints": None}}, "kube-controller-manager"))
    world.run(FakeNodesAlive(1))
    assert clock.elapsed == 6
