"""The main job. The tests in this file follow one stack through its life, in order."""

import json
import re
import sys

import pytest
import yaml

from tests.clusters.conftest import LAB
from tests.support import inventory, jobs
from tests.support.files import ROOT, edit, git, write

STACK = "cpu-default"
README = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def shell(machine, clone):
    return machine.inside(clone).evaluating()


@pytest.fixture(scope="module")
def before(shell):
    return inventory.take(shell)


@pytest.fixture(scope="module")
def source(machine):
    machine.run(LAB, "checkout", folder := machine.cwd / "my trainer")
    return folder


def follow(reader, *blocks):
    return reader.run("bash", "-eo", "pipefail", "-c", "".join(blocks))


def steps(done):
    return set(re.findall(r"done +(.+) \(", done.stderr))


def test_the_preview_of_a_fresh_stack_lists_the_objects_and_makes_nothing(shell, before):
    said = shell.pulumi("preview", STACK).said
    assert re.search(r"Deployment kubeflow-system/kubeflow-trainer-controller-manager +create", said)
    assert re.search(r"ClusterTrainingRuntime torch-distributed +create", said)
    assert inventory.difference(shell, before) == set()


def test_the_readmes_train_job_completes_as_soon_as_make_up_returns(machine, shell, clone, before):
    up, use, _ = README
    (clone / ".venv").symlink_to(sys.prefix)  # there may be no network to install from
    said = follow(machine.inside(clone).having(MAKEFLAGS="PYTHON=false INSTALLED="), up, use).said
    assert "cpu-default is ready" in said and "condition met" in said
    cluster = shell.cluster(STACK)
    assert [pod["status"]["phase"] for pod in cluster.pods("hello")] == ["Succeeded"] * 2
    assert len(cluster.get("clustertrainingruntimes")) == 9
    assert cluster.get("trainjobs,trainingruntimes,jobsets,jobs,pods", "--namespace", cluster.output("namespace")) == []
    (clone / ".venv").unlink()


def test_the_outputs_are_the_same_everywhere(shell):
    outputs = json.loads(shell.run("pulumi", "stack", "output", "--json", "--stack", STACK).stdout)
    cluster = shell.cluster(STACK)
    published = cluster.get("configmap", "testbed", "--namespace=kube-public")["data"]
    assert set(outputs) == {
        "kubeconfig",
        "cluster_name",
        "namespace",
        "scheduler_name",
        "queue",
        "capabilities",
        "images",
        "registry",
    }
    assert published == {name: cluster.output(name) for name in outputs}
    assert (outputs["kubeconfig"], outputs["capabilities"]) == (cluster.user.env["KUBECONFIG"], [])
    assert "nvidia.com/gpu" not in str(cluster.get("nodes"))


def test_pytest_attaches_to_the_stack_and_leaves_it_up(shell, tmp_path):
    test = "def test_it(testbed, testbed_namespace):\n    testbed.kubectl('get', 'namespace', testbed_namespace)\n"
    assert "1 passed" in shell.inside(write(tmp_path, {"test_it.py": test})).run("pytest").stdout
    assert shell.listed()[STACK]["health"] == "ready"


@pytest.mark.lab
def test_a_checkout_is_built_and_a_second_up_changes_nothing(shell, source):
    assert len([step for step in steps(shell.testbed("up", "--source", source)) if step.startswith("build ")]) == 7
    cluster = shell.cluster(STACK)
    images = json.loads(cluster.output("images"))
    held = shell.docker("exec", f"{cluster.output('cluster_name')}-control-plane", "ctr", "-n=k8s.io", "i", "ls", "-q")
    assert set(images.values()) - set(held) == {jobs.BUSYBOX}  # which containerd knows by its long name
    assert images["deepspeed-runtime"] in str(cluster.get("clustertrainingruntime", "deepspeed-distributed"))
    shell.run("pulumi", "up", "--stack", STACK, "--yes", "--skip-preview", "--expect-no-changes")
    assert git(source, "status", "--short", "--ignored") == ""


@pytest.mark.lab
def test_an_edit_reaches_only_what_it_must(shell, source):
    cluster = shell.cluster(STACK)
    running = cluster.containers()
    edit(source / "docs/index.md", "Stands", "It stands")
    assert "(no change)" in shell.testbed("up").stderr
    assert cluster.containers() == running

    edit(source / "pkg/controller/controller.go", "stands", "still stands")
    assert {step for step in steps(shell.testbed("up")) if step.startswith("build ")} == {
        "build trainer-controller-manager"
    }
    now = cluster.containers()
    rolled = [name for name in running | now if running.get(name) != now.get(name)]
    assert [name.rsplit("-", 2)[0] for name in rolled] == ["kubeflow-trainer-controller-manager"] * 2


@pytest.mark.lab
def test_a_webhook_that_never_listens_is_named(shell, source):
    # Only that of the cluster's runtimes, or the proof would fail too, and sometimes first.
    elsewhere = [{"op": "add", "path": "/webhooks/0/clientConfig/service/port", "value": 1}]
    target = {"kind": "ValidatingWebhookConfiguration", "name": ".*trainer.*"}
    overlay = source / "manifests/overlays/manager/kustomization.yaml"
    content = yaml.safe_load(overlay.read_text())
    content["patches"] = [*content.get("patches", []), {"target": target, "patch": json.dumps(elsewhere)}]
    write(overlay.parent, {overlay.name: content})
    edit(source / "manifests/base/runtimes/torch_distributed.yaml", "image: pytorch", "image: mine")
    said = shell.testbed("up", "--set=readyTimeout=20s", status=1).stderr
    assert "error: runtimes: apply objects" in said  # our own step, since Pulumi would not have retried
    assert re.search(r'Gave up waiting .* failed calling webhook "\S+trainer.kubeflow.org"', said)


def test_destroy_leaves_the_machine_and_the_clone_as_they_were(shell, before, clone):
    follow(shell, README[-1])
    assert inventory.difference(shell, before) == set()
    assert git(clone, "status", "--short") == ""
