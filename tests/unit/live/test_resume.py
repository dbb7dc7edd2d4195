"""Stopping an environment, and bringing it back with all that it held."""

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


def test_a_stalled_node_is_waited_for_and_nothing_restarts(world, api, engine, clock):
    world.run(Resume())
    world.up(web=[deployment()])
    engine.set_state(world.node, "paused")
    api.writes.clear()
    api.is_down = True
    clock.after(90, lambda: setattr(api, "is_down", False))
    world.run(Resume())
    assert (engine.states(), api.writes) == ({world.node: "running"}, [])
