"""The picker as the Gateway API Inference Extension had it, up to v1.5."""

import json

from testbed.catalog import install
from testbed.catalog.contracts import Site, Source
from testbed.catalog.model import Part
from testbed.catalog.workloads import model_server
from testbed.catalog.workloads.model_server import NAMESPACE
from testbed.core import late, objects, yamlfile
from testbed.core.data import Data, dig
from testbed.core.images import Build, placeholder

TEST_DATA = "test/testdata"


def _picker(source: Source) -> str:
    return f"registry.k8s.io/gateway-api-inference-extension/epp:{source.published or placeholder('epp')}"


def _test_data(site: Site, source: Source, *names: str) -> list[Data]:
    text = json.dumps([item for name in names for item in site.reader.manifests(source.folder / TEST_DATA / name)])
    filled = text.replace("$E2E_NS", NAMESPACE).replace("$E2E_IMAGE", _picker(source))
    return objects.place_in(json.loads(filled), NAMESPACE)


def crds(site: Site, source: Source) -> list[Data]:
    return site.reader.manifests(source.folder / "config/crd/bases")


def routing(site: Site, source: Source) -> tuple[list[Data], list[Build]]:
    items = _test_data(site, source, "inferencepool-e2e.yaml", "envoy.yaml")
    for pool in objects.of_kind(items, "InferencePool"):
        # Upstream sets it, but the CRD has no such field.
        dig(pool, "spec.endpointPickerRef", {}).pop("namespace", None)
    return items, [] if source.published else [Build("epp", _picker(source), str(source.folder), "Dockerfile")]


def for_suite(site: Site, source: Source) -> Part:
    """The suite creates every object itself, and fails if its namespace exists."""
    items, builds = routing(site, source)
    servers = model_server.fitted_for_suite(site, source)
    manifest = "---\n".join(yamlfile.dump(objects.body(item)) for item in servers)
    site.variables.update(E2E_IMAGE=_picker(source), E2E_NS=NAMESPACE, MANIFEST_PATH=late.FILE + manifest)
    if site.settings.model_server == "vllm":
        # Each spec restarts the model server twice, and waits three minutes for it by default.
        patience = f"{site.settings.ready_timeout}s"
        site.variables.update(READY_TIMEOUT=patience, MODEL_READY_TIMEOUT=patience)
        site.variables.update(CURL_TIMEOUT="120s")  # a CPU may not give a request's 100 tokens in the usual 30
        site.notes.append("The spec `Should route traffic` looks for a header that only the simulator sends. Skip it.")
    images = install.published_images([*items, *servers, *_test_data(site, source, "client.yaml")])
    return Part("inference", builds=builds, images=images)
