"""The picker as llm-d-router has it. Its objects get the extension's names, so that either is used alike."""

import re

from testbed.catalog import install
from testbed.catalog.contracts import Site, Source
from testbed.catalog.model import Part
from testbed.catalog.workloads import model_server
from testbed.catalog.workloads.model_server import NAMESPACE, POOL
from testbed.core import late, objects, yamlfile
from testbed.core.data import Data
from testbed.core.errors import Refusal
from testbed.core.images import Build, placeholder

ENVOY = "deploy/environments/dev/e2e-infra/envoy.yaml"
_PICKER_FILES = [
    f"deploy/components/inference-gateway/{name}.yaml"
    for name in ("service-accounts", "rbac", "services", "inference-pools", "deployment")
]
_IMAGES = {
    "epp": "llm-d-router-endpoint-picker",
    "sidecar": "llm-d-router-disagg-sidecar",
    "coordinator": "llm-d-router-coordinator",
}
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_SCORERS = ["queue-scorer", "kv-cache-utilization-scorer", "prefix-cache-scorer"]


def _image(source: Source, name: str) -> str:
    return f"ghcr.io/llm-d/{_IMAGES[name]}:{source.published or placeholder(name)}"


def _builds(source: Source, *names: str) -> list[Build]:
    context = str(source.folder)
    return [Build(name, _image(source, name), context, f"Dockerfile.{name}") for name in names if not source.published]


def _filled(site: Site, source: Source, name: str) -> list[Data]:
    """Upstream's files are templates for envsubst."""
    values = {
        "NAMESPACE": NAMESPACE,
        "POOL_NAME": POOL,
        "TARGET_PORTS": f"[{{number: {model_server.PORT}}}]",
        "EPP_NAME": f"{POOL}-epp",
        "EPP_IMAGE": _image(source, "epp"),
        "EPP_REPLICA_COUNT": "1",
        "METRICS_ENDPOINT_AUTH": "false",
        "ENABLE_LEADER_ELECTION": "false",
        "ENVOY_NODE_PORT": "0",
    }
    path = source.folder / name
    text = site.reader.text(path).replace("e2e-epp.", "${EPP_NAME}.")
    advice = "Choose an earlier revision, or set prepareOnly to true and let the router's suite install it."
    if not text:
        raise Refusal(f"{path} is missing. {advice}")
    if unknown := sorted(set(_VARIABLE.findall(text)) - set(values)):
        raise Refusal(f"{path} uses ${{{unknown[0]}}}, for which testbed has no value. {advice}")
    items = yamlfile.documents(_VARIABLE.sub(lambda found: values[found[1]], text), path)
    return [item | {objects.ORIGIN: str(path)} for item in items]


def _plugins() -> Data:
    config = {
        "apiVersion": "llm-d.ai/v1alpha1",
        "kind": "EndpointPickerConfig",
        "plugins": [{"type": name} for name in _SCORERS],
        "schedulingProfiles": [{"name": "default", "plugins": [{"pluginRef": name} for name in _SCORERS]}],
    }
    return objects.make("v1", "ConfigMap", "epp-config", data={"epp-config.yaml": yamlfile.dump(config)})


def crds(site: Site, source: Source) -> list[Data]:
    return site.reader.kustomize(source.folder / "config/crd")


def routing(site: Site, source: Source) -> tuple[list[Data], list[Build]]:
    items = [_plugins(), *(item for path in [*_PICKER_FILES, ENVOY] for item in _filled(site, source, path))]
    for service in objects.of_kind(items, "Service"):
        service["spec"]["type"] = "ClusterIP"
        for port in service["spec"]["ports"]:
            port.pop("nodePort", None)
    return objects.place_in(items, NAMESPACE), _builds(source, "epp")


def for_suite(site: Site, source: Source) -> Part:
    """Without a context the suite makes a cluster of its own, which no cleanup here would know of."""
    if site.settings.model_server != "simulator":
        raise Refusal(
            "The router's suite starts its model servers with flags that only the simulator has. "
            "Use the stack inference-sim, or leave out prepareOnly."
        )
    [simulator] = objects.images(model_server.as_shipped(site, source))
    names = ["epp", "sidecar"]
    if site.reader.exists(source.folder / "Dockerfile.coordinator"):  # from v0.10 on, with a suite of its own
        names.append("coordinator")
        site.variables.update(E2E_GATEWAY_PORT=late.FREE_NODE_PORT)
    own = {f"{name.upper()}_IMAGE": _image(source, name) for name in names}
    site.variables.update(own, VLLM_IMAGE=simulator, VLLM_RENDER_IMAGE=simulator, K8S_CONTEXT=late.CONTEXT)
    # Each is both a node port and the local end of a port-forward. Each further process adds 100 to them.
    site.variables.update(E2E_PORT=late.FREE_NODE_PORT, E2E_METRICS_PORT=late.FREE_NODE_PORT)
    envoy = install.published_images(_filled(site, source, ENVOY))
    images = [*envoy, simulator, *(own.values() if source.published else [])]
    return Part("inference", builds=_builds(source, *names), images=images)
