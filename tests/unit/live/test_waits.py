"""Ready is of the current generation, and a state that cannot heal fails early."""

import time

import pytest

from testbed.core import labels, pods, status
from testbed.core.errors import Failure
from testbed.core.objects import make
from testbed.core.pending import Pending
from testbed.steps.install import Install, Prepare
from testbed.steps.waits import Current, Reaches, ReleaseLease, Rollout
from tests.fakes.api import Refused
from tests.unit.live.world import READY, TIMEOUT, crd, deployment, job, names, widget

HOPELESS = {
    "a missing image": (deployment(image="missing"), "cannot start missing: ImagePullBackOff"),
    "a crash loop": (deployment(image="crashing"), r"exited with status 1 \(Error\):\n  the log of web-"),
    "a failed job": (job(image="crashing"), "Job default/migrate: it failed"),
}


@pytest.mark.parametrize(("item", "said"), HOPELESS.values(), ids=HOPELESS)
def test_what_cannot_heal_fails_early_with_its_cause(world, clock, item, said):
    with pytest.raises(Failure, match=said):
        world.up(web=[item])
    assert clock.elapsed < TIMEOUT / 4


@pytest.mark.parametrize(("timeout", "patience"), [(120, 60), (600, 60), (1800, 180)])
def test_a_longer_limit_gives_a_silent_api_server_longer(world, api, timeout, patience):
    api.is_down, began = True, time.monotonic()
    with pytest.raises(Failure, match="does not answer"):
        world.run(Rollout("default", ["Deployment/web"]), timeout=timeout)
    assert patience <= time.monotonic() - began < 1.5 * patience


def test_neither_a_slow_check_nor_another_trouble_uses_up_a_troubles_patience(world, clock):
    answers = [Pending("", pods.Trouble("already exists", 8)), Pending("", pods.Trouble("no webhook", 90))]

    def check():
        clock.skip(20)
        if answers:
            raise answers.pop()
        return "accepted"

    assert world.cluster.session().wait("its objects", check) == "accepted"


def test_a_neighbour_with_a_like_name_is_not_waited_for(world, api, clock):
    api.create(deployment("web-server", image="missing"))
    world.up(web=[deployment("web")])
    assert clock.elapsed == 0


def test_a_status_from_before_a_change_does_not_count(world, api, clock):
    world.up(web=[deployment()])
    api.controllers.clear()
    with pytest.raises(Failure, match="its controller has not seen it yet"):
        world.up(web=[deployment(image="newer")])
    assert TIMEOUT <= clock.elapsed + 5 < 2 * TIMEOUT


def test_a_status_that_outlives_its_pods_does_not_count(world, api):
    api.create(deployment())
    api.controllers.clear()
    api.delete("Pod", *names(api.all("Pod")))
    with pytest.raises(Failure, match="0 of 1 pods are ready"):
        world.run(Rollout("default", ["Deployment/web"]))


def test_a_workload_that_another_makes_is_waited_for_and_then_watched(world, api, clock):
    clock.after(10, lambda: api.create(deployment(), "operator"))
    world.run(Rollout("default", ["Deployment/web"]))
    assert world.findings() == []
    api.delete("Deployment", "web")
    assert world.findings() == ["Deployment default/web is not ready: it does not exist"]


@pytest.mark.parametrize("check", [{}, {"field": "status.phase", "equals": "Done"}])
def test_a_condition_or_a_field_counts_once_it_is_of_this_generation(world, api, clock, check):
    api.create(crd())
    said = api.create(widget(status=READY | {"phase": "Done", "observedGeneration": 0}))["status"]
    clock.after(10, lambda: said.update(observedGeneration=1))
    world.run(Reaches("example.com/v1", "Widget", "one", "default", **check))
    assert clock.elapsed == 10


def test_a_lease_is_freed_only_when_its_holder_is_gone(world, api):
    api.create(deployment())
    for name, holder in [("live", *names(api.all("Pod"))), ("dead", "web-old")]:
        api.create(make("coordination.k8s.io/v1", "Lease", name, "default", spec={"holderIdentity": f"{holder}_1"}))
        world.run(ReleaseLease("default", name))
    assert names(api.all("Lease")) == ["live"]


def test_a_stopping_leader_does_not_keep_a_lease_that_it_takes_again(world, api, clock):
    def take():
        api.create(make("coordination.k8s.io/v1", "Lease", "lead", "default", spec={"holderIdentity": "old_1"}))

    api.controllers.clear()
    old = api.create(make("v1", "Pod", "old", "default", spec={}, metadata={"finalizers": ["example.com/slow"]}))
    old["metadata"]["deletionTimestamp"], old["status"] = (
        "soon",
        {"containerStatuses": [{"state": {"running": {"a": 1}}}]},
    )
    take()
    clock.after(1, take)  # it fails unless the lease was freed at once
    clock.after(2, old["status"].clear)
    world.run(ReleaseLease("default", "lead"))
    assert api.all("Lease") == [] and clock.elapsed >= 2


