"""A folder of built images, which CI hands from job to job. Each is filed under the digest of all its inputs."""

import os
import platform
from pathlib import Path

from msgspec import Struct

from testbed.clients.engine import Engine
from testbed.core.data import digest
from testbed.core.errors import Refusal
from testbed.core.images import Build, qualified_image
from testbed.images import engine_images
from testbed.images.builder import Built
from testbed.images.engine_images import Image
from testbed.sources import build_inputs, cache
from testbed.state import builds, files
from testbed.state.environment import Environment

VARIABLE = "TESTBED_BUILDS"


class Archive(Struct):
    file: str
    size: int
    tag: str
    image: Image
    # The digest of the whole context, if the builder read more than the Dockerfile shows.
    whole: str
    # The layers of each base that the engine held. One that has others under that name builds for itself.
    bases: dict[str, tuple[str, ...]]


def given() -> Path | None:
    if not (text := os.environ.get(VARIABLE, "").strip()):
        return None
    if not Path(text).is_dir():
        raise Refusal(f"The folder of builds {text} does not exist. Fill it with `testbed build`, or leave it out.")
    return Path(text).resolve()


def path_of(folder: Path, build: Build) -> Path:
    machine = platform.machine().replace("aarch64", "arm64")
    return folder / f"{build.name}-{digest(build.named(''), build.bases, machine, build_inputs.digests(build))}.json"


def _bases(engine: Engine, build: Build) -> dict[str, tuple[str, ...]]:
    return {name: image.layers for name, image in engine_images.held(engine, build_inputs.base_images(build)).items()}


def find(folder: Path, build: Build, engine: Engine) -> Archive | None:
    if build.source or not (found := files.read(path := path_of(folder, build), Archive)):
        return None
    found.file = str(file := path.with_suffix(".tar"))
    is_whole = file.is_file() and file.stat().st_size == found.size
    is_current = not found.whole or found.whole == digest(build_inputs.digests(build, is_doubted=True))
    has_same_bases = all(found.bases.get(name, layers) == layers for name, layers in _bases(engine, build).items())
    return found if is_whole and is_current and has_same_bases else None


def add(path: Path, build: Build, built: Built, engine: Engine) -> Archive:
    """`path` is from before the build, which may write among its own inputs."""
    name, file = qualified_image(build.named(built.tag)), path.with_suffix(".tar")
    file.unlink(missing_ok=True)
    cache.create(file, lambda draft: engine.run("save", "--output", draft, name, timeout=None)).chmod(0o644)
    whole = digest(build_inputs.digests(build, is_doubted=True)) if built.is_doubted else ""
    image = engine_images.held(engine, [name])[name]
    files.write(path, made := Archive(file.name, file.stat().st_size, built.tag, image, whole, _bases(engine, build)))
    return made


def load(archive: Archive, engine: Engine) -> None:
    if not engine_images.held(engine, [archive.image.name]):
        engine.run("load", "--input", archive.file, timeout=None)


def taken(environment: Environment, names: list[str]) -> dict[str, Archive]:
    """Those of these images that an environment has from a folder, and the engine may lack."""
    found = {one.image.name: one for path in builds.archives(environment) if (one := files.read(path, Archive))}
    return {name: found[qualified_image(name)] for name in names if qualified_image(name) in found}


def give_to_engine(environment: Environment, engine: Engine, names: list[str]) -> None:
    for archive in taken(environment, names).values():
        load(archive, engine)
