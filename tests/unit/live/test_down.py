"""`down` needs only the engine, removes all of one cluster, and believes only the engine."""

import os
import shutil
import subprocess
import sys

import pytest

from testbed import clusters
from testbed.clusters import guard
from testbed.core.errors import Failure, Refusal
from testbed.lifecycle import last_up
from testbed.lifecycle.down import tear_down
from testbed.state.environment import Environment
from testbed.steps.context import Step
from tests.fakes.api import Refused
from tests.unit.live.world import recorded
from tests.unit.test_processes import is_gone


@pytest.fixture
def environment(engine):
    made = recorded("dev", engine)
    clusters.of(made).renew(3600)
    return made


def test_all_of_the_cluster_goes_and_nothing_with_a_like_name(engine, environment, tmp_path):
    cluster = environment.cluster
    engine.add("network", f"k3d-{cluster}")
    engine.add("volume", "images", {"k3d.cluster": cluster})
    engine.add("container", "server", {"k3d.cluster": cluster}, Uses=["images", f"k3d-{cluster}"])
    engine.add("container", "registry", {"testbed.cluster": cluster})
    ours = engine.names()
    engine.add_node(f"{cluster}-2")
    engine.add("container", f"{cluster}-debug")
    engine.add("network", f"k3d-{cluster}-2")
    engine.add("volume", f"{cluster}-data")
    theirs = engine.names() - ours
    for name, text in [("kubeconfig1", cluster), ("kubeconfig2", "production")]:
        (tmp_path / name).write_text(text)

    tear_down(environment, keep_stack=False, say=print)
    assert engine.names() == theirs
    assert not environment.folder.exists()
    assert [path.name for path in tmp_path.glob("kubeconfig*")] == ["kubeconfig2"]


@pytest.mark.parametrize("text", ["", "[1]", '{"format": 99, "program": "docker", "address": {}}', None])
def test_no_record_that_is_broken_newer_or_lost_keeps_a_cluster_alive(engine, environment, text):
    for name in ("claim", "cluster", "engine", "last-up", "instance"):
        (environment.folder / f"{name}.json").write_text(text or "")
    if text is None:
        shutil.rmtree(environment.folder)
    tear_down(environment, keep_stack=False, say=print)
    assert engine.names() == set()


def test_a_state_that_pulumi_could_not_read_goes_too(environment, home):
    (state := home / "state/.pulumi/stacks/testbed/dev.json").parent.mkdir(parents=True)
    state.write_text("{")
    tear_down(environment, keep_stack=False, say=print)
    assert not state.exists()


def test_a_silent_engine_is_a_failure_and_the_records_stay_for_another_try(engine, environment):
    engine.halt()
    with pytest.raises(Failure, match="docker does not answer"):
        tear_down(environment, keep_stack=False, say=print)
    assert (environment.folder / "engine.json").exists()


def test_the_former_guard_of_a_component_that_moved_leaves_its_cluster_alone(engine, environment):
    last_up.note_start(clusters.of(environment), "id", last_up.Tokens("first", "first"), "the new urn")
    for owner, remains in [("the old urn", True), ("the new urn", False)]:
        variables = guard.variables(environment, environment.engine()) | {"GUARD_OWNER": owner}
        subprocess.run(["/bin/sh", "-c", guard.SCRIPT], env=os.environ | variables, check=True)
        assert bool(engine.names()) == remains


@pytest.mark.parametrize("by_guard", [True, False], ids=["the guard", "without it"])
def test_the_folder_of_a_killed_run_goes_but_not_that_of_the_present_one(environment, home, monkeypatch, by_guard):
    killed, present, neighbour = (
        home / f"runs/{environment.cluster}-{end}" for end in ("a" * 8, "b" * 8, "2-cccccccc")
    )
    for folder in (killed, present, neighbour):
        (folder / "stacks").mkdir(parents=True)
    monkeypatch.setenv("TMPDIR", str(present))
    guard.run(environment, environment.engine()) if by_guard else environment.forget_killed_runs()
    assert set(home.glob("runs/*")) == {present, neighbour}


def test_a_cluster_that_has_our_name_and_no_lease_is_left_alone(engine):
    environment = Environment.named("dev")
    node = engine.add_node(environment.cluster)
    with pytest.raises(Refusal, match="testbed did not make the cluster"):
        tear_down(environment, keep_stack=False, say=print)
    assert engine.names() == {node}


def test_a_cluster_that_another_home_holds_is_left_alone(engine, environment, tmp_path):
    before = engine.names()
    with pytest.raises(Refusal, match="belongs to"):
        tear_down(Environment("dev", environment.cluster, tmp_path / "another home"), keep_stack=False, say=print)
    assert engine.names() == before


def test_an_empty_name_does_not_mean_the_stack_itself(engine, environment):
    before = engine.names()
    done = subprocess.run(
        [sys.executable, "-m", "testbed", "down", "dev", "--name", ""], capture_output=True, text=True
    )
    assert (done.returncode, engine.names()) == (2, before) and "The name is empty" in done.stderr


@pytest.mark.parametrize("path", ["/deployments", "/apis/apps/v1"])
def test_a_kind_that_cannot_be_listed_is_not_taken_for_an_empty_one(guest, api, monkeypatch, path):
    def busy(method, url, *rest, answer=api.answer):
        if url.endswith(path):
            raise Refused(429, "Too many requests")
        return answer(method, url, *rest)

    monkeypatch.setattr(api, "answer", busy)
    with pytest.raises(Failure, match="Too many requests"):
        guest.cluster.belongings()


def test_a_renewal_calls_off_the_watchdog_of_a_kept_run(environment):
    (kept := environment.folder / "kept").write_text("1")
    clusters.of(environment).renew(3600)
    assert not kept.exists()


def test_the_folder_of_a_command_that_was_killed_as_it_made_a_stack_goes(environment, home):
    (home / "runs/init-abcd1234/stacks").mkdir(parents=True)
    tear_down(environment, keep_stack=False, say=print)
    assert list(home.glob("runs/*")) == []


def test_a_server_that_a_command_left_goes_with_its_own_environment_only(engine, environment, tmp_path):
    def serve(where):
        detached = "subprocess.Popen(['sleep', '300'], start_new_session=True)"
        script = f"import subprocess; print({detached}.pid, file=open('pid', 'w'))"
        Step(clusters.of(where), "first", 60).run([sys.executable, "-c", script], str(tmp_path), {}, 60)
        return int((tmp_path / "pid").read_text())

    ours, theirs = serve(environment), serve(other := recorded("other", engine))
    tear_down(environment, keep_stack=False, say=print)
    assert is_gone(ours) and not is_gone(theirs)
    tear_down(other, keep_stack=False, say=print)
    assert is_gone(theirs)
