"""A node that is still booting, played by a container."""

import time
import uuid
from types import SimpleNamespace

import pytest

from testbed.clients.engine import Engine
from testbed.core.pending import Pending
from testbed.state.records import Phase
from testbed.steps import load

# As kind's entrypoint does, it names containerd before that runs.
BOOT = "printf '#!/bin/sh\\nsleep 300' >/bin/boot; exec sh /bin/boot /usr/bin/containerd"


@pytest.fixture
def node(user):
    name = f"booting-{uuid.uuid4().hex[:8]}"
    user.docker("run", "--detach", f"--name={name}", "busybox:1.37", "sh", "-c", BOOT)
    yield name
    user.docker("rm", "--force", name)


@pytest.mark.parametrize("phase", [Phase.CLAIMED, Phase.INSTALLING], ids=["new", "resumed"])
def test_a_load_runs_nothing_in_a_node_before_its_containerd_has_started(user, node, phase):
    step = SimpleNamespace(engine=Engine.current(), nodes=[node], environment=SimpleNamespace(phase=phase))
    step.wait = lambda what, check, **_: check()

    with pytest.raises(Pending):
        load._deliver(step, load._Streamed(step), {})

    events = user.docker("events", "--since=0", f"--until={time.time()}", f"--filter=container={node}")
    assert "start" in events
    assert "exec_create:" not in events
