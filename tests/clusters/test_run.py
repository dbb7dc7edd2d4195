"""`run`, and what happens to environments that nobody takes down."""

import json
import os
import signal
import time
from contextlib import suppress

import pytest

from tests import chaos
from tests.support import inventory
from tests.support.files import workflow_step, write
from tests.support.user import eventually

BARE = ["cpu-default", "--set=workload=none"]
# It ignores every polite request, and leaves a child in a session of its own.
STUBBORN = "trap '' INT TERM HUP; echo has $TESTBED_OUT_CAPABILITIES; setsid sleep 999 & touch started; sleep 999"


def cancel_as_github_does(process):
    for number, grace in ((signal.SIGINT, 7.5), (signal.SIGTERM, 2.5), (signal.SIGKILL, 1)):
        with suppress(ProcessLookupError):
            os.kill(process.pid, number)
        with suppress(AssertionError):
            eventually(lambda: process.poll() is not None, grace)


@pytest.fixture
def lookalike(user):
    """Makes what looks like somebody else's cluster, and requires that it is still there afterwards."""
    made = []
    user.docker("tag", "busybox:1.37", inventory.BYSTANDER)

    def make(name):
        label = f"--label=io.x-k8s.kind.cluster={name}"
        made.extend(user.docker("create", f"--name={name}-control-plane", label, inventory.BYSTANDER))

    yield make
    user.docker("rm", *made)
    user.docker("rmi", inventory.BYSTANDER)


def test_run_passes_arguments_verbatim_and_returns_the_status_with_diagnostics(user):
    arguments = ["^(Test_CM|Test_CRD)", "a  b", "$HOME", "--keep", ""]
    script = """printf '[%s]' "$@"; kubectl create secret generic s --from-literal=k=hunter2hunter2 >&2
        kubectl create configmap c --from-literal=k=hunter2hunter2 >&2; exit 7"""
    with inventory.unchanged(user):
        done = user.testbed("run", *BARE, "--", "sh", "-c", script, "sh", *arguments, status=7)
    assert done.stdout == "".join(f"[{argument}]" for argument in arguments)
    [folder] = user.cwd.glob("testbed-diagnostics/*")
    written = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
    assert "The command ended with status 7" in written["SUMMARY.txt"]
    assert {"events.txt", "objects/pods.yaml", "versions.txt", "timings.json"} <= set(written)
    assert {"pods", "nodes"} <= {name.partition("/")[0] for name in written}
    assert "[secret]" in written["objects/configmaps.yaml"] and "hunter2" not in str(written)


@pytest.mark.parametrize("during", ["up", "the command"])
def test_githubs_cancellation_of_the_action_leaves_nothing(user, during):
    inputs = {"NAME": "job-1", "STACK": "cpu-default", "SOURCE": "", "STACKS": "", "RUNNER_TEMP": user.cwd}
    runner = user.having(**inputs, SET="workload=none\r\n\n  hardware=sim\n", COMMAND=STUBBORN)
    with inventory.unchanged(user, seconds=60):
        run = runner.start("bash", "-eo", "pipefail", "-c", workflow_step("action.yml", "run"))
        run.until(user.node if during == "up" else (user.cwd / "started").exists)
        cancel_as_github_does(run)
        assert run.returncode in (130, -signal.SIGKILL)
    assert ("has gpu" in run.said) == (during == "the command")


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGKILL, -9)])
def test_a_signal_leaves_nothing(user, number, status):
    with inventory.unchanged(user, seconds=60):
        run = user.start("testbed", "run", *BARE, "--", "true").until(user.node)
        os.killpg(run.pid, number)
        assert run.wait() == status


def test_a_run_that_times_out_is_kept_until_its_ttl(user):
    with inventory.unchanged(user, seconds=60):
        done = user.testbed("run", *BARE, "--keep", "--set=timeout=6s", "--set=ttl=6s", "--", "true", status=124)
        assert "Keeping cpu-default" in done.stderr
        assert "cpu-default" in user.listed()


def test_homes_share_an_engine_and_sweep_takes_only_what_is_due(user, lookalike):
    name, other = "Zoë's [pr] #1", user.having(TESTBED_HOME=user.cwd / "other home")
    lookalike("tb-foreign")
    with inventory.unchanged(user):
        ups = [
            one.start("testbed", "up", *BARE, "--name", name, f"--set=ttl={ttl}")
            for one, ttl in ((user, "1h"), (other, "1s"))
        ]
        ups[0].until(lambda: "claim the name" in ups[0].said)
        assert "is in use by testbed up" in user.testbed("down", name, status=1).stderr
        assert [up.wait() for up in ups] == [0, 0], [up.said for up in ups]

        ours, theirs = user.listed()[name], other.listed()[name]
        assert (ours["health"], theirs["health"]) == ("ready", "ready")
        assert 3400 < ours["expires"] - time.time() <= 3600
        due = {one["cluster"]: one["reason"] for one in json.loads(user.testbed("sweep", "--dry-run", "--json").stdout)}
        assert (due.get(ours["cluster"]), due[theirs["cluster"]]) == (None, "expired")
        assert other.node()
        twin = user.evaluating().having(TESTBED_HOME=user.cwd / "twin")  # the same backend, and so the same names
        assert f"in {user.home}, so testbed leaves it alone" in twin.testbed("down", name, status=2).stderr

        # A failed cleanup is not hidden by a passing command, and leaves an orphan for the sweep.
        write(user.cwd, {"docker": '#!/bin/sh\n[ ! -e "$0.broken" ] || exit 1\nPATH=${PATH#*:} exec docker "$@"\n'})
        (user.cwd / "docker").chmod(0o755)
        fragile = user.evaluating().finding(user.cwd)
        user.testbed("down", name)  # a run keeps what it finds up
        said = fragile.testbed("run", *BARE, "--name", name, "--", "touch", "docker.broken", status=1).stderr
        assert "error:" in said
        eventually(lambda: not inventory.processes(user))  # the watchdog's second try
        assert user.listed()[name]["health"] == "orphaned"
        (user.cwd / "docker.broken").unlink()
        sweeps = [user.start("testbed", "sweep"), other.start("testbed", "down", name)]
        assert [sweep.wait() for sweep in sweeps] == [0, 0], [sweep.said for sweep in sweeps]


def test_a_cluster_of_our_name_that_we_did_not_make_is_left_alone(user, lookalike):
    lookalike(user.evaluating("cpu-default").env["KUBECONFIG"].split("/")[-2])
    with inventory.unchanged(user):
        assert "did not make the cluster" in user.testbed("up", *BARE, status=2).stderr
        assert "leaves it alone" in user.testbed("down", status=2).stderr


def test_a_few_kills_at_random_moments(user, clone):
    assert chaos.leaks(user.inside(clone), kills=3, seed=1) == []


def test_several_commands_may_make_a_new_homes_stacks_at_once(user):
    fresh = user.having(TESTBED_HOME=user.cwd / "new home")
    commands = [fresh.start("testbed", "env") for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0], [command.said for command in commands]
