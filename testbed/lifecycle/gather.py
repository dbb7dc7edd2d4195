"""Fills a mirror with all that some stacks need."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from testbed import objects, pins
from testbed.errors import Missing
from testbed.host import cache, images, tools
from testbed.host.build_inputs import base_images
from testbed.host.drivers import host_images
from testbed.host.engine import Engine
from testbed.host.mirror import Mirror
from testbed.planning import Request


def _images(request: Request) -> set[str]:
    plan = request.plan
    bases = [image for build in plan.builds for image in base_images(build)]
    return set(filter(images.can_be_copied, [*host_images(plan.cluster), *plan.images, *bases]))


def _save(engine: Engine, image: str, archive: Path) -> None:
    engine.run("save", "--output", archive, objects.qualified_image(image), timeout=None)
    archive.chmod(0o644)


def gather(requests: list[Request], destination: Path, with_tools: bool, say: Callable[[str], None]) -> None:
    mirror, engine = Mirror(), Engine.current(requests[0].settings.engine)
    wanted = sorted({image for request in requests for image in _images(request)})
    missing = images.unobtainable(engine, wanted, mirror)
    programs = {"kubectl", "helm", *(f"pulumi-resource-{name}" for name in pins.PLUGINS)}
    for name in sorted(programs.union(*(request.tools for request in requests))) if with_tools else []:
        try:
            tools.download(name, mirror)
        except Missing as error:
            missing += error.things
    if missing:
        raise Missing(missing)

    for path in sorted(mirror.used.union(*(request.mirror.used for request in requests))):
        say(str(entry := path.relative_to(mirror.root)))
        copy = partial(shutil.copytree, symlinks=True) if path.is_dir() else shutil.copy
        if not mirror.offline and (path / ".git").exists():  # a branch may have moved
            cache.remove(destination / entry)
        cache.create(destination / entry, partial(copy, path))
    images.obtain(engine, wanted)
    for image in wanted:
        say(image)
        cache.create(destination / mirror.image_entry(image), partial(_save, engine, image))
