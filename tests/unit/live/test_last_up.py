"""Only a change that a cluster cannot take, or proof that it is gone, makes a new one."""

import pytest

from testbed.core.errors import Failure
from testbed.lifecycle import last_up
from tests.unit.live.world import IDENTITY, as_format_1, config


@pytest.fixture(autouse=True)
def _up(world):
    world.up(web=[config()])


def test_an_untouched_environment_repeats_nothing(world):
    assert world.examine() == last_up.Tokens("first", "first")


DOUBTS = {
    "a stopped node": lambda world, api, engine: engine.set_state(world.node, "exited"),
    "a paused node": lambda world, api, engine: engine.set_state(world.node, "paused"),
    "a restarted node": lambda world, *_: [world.cluster.engine.run(verb, world.node) for verb in ("stop", "start")],
    "a silent API server": lambda world, api, engine: setattr(api, "is_down", True),
    "a deleted object": lambda world, api, engine: api.delete("ConfigMap", "settings"),
    "a lost kubeconfig": lambda world, *_: world.environment.kubeconfig.unlink(),
    "an older format": lambda world, *_: as_format_1(world, {}),
    "a killed up": lambda world, *_: world.start("web"),
}


@pytest.mark.parametrize("doubt", DOUBTS.values(), ids=DOUBTS)
def test_doubt_repeats_the_steps_in_the_same_cluster(world, api, engine, doubt):
    doubt(world, api, engine)
    tokens = world.examine()
    assert (tokens.generation, tokens.is_new) == ("first", False)
    assert tokens.epoch != "first"


def test_up_says_what_it_will_mend(world, api):
    api.delete("ConfigMap", "settings")
    assert world.examine().news == ["Mending web: ConfigMap default/settings was deleted."]


def test_another_scheduler_makes_a_new_cluster_and_says_so(world):
    tokens = world.examine(scheduler="kai")
    assert tokens.is_new and tokens.generation != "first"
    assert "scheduler cannot be changed in place" in tokens.news[0]


def test_a_cluster_that_is_gone_is_made_anew(world):
    world.cluster.engine.run("rm", "-fv", world.node)
    tokens = world.examine()
    assert tokens.is_new and "is gone" in tokens.news[0]


def test_a_lost_worker_is_an_error_and_not_a_new_cluster(world):
    with world.environment.changing() as record:
        record.layout.nodes.append("worker")
    with pytest.raises(Failure, match="The node worker is gone"):
        world.examine()


def test_a_silent_engine_is_an_error_and_not_a_new_cluster(world, engine):
    engine.halt()
    with pytest.raises(Failure, match="Cannot connect"):
        world.examine()


def test_a_record_that_a_power_cut_emptied_is_an_error_and_not_a_new_cluster(world):
    (world.environment.folder / "cluster.json").write_text("")
    with pytest.raises(Failure, match="testbed down"):
        world.examine()


@pytest.mark.parametrize(("scheduler", "is_new"), [("kai", False), ("default", True)])
def test_format_1_named_its_scheduler_among_its_parts(world, scheduler, is_new):
    identity = {"cluster shape": IDENTITY["cluster shape"], "part nodes": "1", "part kai": "2"}
    as_format_1(world, identity)
    assert world.examine(scheduler=scheduler).is_new == is_new
