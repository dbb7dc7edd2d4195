"""The k3d driver, against a double that has k3d's configuration, names and labels."""

import os

import pytest

from tests.support import inventory, jobs
from tests.support.files import ROOT

pytestmark = pytest.mark.lab
BARE = ["cpu-default", "--set=workload=none", "--set=cluster=k3d"]


@pytest.fixture(scope="module", autouse=True)
def images(machine):
    version = os.environ["TESTBED_KUBERNETES"]
    names = {f"rancher/k3s:v{version}-k3s1": f"kindest/node:v{version}", "ghcr.io/k3d-io/k3d-tools:5.9.0": jobs.BUSYBOX}
    for name, image in names.items():
        machine.docker("tag", image, name)
    yield
    machine.docker("rmi", *names)


@pytest.fixture
def user(user):
    with inventory.unchanged(user):
        yield user.finding(ROOT / "tests/doubles/k3d")


def test_a_stack_goes_up_and_down(user):
    script = 'kubectl get nodes -oname; docker ps --filter "name=$TESTBED_OUT_CLUSTER_NAME"'
    done = user.testbed("run", *BARE, "--set=registry=true", "--", "sh", "-c", script)
    assert done.stdout.startswith("node/k3d-tb-cpu-default-")
    assert done.stdout.count("127.0.0.1:") == done.stdout.count("->") == 2


def test_a_failed_create_leaks_nothing(user):
    grove = ["grove-default", "--set=cluster=k3d", "--set=prepareOnly=true", "--set=workers=2"]
    assert (
        "failed to start the server"
        in user.having(K3D_FAULT="fail").testbed("run", *grove, "--", "true", status=1).stderr
    )


def test_a_killed_create_leaks_nothing(user):
    up = user.having(K3D_FAULT="hang").start("testbed", "up", *BARE)
    up.until(user.node).kill()
    up.wait()
    user.testbed("down")
    user.testbed("down")


def test_an_import_that_claims_success_and_loads_nothing_is_caught(user):
    said = user.having(K3D_FAULT="import").testbed("run", *BARE, "--", "true", status=1).stderr
    assert f"still lacks docker.io/library/{jobs.BUSYBOX} after an import" in said
