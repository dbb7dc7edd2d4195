"""Stopping an environment, and bringing it back with all that it held."""

import pytest

from testbed.core.data import dig, merged
from testbed.core.errors import Failure
from testbed.core.objects import make
from testbed.steps.cluster import Resume
from tests.fakes.api import Refused
from tests.unit.live.world import deployment, names


def test_a_stopped_node_is_started_and_only_our_controllers_start_over(world, api, engine, clock):
    world.run(Resume())
    world.up(web=[deployment()])
    api.create(deployment("web-mine"))
    pods = {one["metadata"]["labels"]["app"]: one["metadata"]["name"] for one in api.all("Pod")}
    for app, name in pods.items():
        api.create(make("coordination.k8s.io/v1", "Lease", app, "default", spec={"holderIdentity": f"{name}_1"}))
    unrelated = engine.add_node(f"{world.environment.cluster}-mine")

    world.cluster.stop()
    assert engine.states() == {world.node: "exited", unrelated: "running"}
    api.is_down = True
    clock.after(10, lambda: setattr(api, "is_down", False))
    world.run(Resume())

    assert engine.states()[world.node] == "running"
    assert [app for app, name in pods.items() if api.get("Pod", name)] == names(api.all("Lease")) == ["web-mine"]


def taints(world, api):
    return [one["key"] for one in dig(api.get("Node", world.node), "spec.taints", [])]


def taints_when_a_pod_goes(world, api, monkeypatch, refusal=None):
    def answer(method, url, *rest, plain=api.answer):
        if method == "DELETE" and "/pods/" in url:
            seen.extend(taints(world, api))
            if refusal:
                raise refusal
        return plain(method, url, *rest)

    seen = []
    monkeypatch.setattr(api, "answer", answer)
    return seen


@pytest.mark.parametrize("fate", ["comes back", "stays broken", "comes back after a kill"])
def test_other_pods_are_held_back_until_dns_answers_and_the_users_taint_stays(world, api, clock, fate):
    def slow_dns(api):
        for one in (one for one in api.all("Pod") if one["metadata"]["name"].startswith("coredns")):
            is_ready = fate != "stays broken" and clock.elapsed >= began + 5
            one["status"]["conditions"] = [{"type": "Ready", "status": str(is_ready)}]

    world.run(Resume())
    world.up(system=[merged(deployment("coredns"), {"metadata": {"namespace": "kube-system"}})])
    left = [{"key": "CriticalAddonsOnly", "value": "testbed-resume", "effect": "NoSchedule"}] * ("kill" in fate)
    api.edit("Node", world.node, {"spec": {"taints": [{"key": "mine", "effect": "PreferNoSchedule"}, *left]}})
    world.cluster.stop()
    began, meanwhile = clock.elapsed, []
    api.controllers.insert(1, slow_dns)
    clock.after(4, lambda: meanwhile.extend(taints(world, api)))
    clock.after(5, lambda: slow_dns(api))
    world.run(Resume())
    assert (meanwhile, taints(world, api)) == (["mine", "CriticalAddonsOnly"], ["mine"])
    assert (clock.elapsed - began >= 30) == (fate == "stays broken")


@pytest.mark.parametrize(
    ("resource", "verb", "policy", "is_tainted"),
    [
        ("pods", "CREATE", "Fail", True),
        ("pods", "DELETE", "Fail", False),
        ("nodes", "*", "Fail", False),
        ("*", "*", "Ignore", True),
    ],
)
def test_the_taint_comes_first_unless_its_lifting_needs_a_webhook(
    world, api, monkeypatch, resource, verb, policy, is_tainted
):
    rule = {"apiGroups": [""], "resources": [resource], "operations": [verb]}
    hook = {"name": "policy.example.com", "failurePolicy": policy, "rules": [rule]}
    api.create(make("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "policy", webhooks=[hook]))
    world.run(Resume())
    world.up(web=[deployment()])
    world.cluster.stop()
    seen = taints_when_a_pod_goes(world, api, monkeypatch)
    world.run(Resume())
    assert seen == ["CriticalAddonsOnly"] * is_tainted


def test_a_failed_resume_leaves_no_taint(world, api, monkeypatch):
    world.run(Resume())
    world.up(web=[deployment()])
    world.cluster.stop()
    seen = taints_when_a_pod_goes(world, api, monkeypatch, Refused(403, "No"))
    with pytest.raises(Failure):
        world.run(Resume())
    assert seen and not taints(world, api)


def test_a_stalled_node_is_waited_for_and_nothing_restarts(world, api, engine, clock):
    world.run(Resume())
    world.up(web=[deployment()])
    engine.set_state(world.node, "paused")
    api.writes.clear()
    api.is_down = True
    clock.after(90, lambda: setattr(api, "is_down", False))
    world.run(Resume())
    assert (engine.states(), api.writes) == ({world.node: "running"}, [])
