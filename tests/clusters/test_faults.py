"""Fails or kills each step in turn, cleans up twice, and requires the inventory from before."""

import os
import shutil
import signal
import sys

import pytest

from tests.support import faults, files, inventory
from tests.support.faults import STACK
from tests.support.files import edit, write


@pytest.fixture
def project(user):
    return faults.project(user.cwd / "project")


@pytest.fixture
def shell(user, project, clone):
    return user.inside(clone).evaluating("--stacks", project)


@pytest.fixture(autouse=True)
def same_inventory(bystander, shell):
    with inventory.unchanged(shell):
        yield
        shell.testbed("down", STACK)  # only now, so that it cannot make up for a failed cleanup


@pytest.fixture
def is_clean(shell):
    before = inventory.take(shell)

    def is_clean(plugins_may_remain=False):
        excused = inventory.is_plugin if plugins_may_remain else lambda _: False
        assert inventory.difference(shell, before, excused=excused) == set()
        return True

    return is_clean


def up_until(shell, step):
    up = shell.start("pulumi", "up", "--stack", STACK, "--yes", "--skip-preview")
    return up.until(lambda: f"{step} creating" in up.said)


def destroy_twice(shell):
    shell.pulumi("destroy", STACK, timeout=90)
    shell.pulumi("destroy", STACK, timeout=90)


@pytest.mark.parametrize("step", ["claim the name", "create the cluster"])
def test_after_sigkill_cancel_and_destroy_are_enough(shell, is_clean, step):
    up = up_until(shell, step)
    up.until(lambda: step == "claim the name" or shell.node())
    up.kill()
    up.wait()
    shell.pulumi("cancel", STACK)
    destroy_twice(shell)
    assert is_clean(plugins_may_remain=True)


def test_without_its_guard_the_program_leaks(shell, project, tmp_path):
    unguarded = shell.inside(files.clone(tmp_path / "unguarded")).having(PYTHONPATH=tmp_path / "unguarded")
    edit(unguarded.cwd / "testbed/components/cluster.py", "delete=script", 'delete="true"')
    before = inventory.take(shell)
    up = up_until(unguarded, "create the cluster").until(shell.node)
    up.kill()
    up.wait()
    unguarded.pulumi("cancel", STACK)
    destroy_twice(unguarded)
    assert any(thing.startswith(f"container tb-{STACK}") for thing in inventory.difference(shell, before, 0))


def test_a_broken_dockerfile_is_named_and_destroy_needs_neither_sources_nor_python(shell, project, is_clean):
    write(project, {"app/Dockerfile": "FROM busybox:1.37\nRUN echo it is broken; exit 3\n"})
    said = shell.testbed("up", STACK, status=1, timeout=60).stderr
    assert "Cannot build the image guestbook" in said and "it is broken" in said
    shutil.rmtree(project)
    path = [folder for folder in shell.env["PATH"].split(os.pathsep) if not folder.startswith(sys.prefix)]
    destroy_twice(
        shell.having(PULUMI_PYTHON_CMD="/absent/python", PATH=os.pathsep.join(path), DOCKER_HOST="unix:///no")
    )
    assert is_clean()
    project.mkdir()


def test_down_refuses_a_live_run_and_ends_a_dead_one_whose_state_is_lost(shell, is_clean):
    up = up_until(shell, "create the cluster").until(shell.node)
    assert f"in use by pulumi, process {up.pid}" in shell.testbed("down", STACK, status=1).stderr
    assert "in use by pulumi" in shell.testbed("run", STACK, "--", "true", status=1).stderr
    assert shell.node()
    up.kill()
    up.wait()
    shutil.rmtree(shell.home / "state/.pulumi/locks")
    for state in shell.home.glob(f"state/.pulumi/stacks/testbed/{STACK}.*"):
        state.unlink()
    shell.testbed("down", STACK)
    assert is_clean()


