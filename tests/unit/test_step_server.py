"""A step as Pulumi runs it: a process whose work is done by a fork of the server."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from testbed.core import secrets
from testbed.core.errors import CANCELLED
from testbed.state.environment import Environment
from testbed.state.records import Phase
from testbed.steps import client
from testbed.steps.commands import RunCommand
from testbed.steps.server import Server
from tests.support.user import eventually
from tests.unit.test_processes import is_gone


@pytest.fixture
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("TESTBED_HOME", str(tmp_path / ("too long for a socket " * 6)))
    monkeypatch.setattr(secrets, "_known", set())
    (environment := Environment.named("dev")).begin()
    environment.pulse.mkdir()
    with environment.changing() as record:
        record.generation = "first"
    environment.enter(Phase.INSTALLING)
    return environment


@pytest.fixture
def server(environment):
    served = Server(environment.folder)
    with served._process:
        yield served


@pytest.fixture
def start(environment, server, tmp_path):
    order = {"name": "web: wait", "part": "web", "stack": "dev", "cluster": environment.cluster, "timeout": 60}
    order |= {"home": str(environment.home), "engine": {"program": "docker", "address": {}}, "generation": "first"}

    def start(script, **variables):
        server.offer("digest", json.dumps([task(script, tmp_path).encoded()]))
        env = os.environ | {client.ORDER: json.dumps(order), client.FOLDER: str(environment.folder)} | variables
        (given := tmp_path / "stdin").write_text("digest")
        with given.open() as stdin:
            command = [sys.executable, "-m", "testbed.steps", "run"]
            return subprocess.Popen(command, stdin=stdin, stderr=subprocess.PIPE, env=env, text=True)

    return start


def task(script, folder):
    return RunCommand(["sh", "-c", script], str(folder), {}, 60, "")


def sleeper(start, tmp_path):
    step = start("echo $$ >draft; mv draft pid; exec sleep 300")
    eventually((tmp_path / "pid").exists, 20, 0.02)
    return step, int((tmp_path / "pid").read_text())


def test_a_step_has_the_variables_of_its_own_process(start, tmp_path):
    assert start('printf %s "$GREETING" >said', GREETING="grüß\n").wait() == 0
    assert (tmp_path / "said").read_text() == "grüß\n"


def test_a_failure_is_said_and_recorded_without_the_programs_secrets(start, environment):
    secrets.learn(["hunter2hunter2"])
    said = (step := start("echo it is hunter2hunter2; exit 3")).communicate()[1]
    assert step.returncode == 1 and "it is [secret]" in said and "hunter2" not in said
    assert environment.record.failure.step == "web: wait"


def test_killing_the_process_ends_all_that_the_step_started(start, tmp_path):
    step, pid = sleeper(start, tmp_path)
    step.kill()
    assert eventually(lambda: is_gone(pid), 20, 0.02)


def test_a_fork_that_is_killed_fails_its_step(start, tmp_path):
    step, pid = sleeper(start, tmp_path)
    psutil.Process(pid).parent().kill()
    assert step.wait(20) == 1 and eventually(lambda: is_gone(pid), 20, 0.02)


def test_a_step_outlives_the_program_but_not_the_environment(start, server, environment, tmp_path):
    step, pid = sleeper(start, tmp_path)
    server._process.stdin.close()
    server._process.wait(20)
    assert not is_gone(pid) and not (environment.folder / client.SOCKET).exists()
    environment.enter(Phase.REMOVING)
    assert CANCELLED in step.communicate(timeout=20)[1] and step.returncode == 1
