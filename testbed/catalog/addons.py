"""A project's own images, charts and manifests."""

import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from testbed.catalog import builds, install
from testbed.catalog.cluster import NODES
from testbed.catalog.contracts import Site
from testbed.catalog.model import Chart, Part
from testbed.config.settings import Addon, AddonImage
from testbed.core import built_images, objects
from testbed.core.data import Data, merged, nested
from testbed.core.errors import Refusal, suggestion
from testbed.core.images import split_image
from testbed.steps.proof import Prove
from testbed.steps.waits import Current, Reaches

_EARLINESS = ["", "workload", "nodes"]


def _path(site: Site, addon: Addon, text: str) -> Path:
    if re.match(r"https?://", text):
        return site.reader.file(text)
    if not site.reader.exists(Path(text)):
        raise Refusal(f"Add-on {addon.name}: {text} does not exist. Paths start at the stack file's folder.")
    return Path(text)


def _declared(site: Site, addon: Addon) -> list[Data]:
    items = [item for text in addon.manifests for item in site.reader.manifests(_path(site, addon, text))]
    for text in addon.kustomize:
        is_local = Path(text).is_absolute()
        items += site.reader.kustomize(_path(site, addon, text) if is_local else site.reader.remote_kustomization(text))
    return items


def _once(items: list[Data]) -> list[Data]:
    """Two files may hold the same object, as long as they agree."""
    first: dict[str, Data] = {}

    def is_copy(item: Data) -> bool:
        other = first.setdefault(objects.key(item), item)
        return other.get(objects.ORIGIN) != item.get(objects.ORIGIN) and objects.body(other) == objects.body(item)

    return [item for item in items if not is_copy(item)]


def _chart(site: Site, addon: Addon, namespace: str, own: list[Data], built: dict[str, str]) -> Chart:
    if addon.has_repository:
        folder = site.reader.remote_chart(addon.chart, addon.version)
    else:
        folder = _path(site, addon, addon.chart)
    files = [site.reader.values(_path(site, addon, text)) for text in addon.values_files]
    tags = [nested(image.tag_value, split_image(built[image.name])[1]) for image in addon.images if image.tag_value]
    chart = install.release(site, addon.name, folder, addon.name, namespace, merged(*files, addon.values, *tags), own)
    install.use_builds_in_chart(site, chart, built)
    return chart


def _export(site: Site, addon: Addon, built: dict[str, str]) -> None:
    for name, value in built_images.in_variables(addon.env, built).items():
        if site.variables.setdefault(name, value) != value:
            raise Refusal(f"Add-on {addon.name}: env: the stack already exports another {name}. Keep one.")


def _proof_keys(part: Part) -> set[str]:
    return {objects.key(item) for task in part.ready if isinstance(task, Prove) for item in task.objects}


def parts(addon: Addon, may_be_network: bool, site: Site) -> list[Part]:
    namespace, built = addon.namespace or addon.name, site.built
    after = [*([NODES] if addon.before == "nodes" or may_be_network else site.earlier), *addon.after]
    part = Part(addon.name, after, builds.of(site, addon.name, addon.images), ready=[Current()])
    items = _declared(site, addon)
    if addon.chart:
        part.chart = _chart(site, addon, namespace, items, built)
    proof = site.reader.manifests(_path(site, addon, addon.proof)) if addon.proof else []
    built_images.put_in(objects.place_in([*items, *proof], namespace, [*site.crds, *part.manifest()]), built)
    is_declared = any(item["metadata"]["name"] == namespace for item in objects.of_kind(items, "Namespace"))
    part.objects = _once(items if is_declared else [objects.namespace(namespace), *items])
    installed = install.installed(part.chart) if part.chart else []
    part.optional_images = install.published_images([*items, *installed, *proof])

    part.ready += [Reaches(**{**one.model_dump(), "namespace": one.namespace or namespace}) for one in addon.ready]
    if proof:
        # Two proofs cannot use one name at the same time.
        keys = set(map(objects.key, proof))
        part.after += [other.name for other in site.planned if keys & _proof_keys(other) and other.name not in after]
        part.ready.append(Prove(proof, proof[0]["metadata"].get("namespace", namespace)))
    _export(site, addon, built)
    return [part]


def images(name: str, wanted: list[AddonImage], preload: list[str], site: Site) -> list[Part]:
    return [Part(name, builds=builds.of(site, name, wanted), images=preload)]


def in_order(addons: list[Addon]) -> list[Addon]:
    """Each after those that it waits for, which go as early as it does."""
    named = {addon.name: addon for addon in addons}
    for addon in addons:
        if named[addon.name] is not addon:
            raise Refusal(f"The name {addon.name!r} is used twice in this stack. Rename the add-on.")
        for name in set(addon.after) - set(named):
            raise Refusal(f"Add-on {addon.name}: `after` names {name!r}, which is no add-on. {suggestion(name, named)}")
    try:
        order = list(TopologicalSorter({one.name: one.after for one in addons}).static_order())
    except CycleError as error:
        raise Refusal(f"The add-ons wait for each other: {' > '.join(error.args[1])}. Remove one `after`.") from None
    for later in reversed(order):
        for name in named[later].after:
            earliest = max(named[name].before, named[later].before, key=_EARLINESS.index)
            named[name] = named[name].model_copy(update={"before": earliest})
    return [named[name] for name in order]
