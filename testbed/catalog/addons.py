"""A project's own images, charts and manifests."""

import re
from pathlib import Path

from testbed import objects
from testbed.catalog import install
from testbed.catalog.contracts import Site
from testbed.data import Data, merged, nested
from testbed.errors import Refusal, suggestion
from testbed.model import Part, placeholder
from testbed.settings import Addon, AddonImage
from testbed.tasks import Build, Prove, Reaches

_WEBHOOKS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def _path(site: Site, addon: Addon, text: str) -> Path:
    if re.match(r"https?://", text):
        return site.reader.file(text)
    if not site.reader.exists(site.base / text):
        raise Refusal(
            f"Add-on {addon.name}: {text} does not exist. Paths start at the stack file's folder, {site.base}."
        )
    return site.base / text


def _build(site: Site, addon: Addon, image: AddonImage) -> Build:
    name = re.sub(r"[^a-z0-9]+", "-", image.name.rpartition("/")[2])
    context = str(_path(site, addon, image.context))
    return Build(name, f"{image.name}:{placeholder(name)}", context, image.dockerfile, image.target, image.args)


def _with_chart(site: Site, addon: Addon, namespace: str, part: Part) -> Part:
    remote = "://" in addon.chart
    folder = site.reader.remote_chart(addon.chart, addon.version) if remote else _path(site, addon, addon.chart)
    built = zip(addon.images, part.builds, strict=True)
    tags = [nested(image.tag_value, placeholder(build.name)) for image, build in built if image.tag_value]
    charted = install.chart(site, addon.name, folder, addon.name, namespace, merged(addon.values, *tags), [])
    part.chart, part.identity = charted.chart, charted.identity
    part.images += charted.images
    part.ready += charted.ready
    return part


def _parts(site: Site, addon: Addon, builds: list[Build]) -> list[Part]:
    namespace = addon.namespace or addon.name
    items = [item for text in addon.manifests for item in site.reader.manifests(_path(site, addon, text))]
    items += [item for text in addon.kustomize for item in site.reader.kustomize(_path(site, addon, text))]
    objects.place_in(items, namespace)
    install.use_builds(items, builds)
    if all(item["metadata"]["name"] != namespace for item in objects.of_kind(items, "Namespace")):
        items.insert(0, objects.namespace(namespace))

    # Custom resources wait for the chart or the webhook that may have to admit them.
    wait = bool(addon.chart or objects.of_kind(items, *_WEBHOOKS))
    later = [item for item in items if wait and objects.is_custom(item)]
    first = [item for item in items if not (wait and objects.is_custom(item))]
    after = [*site.earlier, *(f"{name}-ready" for name in addon.after)]
    part = install.manifests(addon.name, first, after, [_build(site, addon, image) for image in addon.images])
    if addon.chart:
        part = _with_chart(site, addon, namespace, part)

    last = install.manifests(f"{addon.name}-ready", later, [addon.name])
    last.ready += [
        Reaches(**{**check.model_dump(), "namespace": check.namespace or namespace}) for check in addon.ready
    ]
    if addon.proof:
        proof: list[Data] = objects.place_in(site.reader.manifests(_path(site, addon, addon.proof)), namespace)
        install.use_builds(proof, builds)
        last.images += install.published_images(proof)
        last.ready.append(Prove(proof, proof[0]["metadata"].get("namespace", namespace)))
    return [part, last]


def parts(site: Site) -> list[Part]:
    addons = site.settings.addons
    names = [addon.name for addon in addons]
    for addon in addons:
        for name in set(addon.after) - set(names):
            raise Refusal(f"Add-on {addon.name}: `after` names {name!r}, which is no add-on. {suggestion(name, names)}")
    builds = [_build(site, addon, image) for addon in addons for image in addon.images]
    for build in builds:
        if sum(other.name == build.name for other in builds) > 1:
            raise Refusal(f"Two images to build are both called {build.name}. Build it once, or rename one.")
    return [part for addon in addons for part in _parts(site, addon, builds)]
