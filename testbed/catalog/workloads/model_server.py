"""The inference workload's model server, cut down from upstream's data-centre sizes to one machine."""

from pathlib import Path

from testbed.catalog.contracts import Site, Source
from testbed.config import pins
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.core.blueprint import MODEL_MOUNT
from testbed.core.data import Data, dig

NAMESPACE, POOL, PORT = "inf-ext-e2e", "vllm-qwen3-32b", 8000
_MODELS = {
    # The simulator looks its model up online and needs a sidecar if it finds it, so this name is invented.
    "sim": "testbed/simulated",
    "cpu": "Qwen/Qwen2.5-0.5B-Instruct",
    "gpu": "Qwen/Qwen2.5-1.5B-Instruct",
}
_ADAPTERS = ("VLLM_PLUGINS", "VLLM_LORA", "VLLM_ALLOW_RUNTIME_LORA")
# vLLM would pin a thread to each core, and those wait for each other whenever the rest of the cluster needs one.
# Its sampler would be compiled at the first request.
_ON_A_CPU = {"VLLM_CPU_OMP_THREADS_BIND": "nobind", "OMP_NUM_THREADS": "1", "TORCHDYNAMO_DISABLE": "1"}
_RESOURCES: dict[str, Data] = {
    "cpu": {"requests": {"cpu": "500m", "memory": "6Gi"}},
    "gpu": {"limits": {objects.GPU: 1}},
}


def _flavour(settings: Settings) -> str:
    return "sim" if settings.model_server == "simulator" else settings.hardware


def model(settings: Settings) -> str:
    if settings.model_folder:
        return str(MODEL_MOUNT / Path(settings.model).relative_to(settings.model_folder))
    return settings.model or _MODELS[_flavour(settings)]


def as_shipped(site: Site, source: Source) -> list[Data]:
    return site.reader.manifests(source.folder / f"config/manifests/vllm/{_flavour(site.settings)}-deployment.yaml")


def fitted(site: Site, source: Source) -> list[Data]:
    flavour, items = _flavour(site.settings), objects.place_in(as_shipped(site, source), NAMESPACE)
    for deployment in objects.of_kind(items, "Deployment"):
        pod = deployment["spec"]["template"]["spec"]
        [server] = pod["containers"]
        server["args"][server["args"].index("--model") + 1] = model(site.settings)
        server["imagePullPolicy"] = "IfNotPresent"
        if flavour == "sim":
            continue
        # One server fills the device, so the old one has to go before the new one starts.
        deployment["spec"].update(replicas=1, strategy={"type": "Recreate"})
        # Upstream's adapters belong to its 32B model.
        pod.pop("initContainers", None)
        server["args"] = ["--model", model(site.settings), "--port", str(PORT), "--max-model-len", "2048"]
        server["args"].append("--enforce-eager")  # compiling the model takes minutes at each start
        server["env"] = [variable for variable in server["env"] if not variable["name"].startswith(_ADAPTERS)]
        server["env"] += [{"name": name, "value": value} for name, value in _ON_A_CPU.items() if flavour == "cpu"]
        server["resources"] = _RESOURCES[flavour]
        # The picker's Service would give it variables that start with VLLM_, which vLLM takes for settings.
        pod.update(site.gpu_runtime, enableServiceLinks=False)
        if site.settings.model_folder:
            pod.setdefault("volumes", []).append({"name": "model", "hostPath": {"path": MODEL_MOUNT}})
            server.setdefault("volumeMounts", []).append({"name": "model", "mountPath": MODEL_MOUNT, "readOnly": True})
            # It needs no token.
            server["env"] = [one for one in server["env"] if not dig(one, "valueFrom.secretKeyRef")]
    return items


def fitted_for_suite(site: Site, source: Source) -> list[Data]:
    """The extension's suite was written for the simulator, and edits the Deployment before each spec."""
    items = fitted(site, source)
    for pod in objects.pod_specs(items if site.settings.model_server == "vllm" else []):
        [server] = pod["containers"]
        # It renames the ports.
        for probe in (server[name] for name in ("startupProbe", "livenessProbe", "readinessProbe") if name in server):
            probe["httpGet"]["port"] = PORT
        # Its requests name an adapter.
        server["args"] += ["--served-model-name", "food-review-1"]
        # It asks for two ranks on two ports. There is one device, so the one rank answers on both.
        server["command"] = ["sh", "-c", 'exec "$@" --data-parallel-size 1', "sh", *server["command"]]
        forward = ["nc", "-ll", "-p", str(PORT + 1), "-e", "nc", "127.0.0.1", str(PORT)]
        pod["containers"].append({"name": "second-port", "image": pins.PROOF_IMAGE, "command": forward})
        pod["terminationGracePeriodSeconds"] = 1
    return items
