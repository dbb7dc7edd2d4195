"""An inference pool, its endpoint picker, Envoy and a model server, from either of the picker's two homes."""

import json

from testbed.catalog import install, proof
from testbed.catalog.contracts import Site, Successor, Workload
from testbed.catalog.model import Part, SecretFromVariable
from testbed.catalog.workloads import inference_extension, inference_router, model_server, none
from testbed.catalog.workloads.model_server import NAMESPACE
from testbed.config import pins
from testbed.core import objects
from testbed.steps.proof import Prove

_ASK = (
    "for attempt in $(seq 60); do "
    'timeout 30 wget -O - --header "Content-Type: application/json" --post-data "$BODY" "$URL" | '
    "grep choices && exit 0; sleep 1; done; exit 1"
)


def _proof(site: Site) -> Prove:
    """Envoy has no backend of its own, so an answer shows that the picker chose a model server."""
    request = {
        "URL": f"http://envoy.{NAMESPACE}.svc:8081/v1/completions",
        "BODY": json.dumps({"model": model_server.model(site.settings), "prompt": "ping", "max_tokens": 8}),
    }
    env = [{"name": name, "value": value} for name, value in request.items()]
    client = {"name": "proof", "image": pins.PROOF_IMAGE, "command": ["sh", "-c", _ASK], "env": env}
    return Prove([proof.pod(site, {"containers": [client]})], site.namespace, site.scheduler.name)


def parts(site: Site) -> list[Part]:
    source = site.source()
    project = inference_router if source.is_successor else inference_extension
    if site.settings.prepare_only:
        return [project.for_suite(site, source), *none.parts(site)]

    routing, builds = project.routing(site, source)
    install.start_promptly(site, routing)
    items = [objects.namespace(NAMESPACE), *project.crds(site, source), *routing, *model_server.fitted(site, source)]
    inference = install.manifests(site, "inference", items, site.earlier, builds)
    inference.secrets = [SecretFromVariable(name, NAMESPACE, "hf-token", "token") for name in site.settings.credentials]
    return [inference, Part("proof", ["inference"], ready=[_proof(site)])]


WORKLOAD = Workload(
    parts,
    "github.com/kubernetes-sigs/gateway-api-inference-extension",
    landmark=f"{inference_extension.TEST_DATA}/envoy.yaml",
    successor=Successor(
        "github.com/llm-d/llm-d-router",
        landmark=inference_router.ENVOY,
        releases=r"v0\.([6-9]|[1-9][0-9]+)\.[0-9]+(-[\w.-]+)?",
        remnant="config/crd/bases/inference.networking.k8s.io_inferencepools.yaml",
    ),
)
