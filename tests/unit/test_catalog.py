from copy import deepcopy
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed import catalog
from testbed.catalog.contracts import Site
from testbed.catalog.planner import Planner
from testbed.catalog.workloads import inference_router, runtime_patches
from testbed.clients import gpus
from testbed.config.settings import Settings
from testbed.core import objects, yamlfile
from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.core.images import awaited
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.steps.proof import Prove
from tests.support.files import write

PREFIX = "ghcr.io/kubeflow/trainer"
JAX = "nvcr.io/nvidia/jax:25.10-py3"


def runtime(name, *jobs):
    def job(image, depends):
        pod = {"spec": {"containers": [{"name": "node", "image": image}]}}
        needs = {"dependsOn": [{"name": "first", "status": depends}]} if depends else {}
        return {"name": "node", "template": {"spec": {"template": pod}}, **needs}

    spec = {"template": {"spec": {"replicatedJobs": [job(*one) for one in jobs]}}}
    return objects.make("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", name, spec=spec)


RUNTIMES = [
    runtime("torch-distributed", ("pytorch/pytorch:2", None)),
    runtime("deepspeed-distributed", (f"{PREFIX}/deepspeed-runtime", None), (f"{PREFIX}/deepspeed-runtime", "Ready")),
    runtime("torchtune", (f"{PREFIX}/model-initializer", None), (f"{PREFIX}/torchtune-trainer", "Complete")),
]


class Upstream:
    """A reader of a very small Trainer."""

    def __init__(self, features="TrainJobStatus"):
        self.features = features

    def repository(self, address, ref):
        return Path("/", address, ref)

    remote_chart = repository

    def exists(self, path):
        return "flux" not in path.name

    def text(self, path):
        return self.features

    def kustomize(self, folder):
        pod = {"spec": {"containers": [{"name": "manager", "image": f"{PREFIX}/trainer-controller-manager:v2"}]}}
        manager = objects.make("apps/v1", "Deployment", "manager", "kubeflow-system", spec={"template": pod})
        return deepcopy(RUNTIMES) if folder.name == "runtimes" else [manager]

    def chart(self, folder, release, namespace, values):
        return folder, "content", []


def plan(reader=None, **settings):
    return Planner(Settings.model_validate(settings), reader or Upstream()).whole()


def part(plan, name):
    return next(part for part in plan.parts if part.name == name)


def test_only_the_chosen_runtimes_images_are_built(tmp_path):
    def built(**settings):
        return {build.name for build in plan(**settings).builds} - {"trainer-controller-manager"}

    assert plan().builds == []
    assert built(source=str(tmp_path)) == {"deepspeed-runtime", "model-initializer", "torchtune-trainer"}
    assert built(source="master", runtimes="e2e") == {"deepspeed-runtime"}
    assert built(source=str(tmp_path), runtimes="Torch-Distributed") == set()
    with pytest.raises(Refusal, match="Did you mean 'torchtune'"):
        plan(runtimes="torchtun")


def test_the_status_gate_is_set_only_where_the_revision_knows_it():
    def arguments(features):
        return next(objects.containers(part(plan(Upstream(features)), "trainer").objects)).get("args")

    assert arguments("TrainJobStatus") == ["--feature-gates=TrainJobStatus=true"]
    assert arguments("package features") is None


@pytest.mark.parametrize("install", ["kustomize", "helm"])
@pytest.mark.parametrize("hardware", ["gpu", "sim"])
def test_the_gpu_patches_reach_every_job(install, hardware):
    pods = list(objects.pod_specs(part(plan(install=install, hardware=hardware), "runtimes").objects))
    assert len(pods) == 5
    for pod in pods:
        assert pod["runtimeClassName"] == "nvidia"
        assert pod["volumes"] == [{"name": "dshm", "emptyDir": {"medium": "Memory"}}]
        assert pod["containers"][0]["volumeMounts"] == [{"name": "dshm", "mountPath": "/dev/shm"}]


def test_no_runtime_class_is_named_in_a_cluster_that_is_not_ours():
    settings = Settings.model_validate({"hardware": "gpu"}).model_copy(update={"cluster": "existing"})
    for workload in ("trainer", "none"):
        site = Site(settings, Upstream(), catalog.scheduler(settings), catalog.workload(workload), "testbed-id")
        items = [item for one in [*site.workload.parts(site), *site.workload.runtimes(site)] for item in one.manifest()]
        assert objects.GPU in str(items) and "runtimeClassName" not in str(items)


@pytest.mark.parametrize(("runtimes", "early"), [("all", []), ("e2e", [JAX]), ("jax-distributed", [JAX])])
def test_jax_is_loaded_in_advance_when_its_runtime_is_asked_for(runtimes, early):
    class WithJax(Upstream):
        def kustomize(self, folder):
            return [
                *super().kustomize(folder),
                *[runtime("jax-distributed", (JAX, None))] * (folder.name == "runtimes"),
            ]

    assert part(plan(WithJax(), runtimes=runtimes), "runtimes").optional_images == early


def test_the_charts_own_runtimes_take_the_place_of_ours_and_get_the_built_images(tmp_path):
    class WithHook(Upstream):
        def chart(self, folder, release, namespace, values):
            carrier = objects.make("v1", "ConfigMap", "hook", data={"runtimes.yaml": yamlfile.dump(RUNTIMES[1])})
            return folder, "content", [carrier] if dig(values, "runtimes.deepspeedDistributed.enabled") else []

    settings = {"install": "helm", "source": str(tmp_path), "runtimes": "e2e"}
    assert part(plan(WithHook(), **settings), "trainer").chart.release == "kubeflow-trainer"
    planned = plan(
        WithHook(), **settings, values={"trainer": {"runtimes": {"deepspeedDistributed": {"enabled": True}}}}
    )
    chart = part(planned, "trainer").chart
    assert chart.release == "trainer"
    assert awaited(chart.values) == {build.name for build in part(planned, "trainer").builds}
    assert "deepspeed-runtime" in awaited(chart.values)
    assert [one["metadata"]["name"] for one in part(planned, "runtimes").objects] == ["torch-distributed"]


