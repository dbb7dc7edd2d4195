"""A stack that an earlier release made can still be listed, updated and destroyed."""

import json
import re
import shutil

import pytest

from tests.support import faults, inventory
from tests.support.files import ROOT, edit, git, write
from tests.support.installs import install
from tests.support.jobs import BUSYBOX

STACK = "guestbook"
FORMAT_1 = "b1114d1"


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
    write(shell.home, {name: one if isinstance(one, str) else json.dumps(one) for name, one in stored["files"].items()})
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


def test_an_environment_of_format_1_keeps_its_cluster_through_this_releases_up(user, clone, tmp_path):
    git(ROOT, "archive", "--output", tmp_path / "old.tar", FORMAT_1)
    shutil.unpack_archive(tmp_path / "old.tar", tmp_path / "source")
    install(user, tmp_path / "old", tmp_path / "source")
    project = faults.project(user.cwd / "project")
    shell = user.inside(clone).evaluating("--stacks", project)

    def identities():
        kinds = "namespaces,configmaps,deployments,services"
        found = [one["metadata"] for one in cluster.get(kinds, "--all-namespaces")]
        places = [one.get("namespace", one["name"]) for one in found]  # the tests' own namespace is new
        return {
            one["uid"] for one, at in zip(found, places, strict=True) if not re.fullmatch("testbed-[0-9a-f]{12}", at)
        }

    with inventory.unchanged(shell):
        user.run(tmp_path / "old/bin/testbed", "up", STACK, "--stacks", project, "--set=values.guestbook.greeting=Hi")
        cluster = shell.cluster(STACK)
        cluster.kubectl("create", "configmap", "my-results")
        before = identities()
        shutil.rmtree(tmp_path / "old")

        edit(project / "app/index.html", "Welcome", "Welcome back")
        assert "anew" not in shell.testbed("up", STACK).stderr
        assert identities() == before
        assert faults.served(cluster) == "Hi\nWelcome back to the guestbook.\n"
        shell.run("pulumi", "up", "--stack", STACK, "--yes", "--skip-preview", "--expect-no-changes")
        shell.pulumi("destroy", STACK)
