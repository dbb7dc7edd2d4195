"""A live environment whose engine and API server are fakes."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from testbed.clients import connection, shell
from testbed.core import secrets
from testbed.core.objects import make
from tests.fakes import controllers
from tests.fakes.api import ApiServer
from tests.fakes.clock import Clock
from tests.fakes.engine import FakeEngine
from tests.fakes.helm import Helm
from tests.fakes.https import Endpoint
from tests.unit.live.world import READY, Guest, World


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())
    return Clock(monkeypatch)


@pytest.fixture
def engine(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", os.pathsep.join([str(folder), os.defpath]))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return FakeEngine(folder)


@pytest.fixture(scope="session")
def endpoint(tmp_path_factory):
    with Endpoint(tmp_path_factory.mktemp("endpoint")) as served:
        yield served
        served.shutdown()


@pytest.fixture
def api(endpoint):
    endpoint.api = ApiServer()
    endpoint.api.controllers += controllers.ALL
    return endpoint.api


@pytest.fixture
def helm(api, monkeypatch):
    fake = Helm(api)
    monkeypatch.setattr("testbed.clients.helm.shell", SimpleNamespace(run=fake.run, environ=shell.environ))
    return fake


@pytest.fixture
def world(engine, api, endpoint, helm):
    return World("dev", engine, api, endpoint.kubeconfig, helm)


@pytest.fixture
def guests(engine, api, endpoint, helm, tmp_path, monkeypatch):
    """Makes environments in an existing cluster, which they reach without kubectl."""
    (kubeconfig := tmp_path / "shared.kubeconfig").write_text(json.dumps(endpoint.kubeconfig))
    (kubectl := tmp_path / "bin/kubectl").write_text('#!/bin/sh\nexec cat "$KUBECONFIG"\n')
    kubectl.chmod(0o755)
    monkeypatch.setattr(connection, "through_kubectl", lambda path, _: connection.direct(Path(path)))
    api.create(make("v1", "Node", "theirs", spec={}, status=READY), "kubelet")
    return lambda name: Guest(name, api, kubeconfig, helm)


@pytest.fixture
def guest(guests):
    return guests("guest")
