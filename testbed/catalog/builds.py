"""A project's own images, and images that take the place of a workload's."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from testbed.catalog import install
from testbed.catalog.contracts import Site
from testbed.catalog.model import Part
from testbed.config.settings import AddonImage, Prebuilt
from testbed.core import built_images
from testbed.core.built_images import repository
from testbed.core.errors import Refusal, suggestion
from testbed.core.images import Build, awaited, placeholder, split_image
from testbed.steps.proof import Prove


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text)


def _short(image: str) -> str:
    return _slug(split_image(image)[0].rpartition("/")[2])


def references(images: list[AddonImage], taken: Iterable[str] = ()) -> dict[str, str]:
    """Each image's, by its name. Two projects may each have a `controller`."""
    alike = Counter(map(_short, {*(image.name for image in images), *taken}))
    names = {one.name: _slug(one.name) if alike[_short(one.name)] > 1 else _short(one.name) for one in images}
    return {image: f"{image}:{placeholder(name)}" for image, name in names.items()}


def _with_bases(site: Site, build: Build, others: dict[str, str]) -> Build:
    known = {repository(name): reference for name, reference in others.items() if reference != build.reference}
    if not known:
        return build
    spelt = {base: base for base in site.reader.base_images(replace(build, contexts={}))}
    spelt |= {name: place.removeprefix("docker-image://") for name, place in build.contexts.items()}
    bases = {name: known[repository(image)] for name, image in spelt.items() if repository(image) in known}
    return replace(build, bases=bases, contexts={name: at for name, at in build.contexts.items() if name not in bases})


def of(site: Site, owner: str, images: list[AddonImage]) -> list[Build]:
    found, everything = [], site.built
    if new := [image for image in images if image.name not in everything]:
        everything.update(references(new, everything))
    for image in images:
        [name] = awaited(reference := everything[image.name])
        source = next((one.from_ for one in site.settings.images if _means(one, image.name)), image.from_)
        build = Build(name, reference, image.context, image.dockerfile, source=source)
        if not build.source:
            for folder in (one for one in [image.context, *image.contexts.values()] if "://" not in one):
                if not site.reader.exists(Path(folder)):
                    raise Refusal(f"Add-on {owner}: {folder} does not exist. Paths start at the stack file's folder.")
            options = replace(build, target=image.target, args=image.args, contexts=image.contexts)
            build = _with_bases(site, replace(options, secrets=image.secrets), everything)
        found.append(build)
    return found


def check(builds: list[Build]) -> None:
    for name in (name for name, count in Counter(build.name for build in builds).items() if count > 1):
        raise Refusal(f"Two images to build are both called {name}. Build it once, or rename one.")
    try:
        TopologicalSorter({build.reference: build.bases.values() for build in builds if build.bases}).prepare()
    except CycleError as error:
        cycle = " > ".join(split_image(reference)[0] for reference in error.args[1])
        raise Refusal(f"These images start FROM each other: {cycle}. Give one another base.") from None


def alias(parts: list[Part]) -> None:
    """Helm 3 lets nobody change a hook, so nodes also know a built image as the hooks spell it."""
    wanted = [pair for part in parts if part.chart for pair in part.chart.in_hooks.items()]
    for build in (build for part in parts if wanted for build in part.builds):
        build.aliases[:] = sorted({*build.aliases, *(name for name, meant in wanted if meant == build.reference)})


def _means(given: Prebuilt, image: str) -> bool:
    return given.name.lower() == _short(image) or repository(given.name) == repository(image)


def _replace_published(site: Site, part: Part, image: str, source: str) -> None:
    name = split_image(image)[0]
    build = Build(_short(image), f"{name}:{placeholder(_short(image))}", "", "", source=source)
    for listed in (part.images, part.optional_images, part.on_demand):
        listed[:] = [one for one in listed if one != image]
    if image not in json.dumps([part.manifest(), site.variables]):  # a controller puts its name together
        build.aliases.append(image)
    else:
        proofs = [item for task in part.ready if isinstance(task, Prove) for item in task.objects]
        built_images.put_in([*part.objects, *proofs], {name: build.reference})
        site.variables.update(built_images.in_variables(site.variables, {name: build.reference}))
        if part.chart:
            install.use_builds_in_chart(site, part.chart, {name: build.reference})
    if all(other.name != build.name for other in part.builds):
        part.builds = [*part.builds, build]


def use_prebuilt(site: Site, part: Part) -> list[str]:
    """Applies the setting `images` to a part. Returns the images that the part had."""
    built = install.references(part.builds)
    published = [*part.images, *part.optional_images, *part.on_demand]
    for given in site.settings.images:
        chosen = [reference for name, reference in built.items() if _means(given, name)]
        part.builds = [replace(one, source=given.from_) if one.reference in chosen else one for one in part.builds]
        for image in sorted({image for image in published if _means(given, image)}):
            _replace_published(site, part, image, given.from_)
    return [*built, *published]


def refuse_unknown(given: list[Prebuilt], images: list[str]) -> None:
    for one in (one for one in given if not any(_means(one, image) for image in images)):
        choices = sorted({_short(image) for image in images})
        raise Refusal(f"images: this stack has no image {one.name!r}. {suggestion(one.name, choices)}")
