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
from testbed.config.addons import Addon, AddonImage
from testbed.config.settings import Prebuilt
from testbed.core import built_images, objects
from testbed.core.built_images import repository
from testbed.core.errors import Refusal, suggestion
from testbed.core.images import Build, awaited, placeholder, qualified_image, split_image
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
        build = Build(name, reference, image.context, image.dockerfile, source=source, aliases=image.aliases)
        if not build.source:
            for folder in (one for one in [image.context, *image.contexts.values()] if "://" not in one):
                if not site.reader.exists(Path(folder)):
                    raise Refusal(f"Add-on {owner}: {folder} does not exist. Paths start at the stack file's folder.")
            options = replace(build, target=image.target, args=image.args, contexts=image.contexts)
            options = replace(options, secrets=image.secrets, command=image.command, inputs=image.inputs)
            build = _with_bases(site, options, everything)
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


def alias(site: Site, builds: list[Build], kept: set[str]) -> None:
    """Nodes also know a build by each name that the stack's files have for it, but for those that are `kept`."""
    for build in builds:
        names = {*build.aliases, *site.spellings.get(build.reference, ())}
        build.aliases[:] = sorted(name for name in names if qualified_image(name) not in kept)


def unused(site: Site, parts: list[Part]) -> list[str]:
    """The names of the add-ons' images that nothing runs, starts from or exports."""
    builds = [build for part in parts for build in part.builds]
    wanted = [
        site.built[image.name] for addon in site.settings.addons for image in addon.images if image.name in site.built
    ]
    whole = [one for part in parts for one in (part, part.upgrade) if one and wanted]
    items = [item for part in whole for item in part.manifest() if not objects.is_crd(item)]
    used = awaited(
        [items, site.variables, [one.bases for one in builds], [one.chart.values for one in whole if one.chart]]
    )
    idle = (one for one in builds if one.reference in wanted and not (one.name in used or one.aliases))
    return [split_image(one.reference)[0] for one in idle]


def with_ko(addon: Addon) -> Addon:
    """An image named `ko://PACKAGE` is built by ko, under a name that an engine takes."""

    def local(image: AddonImage) -> AddonImage:
        command = image.command or ["ko", "build", "--local", "--bare", "--tags=$IMAGE_TAG", image.name]
        return image.model_copy(update={"name": ko_name(image.name), "command": command})

    return addon.model_copy(update={"images": [local(one) if "://" in one.name else one for one in addon.images]})


def ko_name(text: str) -> str:
    return f"ko.local/{text.removeprefix('ko://').lower()}" if text.startswith("ko://") else text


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
