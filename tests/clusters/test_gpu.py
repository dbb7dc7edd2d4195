"""hardware: gpu on a real kind cluster, with doubles for what needs a GPU."""

import pytest

from tests.doubles.gpu_operator import operate
from tests.support import inventory, jobs

pytestmark = pytest.mark.lab
BARE = ["gpu-default", "--set=workload=none"]


def test_gpu_kai_goes_up_does_what_it_declares_and_goes_down(gpu_host, clone):
    shell = gpu_host.inside(clone).evaluating()
    with inventory.unchanged(shell):
        up = shell.start("pulumi", "up", "--stack=gpu-kai", "--yes", "--skip-preview")
        operate(shell, "gpu-kai", up, gpus=2)
        assert up.wait() == 0, up.said
        cluster = shell.cluster("gpu-kai")
        assert jobs.observed_capabilities(cluster) == cluster.output("capabilities") == "gang,topology,gpu,real-gpu"
        release = cluster.user.run("helm", "get", "values", "gpu-operator", "--namespace=gpu-operator").stdout
        assert "replicas: 2" in release
        shell.pulumi("destroy", "gpu-kai")


def test_an_nvkind_that_fails_after_making_nodes_leaks_nothing(gpu_host):
    with inventory.unchanged(gpu_host):
        said = gpu_host.having(NVKIND_FAILS=1).testbed("run", *BARE, "--", "true", status=1).stderr
    assert "installing the container toolkit: exit status 100" in said