@pytest.mark.parametrize(
    ("ref", "repository", "there"),
    [
        ("v1.5.0", "gateway-api-inference-extension", "v1.5.0"),
        ("main", "gateway-api-inference-extension", "main"),
        ("v0.10.0", "llm-d-router", "v0.10.0"),
        ("llm-d-router/release/1", "llm-d-router", "release/1"),
    ],
)
def test_a_ref_is_looked_for_where_the_picker_lived_then(ref, repository, there):
    address, found = catalog.workload("inference").locate(ref)
    assert (address.rpartition("/")[2], found) == (repository, there)


def test_a_later_revision_of_the_extension_is_told_where_the_picker_went(user):
    write(user.cwd, {"config/crd/bases/inference.networking.k8s.io_inferencepools.yaml": "kind: x"})
    for verb in (["render", "inference-sim"], ["check"]):
        assert "moved to github.com/llm-d/llm-d-router" in user.testbed(*verb, "--source=.", status=2).stderr


@pytest.mark.parametrize("names", [["epp", "sidecar"], ["epp", "sidecar", "coordinator"]])
def test_the_routers_suites_get_each_image_that_the_checkout_has(tmp_path, names):
    def running(image):
        pod = {"spec": {"containers": [{"name": "main", "image": image, "args": ["--model", "m"]}]}}
        return objects.make("apps/v1", "Deployment", "main", spec={"template": pod})

    files = {inference_router.ENVOY: running("envoy:1"), "config/manifests/vllm/sim-deployment.yaml": running("sim:1")}
    write(tmp_path, files | {f"Dockerfile.{name}": "FROM scratch" for name in names})
    planned = plan(Reader(Mirror(), "1.35.0"), workload="inference", prepareOnly=True, source=str(tmp_path))
    builds = part(planned, "inference").builds
    assert [build.name for build in builds] == names
    assert all(planned.variables[f"{build.name.upper()}_IMAGE"] == build.reference for build in builds)
    assert ("E2E_GATEWAY_PORT" in planned.variables) == ("coordinator" in names)


def test_cpu_runtimes_are_left_as_they_are():
    assert part(plan(), "runtimes").objects == RUNTIMES


@pytest.mark.parametrize("patch", [runtime_patches.use_nvidia_runtime, runtime_patches.share_memory])
def test_a_patch_is_idempotent(patch):
    patch(once := deepcopy(RUNTIMES[1]))
    patch(twice := deepcopy(once))
    assert RUNTIMES[1] != once == twice


@pytest.mark.parametrize(("scheduler", "name"), [("kai", "kai-scheduler"), ("volcano", "volcano")])
def test_a_gang_has_no_dependency_and_an_ordered_runtime_is_no_gang(scheduler, name):
    planned = plan(scheduler=scheduler)
    _, deepspeed, torchtune = part(planned, "runtimes").objects
    assert "dependsOn" not in str(deepspeed)
    assert {pod["schedulerName"] for pod in objects.pod_specs([deepspeed])} == {name}
    assert torchtune == RUNTIMES[2]
    assert planned.notes[0].startswith("torchtune: left to the default scheduler")


def test_trainer_starts_after_volcanos_crds():
    assert "volcano" in part(plan(scheduler="volcano"), "trainer").after


@pytest.mark.parametrize("hardware", ["cpu", "sim", "gpu"])
def test_the_proof_asks_for_a_gpu_where_there_is_one(hardware):
    [proof] = part(plan(hardware=hardware), "proof").ready
    assert isinstance(proof, Prove)
    assert (objects.GPU in str(proof.objects)) == (hardware != "cpu")
    assert ("nvidia-smi -L" in str(proof.objects)) == (hardware == "gpu")


def test_capabilities_follow_the_version():
    assert plan(scheduler="kai", hardware="gpu").capabilities == ["gang", "topology", "gpu", "real-gpu"]
    assert plan(scheduler="kai", versions={"kai": "0.15.2"}).capabilities == ["topology"]
    assert plan(scheduler="volcano", hardware="sim").capabilities == ["gang", "gpu"]
    with pytest.raises(Refusal, match="too old"):
        plan(scheduler="kai", versions={"kai": "0.9.0"})


def test_the_older_operator_keeps_its_toolkit_and_the_stacks_values_win():
    def values(**settings):
        return part(plan(hardware="gpu", **settings), "gpu-operator").chart.values

    assert values()["toolkit"] == {"enabled": False}
    assert values(versions={"gpu-operator": "25.3.2"})["toolkit"]["enabled"]
    assert "replicas: 4" in dig(values(gpuSlices=4), "devicePlugin.config.data.any")
    assert values(values={"gpu-operator": {"driver": {"enabled": True}}})["driver"]["enabled"]


@given(st.integers(1, 16), st.integers(1, 16))
def test_every_node_gets_a_gpu_and_every_gpu_a_node(available, nodes):
    shares = gpus.assign(available, nodes, None)
    given_out = [gpu for share in shares for gpu in share]
    assert len(shares) == nodes and all(shares)
    assert set(given_out) == set(range(available))
    assert len(given_out) == max(available, nodes)
