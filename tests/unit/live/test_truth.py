"""Only a seen success is one, and only what cannot heal is a failure."""

from contextlib import nullcontext

import pytest

from testbed.clusters import faults
from testbed.core import objects
from testbed.core.data import dig, merged
from testbed.core.errors import Failure, Refusal
from testbed.core.objects import GPU, make
from testbed.lifecycle import status
from testbed.steps.nodes import AdvertiseGpus, NodesReady
from testbed.steps.proof import Prove
from tests.unit.live.world import TIMEOUT, Chart, config, crd, deployment, job, pod, uid


def expiring(image):
    return merged(job(image=image), {"spec": {"ttlSecondsAfterFinished": 0}})


@pytest.fixture
def ttl_controller(api):
    api.controllers.append(
        lambda api: [api.remove(one) for one in api.all("Job") if one.get("status") and objects.may_vanish(one)]
    )


@pytest.mark.parametrize("source", [list, Chart])
def test_a_job_cannot_fail_and_go_unseen(world, api, ttl_controller, source):
    with pytest.raises(Failure, match="it failed"):
        world.up(web=source([expiring("crashing")]))
    world.up(web=source([expiring("fine")]))
    assert not api.all("Job") and world.findings() == []
    api.writes.clear()
    world.up(web=source([expiring("fine")]))
    assert ("POST", "Job/migrate") not in api.writes


def test_a_proof_cannot_fail_and_go_unseen(world, ttl_controller):
    with pytest.raises(Failure, match="Job default/migrate has failed"):
        world.run(Prove([expiring("crashing")], "default"))


@pytest.mark.parametrize(
    ("verdict", "said"), [("Completed", None), ("Failed", "has failed"), ("Started", "has not succeeded")]
)
def test_a_staged_proof_is_judged_by_its_own_verdict(world, api, verdict, said):
    def first_stage(api):
        for one in (one for one in api.all("WidgetJob") if not one.get("status")):
            one["status"] = {"conditions": [{"type": verdict, "status": "True"}]}
            owner = {"apiVersion": "example.com/v1", "kind": "WidgetJob", "name": "one", "uid": uid(one)}
            api.create(merged(pod("first"), {"metadata": {"ownerReferences": [owner]}}))

    api.create(merged(crd(), {"spec": {"names": {"kind": "WidgetJob"}}}))
    api.controllers.append(first_stage)
    with pytest.raises(Failure, match=said) if said else nullcontext():
        world.run(Prove([make("example.com/v1", "WidgetJob", "one", "default")], "default"))


def test_a_crash_counts_only_once_nothing_else_is_starting(world, api, clock, capsys):
    def slow_database(api):
        for one in (one for one in api.all("Pod") if one["metadata"]["name"].startswith("db")):
            one["status"] = {"phase": "Pending"}

    api.controllers.append(slow_database)
    with pytest.raises(Failure):
        world.up(web=[deployment("db"), deployment("api", "crashing")])
    assert clock.elapsed >= TIMEOUT and "note: pod default/api" in capsys.readouterr().err


def test_a_cordon_is_found_and_mended(world, api):
    world.up(web=[config()])
    api.edit("Node", world.node, {"spec": {"unschedulable": True}})
    assert world.findings() == [f"node {world.node} is cordoned"] and world.examine().epoch != "first"
    world.run(NodesReady())
    assert world.findings() == []


def test_a_gpu_that_a_node_no_longer_offers_is_found(world, api):
    world.run(AdvertiseGpus(2))
    world.up(web=[config()])
    assert world.findings() == [] and world.examine().epoch == "first"
    api.get("Node", world.node)["status"]["allocatable"][GPU] = "1"
    assert world.findings() == [f"node {world.node} offers 1 of its 2 GPU(s)"] and world.examine().epoch != "first"


def test_a_taint_has_the_proof_run_again(world, api):
    world.up(web=[config()])
    assert world.examine().epoch == "first"
    api.edit("Node", world.node, {"spec": {"taints": [{"key": "mine", "effect": "NoSchedule"}]}})
    assert world.examine().epoch != "first"


def test_a_service_with_no_address_is_named_but_repeats_nothing(world, capsys):
    world.up(web=[make("v1", "Service", "web", "default", spec={"type": "LoadBalancer"})])
    assert "Service default/web is a LoadBalancer with no address" in capsys.readouterr().err
    assert status.of(world.environment).parts[-1].health == "pending" and world.examine().epoch == "first"


def test_reset_puts_back_what_kubernetes_came_with_and_no_controllers_label(world, api):
    api.create(make("storage.k8s.io/v1", "StorageClass", "standard", provisioner="local"))
    api.edit("Node", world.node, {"metadata": {"labels": {"replicas": "2"}}}, "nfd-master")
    world.up(web=[config()])
    world.take_baseline()
    api.delete("StorageClass", "standard")
    api.edit("Node", world.node, {"metadata": {"labels": {"replicas": "4"}}}, "nfd-master")
    for kind, name in [("Namespace", "default"), ("ConfigMap", "settings"), ("Node", world.node)]:
        api.edit(kind, name, {"metadata": {"labels": {"test": "left"}}}, "kubectl-label")
    world.cluster.reset(world.cluster.session())
    assert api.get("StorageClass", "standard")["provisioner"] == "local"
    assert not [one for one in api.objects.values() if dig(one, "metadata.labels.test")]
    assert api.get("Node", world.node)["metadata"]["labels"] == {"replicas": "4"}


def test_simulated_gpus_fail_one_by_one_and_all_come_back(world, api):
    session = world.cluster.session()
    world.run(AdvertiseGpus(3))
    world.up(web=[config()])
    for index in (0, 2, 0):
        faults.fail(world.cluster, session, "control-plane", index)
    assert api.get("Node", world.node)["status"]["allocatable"] == {GPU: "1"}
    assert world.findings() == [f"GPU {index} of node {world.node} was failed on purpose" for index in (0, 2)]
    with pytest.raises(Refusal, match="has no GPU 3"):
        faults.fail(world.cluster, session, world.node, 3)
    faults.heal(world.cluster, session)
    assert api.get("Node", world.node)["status"]["allocatable"] == {GPU: "3"} and world.findings() == []


def test_no_real_gpu_is_failed(world, api):
    with world.environment.changing() as record:
        record.made.gpus = {world.node: [0]}
    with pytest.raises(Refusal, match="are real"):
        faults.fail(world.cluster, world.cluster.session(), world.node, 0)
    assert api.writes == []


def test_no_node_of_an_existing_cluster_is_failed(guest, api):
    with pytest.raises(Refusal, match="never touches"):
        faults.fail(guest.cluster, guest.cluster.session(), "theirs", None)
    assert api.writes == []
