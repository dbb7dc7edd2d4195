"""DRA, native gangs and topology, as the plan has them."""

from collections import Counter

import pytest

from testbed.catalog.planner import Planner
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.steps.nodes import LabelNodes
from tests.support.files import ROOT, write

UPSTREAM = ROOT.parent / "shared/upstream"
RACKS = [{"label": "example.com/zone", "nodes": 16}, {"label": "example.com/rack", "nodes": 8}]
needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="it needs the lab's copy of upstream's manifests")


@pytest.fixture(autouse=True)
def _mirror(monkeypatch):
    if UPSTREAM.is_dir():
        monkeypatch.setenv("TESTBED_MIRROR", str(UPSTREAM))


def plan(**given):
    settings = Settings.checked({"workload": "none"} | given, str)
    return Planner(settings, Reader(Mirror(), settings.kubernetes)).whole()


def found(planned, kind):
    return [item for part in planned.parts for item in part.manifest() if item["kind"] == kind]


@pytest.mark.parametrize(("kubernetes", "is_gated"), [("1.34", True), ("1.35", True), ("1.36", False), ("1.37", False)])
def test_dra_answers_plain_requests_and_is_proven_by_a_claim(kubernetes, is_gated):
    planned = plan(hardware="sim", gpuApi="dra", kubernetes=kubernetes)
    assert ("DRAExtendedResource" in dig(planned.cluster.config, "featureGates", {})) == is_gated
    [kind] = found(planned, "DeviceClass")
    assert (kind["metadata"]["name"], kind["spec"]["extendedResourceName"]) == ("gpu.nvidia.com", objects.GPU)
    assert [bool(dig(pod, "spec.resourceClaims")) for pod in found(planned, "Pod")] == [False, True]
    assert planned.capabilities == ["gpu", "dra"] and not planned.notes


@needs_upstream
def test_a_scheduler_that_answers_no_plain_request_is_noted_and_gets_none():
    planned = plan(hardware="sim", gpuApi="dra", scheduler="kai")
    assert "KAI answers one through DRA only from v0.17.0" in planned.notes[0]
    assert objects.GPU not in str(found(planned, "Pod"))
    assert planned.capabilities == ["gang", "topology", "dra"]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (
            {"scheduler": "native", "kubernetes": "1.36"},
            "native needs Kubernetes 1.37 or later, and this stack has 1.36.4",
        ),
        ({"hardware": "sim", "gpuApi": "dra", "kubernetes": "1.33"}, "dra needs Kubernetes 1.34"),
        ({"gpuApi": "dra"}, "gpuApi dra needs hardware gpu or sim"),
        ({"topology": RACKS[::-1]}, "widest level first"),
        ({"topology": RACKS[:1] * 2}, "given twice"),
        ({"topology": [{"label": "a b", "nodes": 1}]}, "label"),
    ],
)
def test_what_cannot_work_is_refused(given, said):
    with pytest.raises(Refusal, match=said):
        plan(**given)


@pytest.mark.parametrize("cluster", ["kind", "k3d"])
def test_native_turns_gangs_on(cluster):
    planned = plan(scheduler="native", cluster=cluster)
    assert all(word in str(planned.cluster.config) for word in ("GenericWorkload", "scheduling.k8s.io/v1beta1"))
    assert "gang" in planned.capabilities and found(planned, "PodGroup")
    assert planned.cluster.identity != plan(cluster=cluster).cluster.identity


@needs_upstream
@pytest.mark.parametrize("is_known", [False, True])
def test_trainjobs_are_native_gangs_only_where_trainer_knows_how(tmp_path, is_known):
    (tmp_path / "manifests").symlink_to(UPSTREAM / "github.com/kubeflow/trainer@v2.3.0/manifests")
    write(tmp_path, {"pkg/features/features.go": "TrainJobStatus " + "TrainJobWorkloadAwareScheduling" * is_known})
    planned = plan(workload="trainer", scheduler="native", source=str(tmp_path), runtimes="torch-distributed")
    assert ("gang" in planned.capabilities) == is_known
    assert ("TrainJobs are not gangs" in str(planned.notes)) != is_known
    assert ("TrainJobWorkloadAwareScheduling=true" in str(found(planned, "Deployment"))) == is_known
    assert ("scheduling" in found(planned, "ClusterTrainingRuntime")[0]["spec"]) == is_known


@needs_upstream
def test_real_and_fake_nodes_get_domains_of_their_own_and_gpus_alike():
    planned = plan(
        hardware="sim", gpuApi="dra", scheduler="kai", workers=2, fakeNodes=20, fakeNodeGpus=8, topology=RACKS
    )
    fake = [node["metadata"]["labels"] for node in found(planned, "Node")]
    [real] = [task.workers for part in planned.parts for task in part.before if isinstance(task, LabelNodes)]
    assert Counter(one["example.com/rack"] for one in fake + real) == {
        "rack-0": 8,
        "rack-1": 8,
        "rack-2": 4,
        "rack-4": 2,
    }
    assert [one[0]["nvidia.com/gpu.count"] for one in (fake, real)] == ["8", "2"]
    assert [len(one["spec"]["devices"]) for one in found(planned, "ResourceSlice")] == [8] * 20
    assert not any(objects.GPU in node["status"]["capacity"] for node in found(planned, "Node"))
    levels = [one["nodeLabel"] for one in found(planned, "Topology")[0]["spec"]["levels"]]
    assert levels == ["example.com/zone", "example.com/rack", "kubernetes.io/hostname"]


@needs_upstream
@pytest.mark.parametrize("hardware", ["cpu", "gpu"])
def test_a_model_on_this_machine_is_mounted_with_what_its_links_lead_to(tmp_path, hardware):
    write(tmp_path, {"snapshots/abc/config.json": "{}"})
    planned = plan(workload="inference", hardware=hardware, modelServer="vllm", model=str(tmp_path / "snapshots/abc"))
    assert [one["hostPath"] for one in planned.cluster.config["nodes"][0]["extraMounts"]] == [str(tmp_path)]
    [server] = [one for one in objects.containers(found(planned, "Deployment")) if "--model" in one.get("args", [])]
    assert server["args"][1] == "/testbed-model/snapshots/abc" and "secretKeyRef" not in str(server)
