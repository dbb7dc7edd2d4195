"""The inference stacks, with stand-ins for their images."""

import base64
import json
from pathlib import Path
from uuid import uuid4

import pytest

from testbed.config.stacks import Stack
from testbed.core import late, objects, yamlfile
from testbed.core.errors import Refusal
from testbed.review.planning import plan_of
from tests.doubles.gpu_operator import operate, report
from tests.support.files import write

pytestmark = pytest.mark.lab
ROUTING = [
    "registry.k8s.io/gateway-api-inference-extension/epp:v1.5.0",
    "docker.io/envoyproxy/envoy:distroless-v1.33.2",
]
SIMULATOR = "ghcr.io/llm-d/llm-d-inference-sim:v0.8.2"
ROUTER = {
    "EPP_IMAGE": "ghcr.io/llm-d/llm-d-router-endpoint-picker:v0.10.0",
    "SIDECAR_IMAGE": "ghcr.io/llm-d/llm-d-router-disagg-sidecar:v0.10.0",
    "VLLM_IMAGE": "ghcr.io/llm-d/llm-d-inference-sim:v0.10.2",
}
# A crash counts at the third restart, for which a kubelet otherwise waits half a minute or more.
QUICK_RESTARTS = {
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "kind": "Cluster",
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
    "kubeadmConfigPatches": ["{kind: KubeletConfiguration, crashLoopBackOff: {maxContainerRestartPeriod: 3s}}"],
}


def plan(stack, *settings):
    return plan_of(Stack.fresh(stack, settings))


@pytest.mark.parametrize("hardware", ["cpu", "gpu"])
def test_the_suite_is_handed_a_model_server_that_fits_one_machine(hardware):
    text = plan(f"inference-{hardware}", "prepareOnly=true").variables["MANIFEST_PATH"].removeprefix(late.FILE)
    [deployment] = yamlfile.documents(text, "the manifest")
    pod = deployment["spec"]["template"]["spec"]
    assert deployment["spec"]["replicas"] == 1 and "100Gi" not in text and "32B" not in text
    assert pod.get("runtimeClassName") == ("nvidia" if hardware == "gpu" else None)
    assert pod["containers"][0]["readinessProbe"]["httpGet"]["port"] == 8000
    assert "--enforce-eager" in pod["containers"][0]["args"]
    assert ({"name": "OMP_NUM_THREADS", "value": "1"} in pod["containers"][0]["env"]) == (hardware == "cpu")


@pytest.mark.parametrize("stack", ["inference-sim", "inference-cpu", "inference-gpu"])
def test_the_router_fills_every_stack(stack):
    items = [item for part in plan(stack, "source=v0.10.0").parts for item in part.objects]
    assert ROUTER["EPP_IMAGE"] in objects.images(items)
    assert "${" not in str(items) and "e2e-epp" not in str(items)


def test_the_routers_suite_is_refused_a_real_model_server():
    with pytest.raises(Refusal, match="only the simulator"):
        plan("inference-cpu", "source=v0.10.0", "prepareOnly=true")


def test_prepare_only_leaves_the_objects_to_the_suite(user, stand_ins):
    stand_ins(*ROUTING, SIMULATOR, "curlimages/curl:7.83.1")
    user.testbed("up", "inference-sim", "--set=prepareOnly=true")
    cluster = user.cluster("inference-sim")
    variables = cluster.user.env
    assert (variables["E2E_IMAGE"], variables["E2E_NS"]) == (ROUTING[0], "inf-ext-e2e")
    assert "testbed/simulated" in Path(variables["MANIFEST_PATH"]).read_text()
    assert "inf-ext-e2e" not in cluster.kubectl("get", "namespaces")


def test_the_routers_suite_gets_our_context_its_images_and_free_ports(user, stand_ins):
    stand_ins(*ROUTING, *ROUTER.values())
    user.testbed("up", "inference-sim", "--set=prepareOnly=true", "--source=v0.10.0")
    cluster = user.cluster("inference-sim")
    variables = cluster.user.env
    assert variables.items() >= ROUTER.items() and variables["VLLM_RENDER_IMAGE"] == ROUTER["VLLM_IMAGE"]
    ports = {variables["E2E_PORT"], variables["E2E_METRICS_PORT"]}
    assert len(ports) == 2
    for port in ports:
        service = ["service", "nodeport", "free", "--tcp=80", f"--node-port={port}", "--dry-run=server"]
        cluster.kubectl(f"--context={variables['K8S_CONTEXT']}", "create", *service)
    held = user.docker(
        "exec", f"{cluster.output('cluster_name')}-control-plane", "ctr", "-n=k8s.io", "images", "ls", "-q"
    )
    assert set(ROUTER.values()) <= set(held)


@pytest.mark.parametrize("source", ["v1.5.0", "v0.10.0"])
def test_inference_sim_answers_through_envoy_and_its_model_can_be_changed(user, stand_ins, source):
    stand_ins(*ROUTING, SIMULATOR, *ROUTER.values())
    user.testbed("up", "inference-sim", "--set=model=my/own", "--set=prepareOnly=", f"--source={source}")
    cluster = user.cluster("inference-sim")
    ask = ["wget", "-qO-", "--post-data", json.dumps({"model": "my/own"}), "http://envoy:8081/v1/completions"]
    assert "choices" in cluster.kubectl("exec", "-n=inf-ext-e2e", "deploy/vllm-qwen3-32b", "--", *ask)
    assert cluster.get("secrets", "-n=inf-ext-e2e") == []


def test_a_token_reaches_its_secret_and_nothing_else(user, stand_ins, gpu_host):
    user.testbed("down", "inference-sim")
    stand_ins(*ROUTING, "vllm/vllm-openai:v0.18.1")
    tokens = [f"hf_{uuid4().hex}" for _ in range(2)]  # the search also covers clones of this file
    write(user.cwd, {"kind.yaml": QUICK_RESTARTS})
    arguments = ["inference-gpu", "--set=model=echo-and-fail", "--set=kindConfig=kind.yaml"]
    said = ""
    for token in tokens:
        holder = gpu_host.having(HF_TOKEN=f" {token}\n")
        up = holder.start("testbed", "up", *arguments)
        operate(holder, "inference-gpu", up, gpus=2)
        assert up.wait() == 1
        assert "refused the token [secret]" in up.said
        stored = user.cluster("inference-gpu").get("secret", "hf-token", "-n=inf-ext-e2e")["data"]
        assert stored == {"token": base64.b64encode(token.encode()).decode()}
        said += up.said + holder.testbed("render", *arguments).said
    said += user.testbed("diagnose", "inference-gpu").said  # with no token at hand
    write(user.cwd, {"said.txt": said})

    forms = [form for token in tokens for form in (token.encode(), base64.b64encode(token.encode())[:24])]
    written = [path for top in (user.home.parent, user.cwd) for path in top.rglob("*") if path.is_file()]
    assert len(written) > 100
    assert [path for path in written if any(form in path.read_bytes() for form in forms)] == []


def test_an_operator_that_finds_no_gpu_fails_up_with_the_counts(gpu_host):
    """On the cluster of the test before."""
    holder = gpu_host.having(HF_TOKEN="hf_Dummy")
    report(holder.cluster("inference-gpu"), gpus=0)
    said = holder.testbed("up", "inference-gpu", "--set=readyTimeout=8s", status=1).stderr
    assert "wanted 2, found 0. The GPU Operator sees no GPU" in said
