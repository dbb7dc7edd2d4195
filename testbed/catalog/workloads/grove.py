"""Grove's operator, and all that its Go suite assumes of a cluster."""

from packaging.version import Version

from testbed.catalog import install, proof
from testbed.catalog.contracts import Site, Source, Workers, Workload
from testbed.catalog.model import NODES, Part
from testbed.catalog.workloads import none
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.core.data import Data
from testbed.core.images import Build, placeholder, split_image
from testbed.steps.proof import Prove

REGISTRY = "ghcr.io/ai-dynamo/grove"
_ROLE = "node_role.e2e.grove.nvidia.com"
_CRDS = ["operator/api/core/v1alpha1/crds", "scheduler/api/core/v1alpha1/crds"]
_IMAGES = ["grove-operator", "grove-initc", "grove-install-crds"]
_NOT_COMPILED = ["/docs", "/.git", "/.github", "/operator/e2e", "/operator/charts", "bin", ".venv", "*.md", "*_test.go"]
_BUILT_VERSION = "E2E_TESTS"


def _reference(source: Source, name: str) -> str:
    if source.published:
        return f"{REGISTRY}/{name}:{source.published if '.' in source.published else f'v0.0.0-g{source.published}'}"
    # The operator tags its init image with its own version, so that image's ID goes into the repository.
    if name == "grove-initc":
        return f"{REGISTRY}/{name}/{placeholder(name)}:{_BUILT_VERSION}"
    return f"{REGISTRY}/{name}:{placeholder(name)}"


def _values(site: Site, images: dict[str, str]) -> Data:
    def image(name: str) -> Data:
        return dict(zip(("repository", "tag"), split_image(images[name]), strict=True))

    return {
        "image": image("grove-operator"),
        "crdInstaller": {"image": image("grove-install-crds")},
        "deployment": {"env": [{"name": "GROVE_INIT_CONTAINER_IMAGE", "value": image("grove-initc")["repository"]}]},
        "config": {
            "leaderElection": {"enabled": False},
            "server": {"healthProbes": {"enable": True}},
            "scheduler": {"defaultProfileName": site.scheduler.name, "profiles": [{"name": site.scheduler.name}]},
            "topologyAwareScheduling": {"enabled": "topology" in site.scheduler.capabilities},
        },
    }


def _operator(site: Site, source: Source) -> Part:
    images = {name: _reference(source, name) for name in _IMAGES}
    # The operator looks for its scheduler's CRDs once, when it starts.
    after = [name for name in (NODES, site.settings.scheduler) if name in site.earlier]
    folder = source.folder / "operator/charts"
    part = install.chart(site, "grove", folder, "grove-operator", "grove-system", _values(site, images), after)
    part.objects += [crd for folder in _CRDS for crd in site.reader.manifests(source.folder / folder)]
    if source.published:
        part.images = sorted({*part.images, *images.values()})
    else:
        context, version = str(source.folder), {"VERSION": _BUILT_VERSION}
        part.builds = [
            Build(name, image, context, "operator/Dockerfile", name, version, _NOT_COMPILED)
            for name, image in images.items()
        ]
    return part


def _proof(site: Site) -> Prove:
    """It names no scheduler, so it shows that the default profile is the chosen one."""
    spec = {"roleName": "proof", "replicas": 1, "podSpec": proof.pod_spec(site, then="sleep 3600")}
    clique = {"name": "proof", "labels": site.scheduler.labels, "spec": spec}
    template = {"replicas": 1, "template": {"cliques": [clique]}}
    workload = objects.make("grove.io/v1alpha1", "PodCliqueSet", "proof", site.namespace, spec=template)
    return Prove([workload], site.namespace, site.scheduler.name, phase="Running")


def parts(site: Site) -> list[Part]:
    source = site.source()
    found = []
    if site.settings.scheduler == "kai":
        queues = site.reader.manifests(source.folder / "operator/e2e/yaml/queues.yaml")
        found.append(Part("queues", ["kai"], objects=queues))
    if site.settings.prepare_only:
        [last] = none.parts(site)
    else:
        found.append(_operator(site, source))
        last = Part("proof", site.earlier, ready=[_proof(site)])
    last.after = [*last.after, *(part.name for part in found)]
    return [*found, last]


def _capabilities(settings: Settings) -> list[str]:
    """Both make resource claims, which are stable from 1.34, and Grove tests them with KAI alone."""
    has_claims = settings.scheduler == "kai" and Version(settings.kubernetes) >= Version("1.34")
    return ["resource-sharing", "auto-mnnvl"] if has_claims else []


WORKLOAD = Workload(
    parts,
    "github.com/ai-dynamo/grove",
    landmark="operator/charts",
    # Most of the suite's pods ask for 80Mi, and its gang tests rely on exactly one fitting a node.
    workers=Workers(
        {_ROLE: "agent"},
        # The levels do not nest, but the suite counts on these sizes.
        {"kubernetes.io/zone": 28, "kubernetes.io/block": 20, "kubernetes.io/rack": 7},
        [{"key": _ROLE, "value": "agent", "effect": "NoSchedule"}],
        fake_cpu=4,
        memory_mib=150,
    ),
    capabilities=_capabilities,
)
