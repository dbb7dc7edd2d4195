"""Fills a folder with the images that some stacks build. It needs the engine, and no cluster."""

import os
import re
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from testbed.clients.engine import Engine
from testbed.config.stacks import Stack
from testbed.core import images, secrets
from testbed.core.errors import Refusal
from testbed.core.images import Build
from testbed.images import archives
from testbed.images.builder import Builder
from testbed.lifecycle import generators
from testbed.review.planning import each, plan_of

_FILED = re.compile(r"[a-z0-9-]+-[0-9a-f]{16}\.json")


def _builds(stack: Stack, say: Callable[[str], None]) -> list[Build]:
    generators.run(stack.settings.addons, stack.settings.ready_timeout, {}, Path(os.devnull), say)
    return plan_of(stack).builds


def prebuild(
    chosen: list[Stack], are_named: bool, folder: Path, layers: Path | None, say: Callable[[str], None]
) -> None:
    """What the folder has from the same inputs is kept. Its other builds of the same images go."""
    engine, plans = (
        Engine.current(chosen[0].settings.required_engine),
        each(chosen, lambda one: _builds(one, say), are_named, say),
    )
    if layers and engine.program != "docker":
        raise Refusal("--cache needs Docker. Podman keeps its layers by itself.")
    for variable in (variable for builds in plans for build in builds for variable in build.secrets.values()):
        secrets.require(variable)
    folder.mkdir(parents=True, exist_ok=True)
    builder, wanted = Builder(engine, uuid.uuid4().hex, Path(os.devnull), layers and layers.resolve()), set[Path]()

    def obtain(build: Build, is_base: bool) -> str:
        if build.source:
            return builder.build(build).tag
        path = archives.path_of(folder, build)
        if not (archive := archives.find(folder, build, engine)):
            say(f"building {build.name}")
            archive = archives.add(path, build, builder.build(build), engine)
        elif is_base:
            archives.load(archive, engine)
        wanted.add(path)
        return archive.tag

    with ThreadPoolExecutor(4) as pool:
        for builds in plans:
            tags, bases = dict[str, str](), images.awaited([one.bases for one in builds])
            while ready := [one for one in builds if one.name not in tags and images.awaited(one.bases) <= set(tags)]:
                filled = [replace(one, bases=images.filled(one.bases, tags)) for one in ready]
                tags |= zip(
                    (one.name for one in ready),
                    pool.map(obtain, filled, [one.name in bases for one in ready]),
                    strict=True,
                )
    names = {path.stem.rpartition("-")[0] for path in wanted}
    for path in set(folder.iterdir()) - wanted:
        if _FILED.fullmatch(path.name) and path.stem.rpartition("-")[0] in names:
            path.with_suffix(".tar").unlink(missing_ok=True)
            path.unlink()
    say(f"{folder} holds the {len(wanted)} image(s) that these stacks build.")
