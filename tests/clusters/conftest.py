"""Every test here needs Docker. They run in two lanes, each with a home whose path would break a script."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support import files
from tests.support.user import User

LAB = files.ROOT.parent / "shared/lab/lab"
BYSTANDER = "tb-bystander"

# These sweep the engine or leave orphans on it, so they must take turns.
CLEANUP_LANE = {"test_faults", "test_install", "test_k3d", "test_pull_request", "test_run", "test_stored"}
# This one shares the bystander with them.
CLEANUP_LANE |= {"test_existing"}
# These install charts with hooks, as do others under Helm 4.
UNDER_HELM_3 = {"test_existing", "test_faults", "test_options"}


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.xdist_group("cleanup" if item.path.stem in CLEANUP_LANE else "stacks"))


def _docker_answers():
    return shutil.which("docker") and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    if not _docker_answers():
        pytest.skip("Docker is not running, so the cluster tests are skipped")
    return User.at(tmp_path_factory.mktemp("machine") / 'Zoë\'s [odd] "place"')


def _remove_everything(user):
    for name in user.listed():
        user.testbed("down", name)


@pytest.fixture(scope="module", autouse=True)
def _leave_nothing_after_a_failure(machine):
    yield
    _remove_everything(machine)


@pytest.fixture(scope="session")
def bystander(machine):
    """The node of somebody else's kind cluster, in the user's own kubeconfig. It is paused to spare the processor."""
    version, node = os.environ.get("TESTBED_KUBERNETES"), f"{BYSTANDER}-control-plane"
    machine.testbed("env")  # so that kind is installed
    flags = [f"--name={BYSTANDER}", "--config=-", *([f"--image=kindest/node:v{version}"] if version else [])]
    quick = {"kind": "Cluster", "apiVersion": "kind.x-k8s.io/v1alpha4"}
    quick["kubeadmConfigPatches"] = ["kind: KubeletConfiguration\nsyncFrequency: 1s"]
    machine.run("kind", "create", "cluster", *flags, stdin=json.dumps(quick))
    machine.docker("pause", node)
    yield node
    state = machine.docker("inspect", "--format={{.State.Status}}", node, status=None)
    machine.run("kind", "delete", "cluster", f"--name={BYSTANDER}")
    assert state == ["paused"]


@pytest.fixture
def helm_3():
    """The folder of the Helm that testbed installs for its users. The lab's own is Helm 4."""
    if not (folder := os.environ.get("HELM_3_FOLDER")):
        pytest.skip("it needs HELM_3_FOLDER, which .ci/run sets")
    return folder


@pytest.fixture
def user(machine, tmp_path, request):
    (folder := tmp_path / "my [é] 'work'").mkdir()
    is_helm_3 = request.path.stem in UNDER_HELM_3 and "HELM_3_FOLDER" in os.environ
    return (machine.finding(os.environ["HELM_3_FOLDER"]) if is_helm_3 else machine).inside(folder)


def pytest_runtest_setup(item):
    if item.get_closest_marker("lab") and not (LAB.exists() and os.environ.get("TESTBED_MIRROR")):
        pytest.skip("it needs the lab")


@pytest.fixture(scope="module")
def clone(machine, request):
    return files.clone(machine.cwd / f"testbed for {request.path.stem}")


@pytest.fixture
def checkout(user):
    user.run(LAB, "checkout", user.cwd / "trainer")
    return user.cwd / "trainer"


@pytest.fixture(scope="session")
def stand_ins(machine):
    """Gives the stand-in program the names of images that cannot be had here."""
    context, named = machine.cwd / "stand-in", set()
    shutil.copytree(files.ROOT / "tests/doubles/stand-in", context)
    subprocess.run(["go", "build", "-o", "stand-in", "main.go"], cwd=context, env=os.environ | {"CGO_ENABLED": "0"})
    [image] = machine.docker("build", "--quiet", context)

    def name(*references):
        for reference in set(references) - named:
            assert not machine.docker("images", "--quiet", reference), f"{reference} is real, and would be replaced"
            machine.docker("tag", image, reference)
            named.add(reference)

    yield name
    machine.docker("rmi", "--force", image)


@pytest.fixture
def gpu_host(user, stand_ins):
    operands = ["nvcr.io/nvidia/gpu-operator:v26.3.1", "nvcr.io/nvidia/k8s-device-plugin:v0.19.0"]
    stand_ins(*operands, "registry.k8s.io/nfd/node-feature-discovery:v0.18.3")
    exporter = "nvcr.io/nvidia/k8s/dcgm-exporter:4.5.1-4.8.0-distroless"
    stand_ins(exporter, "nvcr.io/nvidia/k8s/container-toolkit:v1.19.0")  # the frozen chart cannot turn these off
    doubles = files.ROOT / "tests/doubles/gpu"
    return user.finding(doubles).having(REAL_DOCKER=shutil.which("docker"), XDG_CONFIG_HOME=doubles)
