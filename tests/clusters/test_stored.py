"""A stack that an earlier release made can still be listed and destroyed."""

import json

import pytest

from tests.support import inventory
from tests.support.files import ROOT, write
from tests.support.jobs import BUSYBOX

STACK = "guestbook"


def restore(shell, file):
    """Its state, records and lease as they were stored, and a container in place of its node."""
    cluster = shell.testbed("env", STACK).stdout.split("/kubeconfig")[0].rpartition("/")[2]
    places = {name: shell.env.get(name, "") for name in ("DOCKER_HOST", "DOCKER_CONFIG")}
    text = file.read_text()
    for name, value in (places | {"HOME": str(shell.home), "CLUSTER": cluster}).items():
        text = text.replace(f"@{name}@", value)
    stored = json.loads(text)
    for stale in shell.home.glob(f"state/.pulumi/stacks/testbed/{STACK}.json*"):
        stale.unlink()
    write(shell.home, {name: json.dumps(content) for name, content in stored["files"].items()})
    shell.docker("volume", "create", *(f"--label={key}={value}" for key, value in stored["lease"].items()), cluster)
    shell.docker("create", f"--name={cluster}-control-plane", f"--label=io.x-k8s.kind.cluster={cluster}", BUSYBOX)


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/stored/*.json")), ids=lambda file: file.stem)
def test_a_stored_stack_is_destroyed(user, clone, tmp_path, file):
    shell = user.having(TESTBED_HOME=tmp_path / "home").inside(clone).evaluating("--stacks", ROOT / "examples" / STACK)
    with inventory.unchanged(shell):
        restore(shell, file)
        assert shell.listed()[STACK]["health"] == "stopped"
        shell.pulumi("destroy", STACK)
    with inventory.unchanged(shell):
        restore(shell, file)
        assert shell.testbed("down", STACK).stderr == f"{STACK} is gone.\n"
