"""One live instance goes from cpu-kai through sim-kai to sim-default, in the order of this file."""

import json

import pytest

from testbed.core import yamlfile
from tests.clusters.conftest import LAB
from tests.support import jobs
from tests.support.charts import give_trainer_a_chart, unknown_keys
from tests.support.user import eventually

NAME = "shifting"


def test_kai_binds_the_pods_and_up_says_what_it_does_not(machine):
    said = machine.testbed("up", "cpu-kai", "--name", NAME).stderr
    assert "torchtune-qwen2.5-1.5b" in said and "left to the default scheduler" in said
    cluster = machine.cluster(NAME)
    pods = jobs.complete(cluster, jobs.train_job("hello", 2))
    assert [pod["spec"]["schedulerName"] for pod in pods] == ["kai-scheduler"] * 2
    assert [event["source"]["component"] for event in cluster.get("events", "--field-selector=reason=Bound")] == [
        "binder"
    ] * 2


@pytest.mark.parametrize(("runtime", "count"), [("deepspeed-distributed", 2), ("torchtune-qwen2.5-1.5b", 4)])
def test_a_runtime_with_dependencies_starts_all_its_pods(machine, runtime, count):
    cluster, name = machine.cluster(NAME), runtime.partition("-")[0]
    small = cluster.get("clustertrainingruntime", runtime)
    small["metadata"] = {"name": name, "labels": small["metadata"]["labels"]}
    template = small["spec"]["template"]["spec"]
    template.pop("volumeClaimPolicies", None)
    for job in template["replicatedJobs"]:
        pod = job["template"]["spec"]["template"]["spec"]
        pod.pop("volumes", None)
        for container in pod["containers"]:
            for key in ("args", "readinessProbe", "volumeMounts", "resources"):
                container.pop(key, None)
            container.update(image=jobs.BUSYBOX, command=["true"])
    cluster.apply(small)
    eventually(lambda: cluster.get("clustertrainingruntime", name))
    job = jobs.train_job(name, 2, runtime=name)
    job["spec"]["trainer"] = {"numNodes": 2}
    cluster.apply(job)

    def started():
        ran = [pod for pod in cluster.pods(name) if "exitCode" in str(pod["status"].get("containerStatuses"))]
        return len({pod["metadata"]["generateName"] for pod in ran}) == count

    eventually(started)
    cluster.kubectl("delete", "trainjob", name)


def test_sim_kai_does_what_it_declares(machine):
    machine.testbed("up", NAME, "--set=hardware=sim")
    cluster = machine.cluster(NAME)
    assert jobs.observed_capabilities(cluster) == cluster.output("capabilities") == "gang,topology,gpu"


@pytest.mark.lab
def test_sim_default_does_what_it_declares_and_holds_nothing_of_kai(machine):
    """To spare a cluster, Trainer now also comes from a chart."""
    machine.run(LAB, "checkout", checkout := machine.cwd / "charted")
    give_trainer_a_chart(machine, checkout)
    by_helm = ["--source", checkout, "--set=install=helm", "--set=runtimes=torch-distributed"]
    up = ["up", NAME, "--set=scheduler=default", *by_helm]
    assert "That loses " in machine.testbed(*up, status=2).stderr
    assert "Making the cluster anew" in machine.testbed(*up, "--replace").stderr
    cluster = machine.cluster(NAME)
    assert jobs.observed_capabilities(cluster) == cluster.output("capabilities") == "gpu"
    assert "kai" not in cluster.kubectl("get", "crds,namespaces,mutatingwebhookconfigurations", "--output=name")
    assert "kai" not in cluster.output("images")


@pytest.mark.lab
def test_trainer_is_a_helm_release_with_patched_runtimes(machine):
    cluster = machine.cluster(NAME)
    assert cluster.user.run("helm", "list", "--short", "--deployed", "-A").stdout == "kubeflow-trainer\n"
    values = cluster.user.run("helm", "get", "values", "-ojson", "-n=kubeflow-system", "kubeflow-trainer").stdout
    declared = yamlfile.document(machine.cwd / "charted/charts/kubeflow-trainer/values.yaml")
    assert list(unknown_keys(json.loads(values), declared)) == []
    assert "manager:id-" in str(cluster.pods("kubeflow-trainer", "kubeflow-system"))
    assert {pod["spec"]["runtimeClassName"] for pod in cluster.pods("two")} == {"nvidia"}


def test_the_gpus_are_back_after_a_restart(machine):
    cluster = machine.cluster(NAME)
    [node] = [node["metadata"] for node in cluster.get("nodes")]
    machine.docker("restart", "--time=0", node["name"])
    said = machine.testbed("up", NAME).stderr
    assert cluster.get("node", node["name"])["metadata"]["uid"] == node["uid"]
    try:
        assert len(jobs.complete(cluster, jobs.train_job("again", 2, gpus=1))) == 2
    finally:  # pytest shows this after a failure, by when the cluster is gone
        print(
            said, cluster.kubectl("get", "pods,endpointslices,events", "--namespace=kubeflow-system", "--output=wide")
        )