def test_an_interrupted_load_with_an_unreadable_state(shell, is_clean):
    up = up_until(shell, "create the cluster")
    up.until(lambda: "copying" in up.said)
    os.killpg(up.pid, signal.SIGINT)
    up.wait()
    (shell.home / f"state/.pulumi/stacks/testbed/{STACK}.json").write_text('{"version": 3, "checkp')
    shell.testbed("down", STACK)
    assert is_clean()


def test_a_terminated_run_whose_cluster_is_then_deleted_by_hand(shell, is_clean):
    up = up_until(shell, "create the cluster").until(shell.node)
    up.terminate()
    up.wait()
    shell.docker("rm", "--force", "--volumes", shell.node())
    shell.pulumi("cancel", STACK)
    destroy_twice(shell)
    assert is_clean(plugins_may_remain=True)


def test_a_half_installed_chart_on_a_hung_cluster(shell, project, is_clean):
    faults.add_hook(project, "sleep 600")
    up = up_until(shell, "guestbook: install the chart")
    cluster = shell.cluster(STACK)
    up.until(lambda: cluster.pods("hook", "guestbook"))
    up.kill()
    up.wait()
    shell.docker("pause", shell.node())
    summary = shell.testbed("diagnose", STACK, "--output", project, timeout=90).stdout
    assert "is paused" in summary
    shell.pulumi("cancel", STACK)
    destroy_twice(shell)
    assert is_clean(plugins_may_remain=True)


def test_a_failed_proof_converges_and_after_a_missing_image_a_stopped_cluster_is_destroyed(shell, project, is_clean):
    edit(project / "visit.yaml", "[timeout,", "[sh, -c, 'echo no answer; exit 7', timeout,")
    edit(project / "visit.yaml", "OnFailure", "Never")
    assert "exited with status 7 (Error):\n  no answer" in shell.testbed("up", STACK, status=1).stderr
    assert shell.listed()[STACK]["health"] == "failed"
    faults.project(project)
    shell.pulumi("up", STACK)
    assert shell.listed()[STACK]["health"] == "ready"

    absent = f"localhost:1/absent@sha256:{'0' * 64}"  # nodes pull what is named by digest themselves
    edit(project / "chart/templates/guestbook.yaml", "{{ .Values.image.repository }}:{{ .Values.image.tag }}", absent)
    said = shell.testbed("up", STACK, status=1).stderr
    assert f"cannot start {absent}" in said and "Pull" in said
    shell.docker("kill", shell.node())
    destroy_twice(shell)
    assert is_clean()


def test_an_image_that_the_engine_cannot_get_is_named_at_once(shell, is_clean):
    said = shell.testbed("up", STACK, "--set=preload=localhost:1/absent:1", status=None, timeout=60).stderr
    assert "the image localhost:1/absent:1" in said
    destroy_twice(shell)
    assert is_clean()


def test_down_needs_no_passphrase(shell, is_clean):
    up = up_until(shell, "create the cluster").until(shell.node)
    os.killpg(up.pid, signal.SIGKILL)
    up.wait()
    state = shell.home / f"state/.pulumi/stacks/testbed/{STACK}.json"
    edit(state, '"salt":"v1:', '"salt":"v1:Else')  # as if it had been made with another one
    shell.having(PULUMI_CONFIG_PASSPHRASE="wrong").testbed("down", STACK)
    assert is_clean()


def test_destroy_reports_no_success_while_something_remains(shell, project, is_clean):
    up = up_until(shell, "create the cluster").until(shell.node)
    up.kill()
    up.wait()
    shell.pulumi("cancel", STACK)
    write(project, {"docker": "#!/bin/sh\necho Cannot connect to the Docker daemon >&2\nexit 1\n"})
    (project / "docker").chmod(0o755)
    assert "docker does not answer" in shell.finding(project).pulumi("destroy", STACK, status=1).said
    destroy_twice(shell)
    assert is_clean(plugins_may_remain=True)
