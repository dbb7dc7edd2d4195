"""Stopping an environment, and bringing it back with all that it held."""

import pytest

from testbed.core.data import dig, merged
from testbed.core.objects import make
from testbed.steps.cluster import Resume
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


class Killed(BaseException):
    pass


def kill():
    raise Killed


@pytest.mark.parametrize("fate", ["comes back", "stays broken", "comes back after a kill"])
def test_other_pods_are_held_back_until_dns_answers_and_the_users_taint_stays(world, api, clock, fate):
    def taints():
        return [one["key"] for one in dig(api.get("Node", world.node), "spec.taints", [])]

    def slow_dns(api):
        for one in (one for one in api.all("Pod") if one["metadata"]["name"].startswith("coredns")):
            is_ready = fate != "stays broken" and clock.elapsed >= began + 5
            one["status"]["conditions"] = [{"type": "Ready", "status": str(is_ready)}]

    world.run(Resume())
    world.up(system=[merged(deployment("coredns"), {"metadata": {"namespace": "kube-system"}})])
    api.edit("Node", world.node, {"spec": {"taints": [{"key": "mine", "effect": "PreferNoSchedule"}]}})
    world.cluster.stop()
    began, meanwhile = clock.elapsed, []
    api.controllers.insert(1, slow_dns)
    clock.after(4, lambda: meanwhile.extend(taints()))
    clock.after(5, lambda: slow_dns(api))
    if "kill" in fate:
        clock.after(2, kill)
        with pytest.raises(Killed):
            world.run(Resume())
    world.run(Resume())
    assert (meanwhile, taints()) == (["mine", "CriticalAddonsOnly"], ["mine"])
    assert (clock.elapsed - began >= 30) == (fate == "stays broken")


def test_a_stalled_node_is_waited_for_and_nothing_restarts(world, api, engine, clock):
    world.run(Resume())
    world.up(web=[deployment()])
    engine.set_state(world.node, "paused")
    api.writes.clear()
    api.is_down = True
    clock.after(90, lambda: setattr(api, "is_down", False))
    world.run(Resume())
    assert (engine.states(), api.writes) == ({world.node: "running"}, [])
