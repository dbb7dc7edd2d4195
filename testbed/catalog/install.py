"""The usual ways to install something, so that each module states only what is particular to it."""

import re
from copy import deepcopy
from pathlib import Path

from testbed.catalog.contracts import Site
from testbed.catalog.model import Chart, Part
from testbed.core import built_images, objects, patching
from testbed.core.data import Data, dig, merged, walk
from testbed.core.images import UNBUILT, Build, placeholder, split_image
from testbed.steps.task import Task
from testbed.steps.waits import Current

# The add-ons ask for production-sized shares, which together outgrow a two-core machine.
_PROBES = ("readinessProbe", "startupProbe")
SMALL_REQUESTS = {"requests": {"cpu": "10m"}}


def _is_always_pulled(container: Data) -> bool:
    is_latest = split_image(str(container.get("image")))[1] == "latest"
    return container.get("imagePullPolicy") == "Always" or (is_latest and not container.get("imagePullPolicy"))


def published_images(items: list[Data]) -> list[str]:
    return [image for image in objects.images(items) if UNBUILT not in image and built_images.is_reference(image)]


def references(builds: list[Build]) -> dict[str, str]:
    """Each build's, by the name that objects have for it."""
    return {split_image(one.reference)[0].removesuffix(f"/{placeholder(one.name)}"): one.reference for one in builds}


def put_builds_in(site: Site, items: list[Data], built: dict[str, str]) -> dict[str, set[str]]:
    """Returns how the objects spelt each image that they name."""
    found = built_images.put_in(items, built)
    for name, spellings in found.items():
        site.spellings.setdefault(built[name], set()).update(
            one for one in spellings if not re.search(f"@|{UNBUILT}", one)
        )
    return found


def use_builds(site: Site, items: list[Data], builds: list[Build]) -> None:
    put_builds_in(site, items, references(builds))


def use_builds_in_chart(site: Site, chart: Chart, built: dict[str, str]) -> None:
    hooks = [item for item in installed(chart) if objects.hooks(item)]
    pulled = [
        container["image"]
        for container in objects.containers(hooks)
        if isinstance(container.get("image"), str) and _is_always_pulled(container)
    ]
    for name, spellings in put_builds_in(site, hooks, built).items():
        if not spellings.isdisjoint(pulled):
            site.notes.append(
                f"{chart.release}: a hook always pulls {name}, and Helm 3 lets nobody change that. "
                "Set its pull policy to IfNotPresent in `values`, or use Helm 4."
            )
    chart.built.update({name: built[name] for name in put_builds_in(site, chart.rendered, built)})


def _probe_each_second(container: Data) -> None:
    """With the same patience. Upstream's probes add up to 25 s to each start."""
    for probe in filter(None, map(container.get, _PROBES)):
        patience = (probe.get("periodSeconds") or 10) * (probe.get("failureThreshold") or 3)
        patience += probe.pop("initialDelaySeconds", 0) or 0
        probe.update(periodSeconds=1, failureThreshold=patience)


def start_promptly(site: Site, items: list[Data]) -> None:
    """Quick probes, and small requests."""
    for container in objects.containers(objects.of_kind(items, "Deployment") if site.settings.is_tuned else []):
        _probe_each_second(container)
        if dig(container, "resources.requests.cpu"):
            container["resources"] = merged(container["resources"], SMALL_REQUESTS)


def _pull_only_if_absent(items: list[Data]) -> None:
    """The nodes are given every image."""
    for container in objects.containers(filter(objects.is_workload, items)):
        if _is_always_pulled(container):
            container["imagePullPolicy"] = "IfNotPresent"


def manifests(site: Site, name: str, items: list[Data], after: list[str], builds: list[Build] | None = None) -> Part:
    """A shipped part that is ready when its workloads have rolled out."""
    use_builds(site, items, builds or [])
    _pull_only_if_absent(items)
    ready: list[Task] = [Current(is_tuned=site.settings.is_tuned)]
    return Part(name, after, builds or [], published_images(items), objects=items, ready=ready)


def release(site: Site, name: str, folder: Path, called: str, namespace: str, values: Data, own: list[Data]) -> Chart:
    """A real Helm release, with the stack's own values on top. `own` are the objects that its part applies first."""
    values = merged(values, site.values(name))
    crds = [*site.crds, *filter(objects.is_crd, own)]
    folder, content, rendered = site.reader.chart(folder, called, namespace, values, *objects.defined_by(crds))
    return Chart(called, namespace, folder, content, values, objects.place_in(rendered, namespace, crds))


def installed(chart: Chart) -> list[Data]:
    """Its objects, less the hooks that `up` never runs."""
    return [item for item in chart.rendered if re.search("^$|install|upgrade", objects.hooks(item))]


def chart(site: Site, name: str, folder: Path, called: str, namespace: str, values: Data, after: list[str]) -> Part:
    """A shipped part that is a Helm release."""
    made = release(site, name, folder, called, namespace, values, [])
    sets_probes = any(isinstance(one, dict) and one.keys() & _PROBES for one in walk(site.values(name)))
    for deployment in (
        objects.of_kind(made.rendered, "Deployment") if site.settings.is_tuned and not sets_probes else []
    ):
        for container in objects.containers([tuned := deepcopy(deployment)]):
            _probe_each_second(container)
        if tuned != deployment and not objects.hooks(deployment):
            made.edit(deployment, list(patching.between(deployment, tuned)), site.notes)
    images = published_images(installed(made))
    ready: list[Task] = [Current(is_tuned=site.settings.is_tuned)]
    return Part(name, after, images=images, objects=[objects.namespace(namespace)], chart=made, ready=ready)
