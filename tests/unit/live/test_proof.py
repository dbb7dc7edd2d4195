"""A proof judges and removes its own pods, and no others."""

from contextlib import nullcontext
from copy import deepcopy

import pytest

from testbed.core.data import merged
from testbed.core.errors import Failure
from testbed.steps.proof import Prove
from tests.fakes import controllers
from tests.unit.live.world import TIMEOUT, config, crd, deployment, job, names, namespace, pod, uid, widget


def test_a_proof_leaves_nothing_of_its_own_and_all_of_its_neighbours(world, api):
    for item in (deployment("web-server"), pod("web-1", "crashing"), job("web-job")):
        api.create(item)
    before = set(map(uid, api.objects.values()))
    world.run(Prove([namespace("default"), config(), job("web")], "default"))
    assert ("POST", "Job/web") in api.writes
    assert set(map(uid, api.objects.values())) == before


def test_a_proof_does_not_take_the_name_of_the_users_object(world, api):
    theirs = uid(api.create(pod("web")))
    with pytest.raises(Failure, match="Pod default/web exists, and is not the proof's"):
        world.run(Prove([pod("web")], "default"))
    assert uid(api.get("Pod", "web")) == theirs


def test_a_failed_proof_stays_to_be_looked_at_until_the_next_one(world, api, clock):
    with pytest.raises(Failure, match="the log of web"):
        world.run(Prove([pod("web", "crashing")], "default"))
    assert api.get("Pod", "web") and clock.elapsed < TIMEOUT / 4
    world.run(Prove([pod("web")], "default"))
    assert api.all("Pod") == []


def test_a_proof_with_no_pod_proves_nothing(world, api):
    api.controllers.clear()
    with pytest.raises(Failure, match="it has no pod yet"):
        world.run(Prove([job()], "default"))


def test_the_wrong_scheduler_fails_it(world):
    with pytest.raises(Failure, match="placed by default-scheduler, not kai-scheduler"):
        world.run(Prove([pod("web")], "default", "kai-scheduler"))


def test_a_fake_node_fails_it(world):
    with pytest.raises(Failure, match="placed on the fake node fake-0"):
        world.run(Prove([pod("web", nodeName="fake-0")], "default"))


@pytest.mark.parametrize(
    ("images", "completions", "passes"),
    [(["fine"], 3, False), (["fine"] * 3, 3, True), (["crashing", "fine"], 1, True), (["crashing"] * 2, 1, False)],
)
def test_a_job_needs_all_its_completions_and_may_retry(world, api, images, completions, passes):
    def jobs(api):
        for one in (one for one in api.all("Job") if not one.get("status")):
            one["status"] = {"active": 1}
            for index, image in enumerate(images):
                owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "migrate", "uid": uid(one)}
                api.create(merged(pod(f"try-{index}", image), {"metadata": {"ownerReferences": [owner]}}))

    api.controllers[:] = [controllers.kubelet, jobs]
    with nullcontext() if passes else pytest.raises(Failure, match="the proof, Job default/migrate"):
        world.run(Prove([merged(job(), {"spec": {"completions": completions}})], "default"))
    assert bool(api.all("Job")) != passes


def test_what_a_controller_makes_again_as_the_proof_goes_is_removed_too(world, api):
    made = []

    def late(api):
        made.extend([] if made else deepcopy(api.all("ReplicaSet")))
        if made and made[0] and not api.all("Deployment") + api.all("ReplicaSet"):
            kept = {key: made[0]["metadata"][key] for key in ("name", "namespace", "ownerReferences")}
            again, made[0] = made[0] | {"metadata": kept}, None
            api.create(again, "kube-controller-manager")

    api.controllers.append(late)
    api.collects_garbage = False
    world.run(Prove([deployment()], "default", phase="Running"))
    assert made == [None] and api.all("ReplicaSet") + api.all("Pod") == []


@pytest.mark.parametrize("forbidden", [set(), {"secrets"}])
def test_what_its_controller_made_beside_pods_goes_with_it_and_nothing_else(world, api, forbidden):
    def operator(api):
        for one in (one for one in api.all("Widget") if not one.get("status")):
            one["status"] = {"phase": "Seen"}
            owner = {"apiVersion": "example.com/v1", "kind": "Widget", "name": "one", "uid": uid(one)}
            for item in (pod("worker"), config("snapshot")):
                api.create(merged(item, {"metadata": {"ownerReferences": [owner]}}))
            other = {"apiVersion": "v1", "kind": "ConfigMap", "name": "mine", "uid": uid(api.get("ConfigMap", "mine"))}
            api.create(merged(config("shared"), {"metadata": {"ownerReferences": [owner, other]}}))

    api.create(crd())
    api.create(config("mine"))
    api.controllers.append(operator)
    api.collects_garbage, api.forbidden = False, forbidden
    world.run(Prove([widget()], "default"))
    assert names(api.all("ConfigMap") + api.all("Pod")) == ["mine", "shared"]