def workload(kind, spec, **counts):
    metadata, said = {"generation": 2}, {"observedGeneration": 2, **counts}
    return make("apps/v1", kind, "web", metadata=metadata, spec=spec, status=said)


def conditions(**said):
    return widget(status={"conditions": [{"type": name, "status": value} for name, value in said.items()]})


PARTITION = {"replicas": 3, "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"partition": 2}}}
CURRENT = {
    "rolled out": workload("Deployment", {"replicas": 2}, replicas=2, readyReplicas=2, updatedReplicas=2),
    "declared with no replicas": workload("Deployment", {"replicas": 0}),
    "updated up to its partition": workload("StatefulSet", PARTITION, replicas=3, readyReplicas=3, updatedReplicas=1),
    "a daemon with no node": workload("DaemonSet", {}, desiredNumberScheduled=0),
    "a resource with no status": widget(),
}
LATE = {
    "an old pod remains": workload("Deployment", {"replicas": 1}, replicas=2, readyReplicas=1, updatedReplicas=1),
    "only old pods": workload("StatefulSet", {"replicas": 1}, replicas=1, readyReplicas=1),
    "an old daemon": workload("DaemonSet", {}, desiredNumberScheduled=2, numberReady=2, updatedNumberScheduled=1),
    "a running job": job(),
    "reconciling": conditions(Ready="True", Reconciling="True"),
    "not ready": conditions(Ready="False"),
    "being deleted": widget(metadata={"deletionTimestamp": "now"}),
}


@pytest.mark.parametrize("case", CURRENT | LATE)
def test_current_is_as_kstatus_defines_it(case):
    assert (status.shortfall((CURRENT | LATE)[case]) is None) == (case in CURRENT)


@pytest.mark.parametrize(("state", "said"), [("running", "previous"), ("waiting", "previous"), ("terminated", "last")])
def test_a_crash_is_told_with_the_log_of_the_run_that_ended(state, said):
    container = {"name": "main", "ready": False, "restartCount": 3, "state": {state: {"exitCode": 1}}}
    container["lastState"] = {"terminated": {"exitCode": 1}}
    pod = make("v1", "Pod", "web", "default", status={"containerStatuses": [container]})
    found = pods.trouble(lambda _pod, _name, _lines, previous: "previous" if previous else "last", pod)
    assert found.reason.endswith(said)


@pytest.mark.parametrize(("template", "patience"), [("new", 45), ("old", None)])
def test_a_replica_that_does_not_fit_counts_unless_it_is_being_replaced(template, patience):
    def replica(name, template, **scheduled):
        metadata = {"generateName": f"web-{template}-", "labels": {"pod-template-hash": template}}
        status = {"conditions": [{"type": "PodScheduled", **scheduled}]}
        return make("v1", "Pod", name, "default", metadata=metadata | {"creationTimestamp": name}, status=status)

    both = [replica("1", template, status="False", message="Insufficient cpu"), replica("2", "new", status="True")]
    assert getattr(pods.worst(print, both), "patience", None) == patience


@pytest.mark.parametrize(
    ("is_tuned", "written", "is_touched"), [(True, "cert", True), (True, "other", False), (False, "cert", False)]
)
def test_a_starting_pod_is_touched_when_its_secret_changes(world, api, clock, is_tuned, written, is_touched):
    controller = deployment(image="missing")
    controller["spec"]["template"]["spec"]["volumes"] = [{"name": "cert", "secret": {"secretName": "cert"}}]
    secrets = [make("v1", "Secret", name, "default") for name in ("cert", "other")]
    world.start("web")
    world.run(Install([*secrets, controller], None), part="web")
    clock.after(5, lambda: api.edit("Secret", written, {"data": {"tls.crt": "bmV3"}}))
    with pytest.raises(Failure):
        world.run(Current(is_tuned=is_tuned), part="web")
    assert [bool(labels.annotation(one, labels.SECRETS)) for one in api.all("Pod")] == [is_touched]


def test_a_new_kind_is_asked_for_once_before_its_controller_starts(world, api, monkeypatch):
    def filling(method, url, *rest, answer=api.answer):
        if "/widgets?" in url:
            asked.append(url)
            raise Refused(429, "storage is (re)initializing")
        return answer(method, url, *rest)

    asked, definition = [], crd()
    definition["spec"]["versions"][1]["storage"] = True
    monkeypatch.setattr(api, "answer", filling)
    world.start("web")
    world.run(Prepare([definition]), part="web")
    assert asked == ["/apis/example.com/v2/widgets?limit=1"]
