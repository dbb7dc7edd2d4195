"""`sweep` removes what nobody will, and looks again just before it does."""

import os
import shutil

import pytest

from testbed import clusters
from testbed.core.data import digest
from testbed.lifecycle import sweep
from testbed.state import locks
from tests.unit.live.world import recorded


@pytest.fixture
def leased(engine):
    def make(name, ttl):
        environment = recorded(name, engine)
        clusters.of(environment).renew(ttl)
        return environment

    return make


def test_the_expired_and_the_orphaned_go_and_the_stopped_stays(engine, leased):
    stopped = leased("stopped", 3600)
    engine.set_state(f"{stopped.cluster}-control-plane", "exited")
    engine.add_node("kind")
    staying = engine.names()
    leased("expired", -1)
    with leased("killed-run", 3600).changing() as record:
        record.is_temporary = True
    shutil.rmtree(leased("lost-home", 3600).folder)

    found = sweep.entries()
    verdicts = {"expired": "expired", "killed-run": "orphaned", "lost-home": "orphaned", "stopped": None}
    assert {entry.name: entry.verdict for entry in found} == verdicts
    assert [sweep.remove(entry, print) for entry in found] == [True, True, True, False]
    assert engine.names() == staying


def test_one_that_was_renewed_after_the_listing_stays(engine, leased):
    environment = leased("dev", -1)
    [entry] = sweep.entries()
    clusters.of(environment).renew(3600)
    assert entry.verdict and not sweep.remove(entry, print)
    assert engine.states()


def test_one_that_a_command_is_working_on_stays(engine, leased):
    environment = leased("dev", -1)
    [earlier] = sweep.entries()
    with locks.held(environment, "run"):
        assert [(entry.health, entry.verdict) for entry in sweep.entries()] == [("busy", None)]
        assert not sweep.remove(earlier, print)
    assert engine.states()


def test_one_from_another_machine_is_no_orphan_though_its_folder_is_not_here(engine, leased):
    shutil.rmtree(leased("dev", 3600).folder)
    with engine.changing() as world:
        [volume] = world["volume"].values()
        volume["Labels"]["testbed.host"] = "another-machine"
    assert [(entry.health, entry.verdict) for entry in sweep.entries()] == [("running", None)]


def test_of_the_old_files_in_the_home_only_ours_go(engine, home):
    theirs = ["cache/weights", "locks/deploy", "runs/experiment-1"]
    for name in [*theirs, f"cache/{digest('old')}", "locks/tb-old-12345678", "runs/tb-old-12345678-abcdefgh"]:
        (home / name).mkdir(parents=True)
        os.utime(home / name, (0, 0))
    sweep.tidy()
    assert sorted(str(path.relative_to(home)) for path in home.glob("*/*")) == theirs
