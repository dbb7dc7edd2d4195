"""The usual ways to install something, so that each module states only what is particular to it."""

from pathlib import Path

from testbed import objects
from testbed.catalog.contracts import Site
from testbed.data import Data, dig, digest, merged
from testbed.model import UNBUILT, Part
from testbed.tasks import Build, Rollout, Task

# The add-ons ask for production-sized shares, which together outgrow a two-core machine.
SMALL_REQUESTS = {"requests": {"cpu": "10m"}}


def rollouts(items: list[Data]) -> list[Task]:
    workloads: dict[str, list[str]] = {}
    for item in objects.of_kind(items, *objects.WORKLOADS):
        workloads.setdefault(item["metadata"]["namespace"], []).append(f"{item['kind']}/{item['metadata']['name']}")
    return [Rollout(namespace, names) for namespace, names in workloads.items()]


def published_images(items: list[Data]) -> list[str]:
    return [image for image in objects.images(items) if UNBUILT not in image]


def use_builds(items: list[Data], builds: list[Build]) -> None:
    references = {objects.split_image(objects.qualified_image(b.reference))[0]: b.reference for b in builds}
    for container in objects.containers(items):
        repository = objects.split_image(objects.qualified_image(str(container.get("image"))))[0]
        if repository in references:
            container.update(image=references[repository], imagePullPolicy="IfNotPresent")


def start_promptly(items: list[Data]) -> None:
    """Probes once a second, and small requests. Upstream's probes add up to 25 s to each start."""
    for container in objects.containers(objects.of_kind(items, "Deployment")):
        for name in ("readinessProbe", "startupProbe"):
            if probe := container.get(name):
                patience = probe.get("periodSeconds", 10) * probe.get("failureThreshold", 3)
                patience += probe.pop("initialDelaySeconds", 0)
                probe.update(periodSeconds=1, failureThreshold=patience)
        if dig(container, "resources.requests.cpu"):
            container["resources"] = merged(container["resources"], SMALL_REQUESTS)


def _restart_with_config(items: list[Data]) -> None:
    """A program reads its ConfigMap once, so a changed one has to roll the pods that use it."""
    configs = objects.of_kind(items, "ConfigMap")
    for item in objects.of_kind(items, "Deployment", "StatefulSet", "DaemonSet"):
        template = dig(item, "spec.template", {})
        if used := [one.get("data") for one in configs if repr(one["metadata"]["name"]) in repr(template.get("spec"))]:
            template.update(merged(template, {"metadata": {"annotations": {"testbed/config": digest(used)}}}))


def manifests(name: str, items: list[Data], after: list[str], builds: list[Build] | None = None) -> Part:
    """A part that is ready when its workloads have rolled out."""
    use_builds(items, builds or [])
    _restart_with_config(items)
    for container in objects.containers(items):
        container["imagePullPolicy"] = "IfNotPresent"  # the nodes are given every image
    for job in objects.of_kind(items, "Job"):
        dig(job, "spec", {}).pop("ttlSecondsAfterFinished", None)  # every later `up` looks for its result
    return Part(name, after, builds or [], published_images(items), objects=items, ready=rollouts(items))


def chart(site: Site, name: str, folder: Path, release: str, namespace: str, values: Data, after: list[str]) -> Part:
    """A real Helm release, with the stack's own values on top."""
    installed = site.reader.chart(folder, release, namespace, merged(values, site.values(name)))
    objects.place_in(installed.rendered, namespace)

    def hooks(item: Data) -> str:
        return str(dig(item, "metadata.annotations", {}).get("helm.sh/hook", ""))

    lasting = [item for item in installed.rendered if not hooks(item)]
    hooked = [item for item in installed.rendered if "install" in hooks(item) or "upgrade" in hooks(item)]
    return Part(
        name,
        after,
        images=published_images(lasting + hooked),
        objects=[objects.namespace(namespace)],
        chart=installed,
        ready=rollouts([item for item in lasting if item["kind"] != "Job"]),
        # Helm never upgrades the CRDs in a chart's crds/ folder.
        identity=[namespace, [one["spec"] for one in objects.of_kind(lasting, "CustomResourceDefinition")]],
    )
