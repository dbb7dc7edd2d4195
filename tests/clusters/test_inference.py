"""The inference stacks, with stand-ins for their images."""

import base64
import json

import pytest

from tests.doubles.gpu_operator import operate
from tests.support.files import write

pytestmark = pytest.mark.lab
ROUTING = [
    "registry.k8s.io/gateway-api-inference-extension/epp:v1.5.0",
    "docker.io/envoyproxy/envoy:distroless-v1.33.2",
]
SIMULATOR = "ghcr.io/llm-d/llm-d-inference-sim:v0.8.2"


def test_inference_sim_answers_through_envoy_and_its_model_can_be_changed(user, stand_ins):
    stand_ins(*ROUTING, SIMULATOR)
    user.testbed("up", "inference-sim", "--set=model=my/own")
    cluster = user.cluster("inference-sim")
    ask = ["wget", "-qO-", "--post-data", json.dumps({"model": "my/own"}), "http://envoy:8081/v1/completions"]
    assert "choices" in cluster.kubectl("exec", "-n=inf-ext-e2e", "deploy/vllm-qwen3-32b", "--", *ask)
    assert cluster.get("secrets", "-n=inf-ext-e2e") == []
    user.testbed("down", "inference-sim")


def test_prepare_only_leaves_the_objects_to_the_suite(user, stand_ins):
    stand_ins(*ROUTING, SIMULATOR, "curlimages/curl:7.83.1")
    script = 'echo "$E2E_IMAGE $E2E_NS"; test -f "$MANIFEST_PATH" && ! kubectl get namespace "$E2E_NS"'
    said = user.testbed("run", "inference-sim", "--set=prepareOnly=true", "--", "sh", "-c", script).stdout
    assert said == f"{ROUTING[0]} inf-ext-e2e\n"


def test_a_token_reaches_its_secret_and_nothing_else(user, stand_ins, gpu_host):
    stand_ins(*ROUTING, "vllm/vllm-openai:v0.18.1")
    tokens = ["hf_FirstDummyToken0123", "hf_SecondDummyToken456"]
    arguments = ["inference-gpu", "--set=model=echo-and-fail"]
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
    user.testbed("down", "inference-gpu")
