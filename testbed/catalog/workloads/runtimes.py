"""Trainer's ClusterTrainingRuntimes, and the images that the chosen ones need."""

from testbed.catalog import install
from testbed.catalog.contracts import Site, Source
from testbed.catalog.model import Part
from testbed.catalog.workloads import runtime_patches
from testbed.core import objects, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal, suggestion
from testbed.core.images import Build, placeholder, split_image

API = "trainer.kubeflow.org/v1alpha1"
REGISTRY = "ghcr.io/kubeflow/trainer"
_JAX = "nvcr.io/nvidia/jax"
_DOCKERFILES = {
    "dataset-initializer": "cmd/initializers/dataset",
    "model-initializer": "cmd/initializers/model",
    "torchtune-trainer": "cmd/trainers/torchtune",
    "deepspeed-runtime": "cmd/runtimes/deepspeed",
    "mlx-runtime": "cmd/runtimes/mlx",
    "xgboost-runtime": "cmd/runtimes/xgboost",
}
# What Trainer's Go suite uses.
_E2E = [f"{name}-distributed" for name in ("torch", "deepspeed", "jax", "xgboost", "flux")]
_IMMUTABLE = [
    "network",
    "successPolicy",
    "failurePolicy",
    "startupPolicy",
    "volumeClaimPolicies",
    "replicatedJobs[*].dependsOn",
]


def build(source: Source, name: str, folder: str, irrelevant: list[str] | None = None) -> Build:
    reference = f"{REGISTRY}/{name}:{placeholder(name)}"
    return Build(name, reference, str(source.folder), f"{folder}/Dockerfile", irrelevant=irrelevant or [])


def _available(site: Site, source: Source) -> list[Data]:
    # The overlay pins a release's images. The base is what a checkout should test: the webhook validates it.
    folder = "overlays" if source.published else "base"
    flux = source.folder / "examples/flux/flux-runtime.yaml"
    built_in = site.reader.kustomize(source.folder / "manifests" / folder / "runtimes")
    return built_in + (site.reader.manifests(flux) if site.reader.exists(flux) else [])


def chosen(site: Site, source: Source) -> list[Data]:
    available = _available(site, source)
    names = [runtime["metadata"]["name"] for runtime in available]
    groups = {"all": names, "e2e": _E2E, **{name: [name] for name in names}}
    wanted = set()
    for word in site.settings.runtimes:
        if word.lower() not in groups:
            raise Refusal(f"runtimes: this revision has no runtime {word!r}. {suggestion(word, groups)}")
        wanted.update(groups[word.lower()])
    return [runtime for runtime in available if runtime["metadata"]["name"] in wanted]


def builds_for(source: Source, runtimes: list[Data]) -> list[Build]:
    used = set() if source.published else {split_image(image)[0] for image in objects.images(runtimes)}
    return [build(source, name, folder) for name, folder in _DOCKERFILES.items() if f"{REGISTRY}/{name}" in used]


def _from_charts(site: Site) -> set[str]:
    """The runtimes that a chart installs. From v2.3 a hook applies them out of a ConfigMap."""
    rendered = [item for part in site.planned if part.chart for item in part.chart.rendered]
    carried = [dig(item, "data", {}).get("runtimes.yaml", "") for item in objects.of_kind(rendered, "ConfigMap")]
    items = rendered + [one for text in carried for one in yamlfile.documents(text, "the chart")]
    return {item["metadata"]["name"] for item in items if dig(item, "kind") == "ClusterTrainingRuntime"}


def parts(site: Site) -> list[Part]:
    source, theirs = site.source(), _from_charts(site)
    wanted = chosen(site, source)
    ours = [runtime for runtime in wanted if runtime["metadata"]["name"] not in theirs]
    for runtime in ours:
        runtime_patches.apply(site, runtime)
    if ordered := [one["metadata"]["name"] for one in ours if runtime_patches.is_left_to_default(site, one)]:
        site.notes.append(
            f"{', '.join(ordered)}: left to the default scheduler, because jobs that run in turn cannot be a gang."
        )
    if theirs and (site.settings.hardware, site.settings.scheduler) != ("cpu", "default"):
        site.notes.append("The chart's own runtimes cannot be patched, so they get no runtime class and no scheduler.")
    builds = builds_for(source, wanted)
    install.use_builds(site, wanted, builds)
    planned = {build.name for part in site.planned for build in part.builds}
    # Published runtime images are gigabytes each, so nodes pull them on first use. JAX's would outlast a test's limit.
    published = install.published_images(wanted)
    is_named = "all" not in map(str.lower, site.settings.runtimes)
    early = [image for image in published if is_named and split_image(image)[0] == _JAX]
    return [
        Part(
            "runtimes",
            ["trainer"],
            [build for build in builds if build.name not in planned],
            optional_images=early,
            on_demand=[image for image in published if image not in early],
            objects=ours,
            immutable=[f"spec.template.spec.{field}" for field in _IMMUTABLE],
        )
    ]
