"""Fills a mirror with all that some stacks need."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from testbed import clusters
from testbed.catalog.model import Plan
from testbed.clients.engine import Engine
from testbed.config import pins
from testbed.config.stacks import Stack
from testbed.core.errors import Missing
from testbed.core.images import tagged_image
from testbed.images import engine_images
from testbed.review.planning import each, plan_of
from testbed.sources import cache, releases
from testbed.sources.build_inputs import base_images
from testbed.sources.mirror import Mirror


def _images(plan: Plan) -> set[str]:
    bases = [image for build in plan.builds for image in base_images(build)]
    published = [image for part in plan.parts for image in part.images]
    return {*clusters.driver(plan.cluster.driver).images(plan.cluster), pins.REGISTRY_IMAGE, *published, *bases}


def _save(engine: Engine, image: engine_images.Image, name: str, archive: Path) -> None:
    if image.name != tagged_image(name):
        engine.run("tag", image.name, tagged_image(name))
    engine.run("save", "--output", archive, tagged_image(name), timeout=None)
    archive.chmod(0o644)


def gather(
    chosen: list[Stack], are_named: bool, destination: Path, with_tools: bool, say: Callable[[str], None]
) -> None:
    mirror, engine = Mirror(), Engine.current(chosen[0].settings.required_engine)
    plans = each(chosen, lambda stack: plan_of(stack, mirror), are_named, lambda text: say(f"note: {text}"))
    wanted = sorted({image for plan in plans for image in _images(plan)})
    missing = engine_images.unobtainable(engine, wanted, mirror)
    programs = {"pulumi", "kubectl", "helm", *(f"pulumi-resource-{name}" for name in pins.PLUGINS)}
    programs.update(*(clusters.driver(one.cluster.driver).tools(one.cluster) for one in plans))
    for name in sorted(programs) if with_tools else []:
        try:
            releases.download(name, mirror)
        except Missing as error:
            missing += error.things
    if missing:
        raise Missing(missing)

    for path in sorted(mirror.used):
        say(str(entry := path.relative_to(mirror.root)))
        copy = partial(shutil.copytree, symlinks=True) if path.is_dir() else shutil.copy
        if not mirror.offline and (path / ".git").exists():  # a branch may have moved
            cache.remove(destination / entry)
        cache.create(destination / entry, partial(copy, path))
    optional = {image for plan in plans for image in plan.images} - set(wanted)
    found = engine_images.obtain(engine, wanted, sorted(optional))
    for name in sorted(optional - set(found)):
        say(f"note: {name} cannot be had, and is left out.")
    for name, image in sorted(found.items()):
        say(name)
        cache.create(destination / mirror.image_entry(tagged_image(name)), partial(_save, engine, image, name))
