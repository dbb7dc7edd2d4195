"""Images in the engine's own store."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from testbed.clients.engine import Engine
from testbed.core.data import dig
from testbed.core.errors import Failure, Missing
from testbed.core.images import node_image, qualified_image, tagged_image
from testbed.sources.cache import UNUSED_DAYS
from testbed.sources.mirror import Mirror

LABEL = "testbed.image"
# In a name that an image has for a moment only.
DRAFT = "testbed-draft"
KEPT_BUILDS = 5
# Other text would be taken for a flag, or make Podman describe none of the images.
_NAME = re.compile(r"([\w\[][\w.:\[\]-]*/)?[a-z0-9][a-z0-9._/-]*(:\w[\w.-]*)?(@\w+:[0-9a-f]{32,})?")
_OURS = re.compile(rf"[:/]id-[0-9a-f]{{12}}\b|/{DRAFT}:")


@dataclass(frozen=True)
class Image:
    # One that the engine knows it by.
    name: str
    id: str
    # The digests of its layers, uncompressed.
    layers: tuple[str, ...]
    size: int
    platform: str

    @property
    def base(self) -> tuple[str, ...]:
        """What images that were built on the same one have in common."""
        return self.layers[:1]


def held(engine: Engine, images: list[str]) -> dict[str, Image]:
    """Those of these images that the engine has."""
    asked = {name for image in images for name in ([image, tagged_image(image)] if "@" in image else [image])}
    known = {}
    for one in engine.inspect("image", *sorted(filter(_NAME.fullmatch, asked))):
        facts = (
            "sha256:" + one["Id"].removeprefix("sha256:"),
            tuple(dig(one, "RootFS.Layers", [])),
            one.get("Size") or 0,
            f"{one.get('Os')}/{one.get('Architecture')}",
        )
        for name in map(node_image, [*(one.get("RepoTags") or []), *(one.get("RepoDigests") or [])]):
            known[name] = Image(name, *facts)
    if engine.program == "podman":  # which files what it builds under localhost
        known = {
            qualified_image(name.removeprefix("localhost/")): one
            for name, one in known.items()
            if name.startswith("localhost/")
        } | known
    found = {image: known.get(tagged_image(image)) or known.get(node_image(image)) for image in images}
    return {image: one for image, one in found.items() if one}


def ids(engine: Engine, images: list[str]) -> dict[str, str]:
    return {name: image.id for name, image in held(engine, images).items()}


def archive(mirror: Mirror, image: str) -> Path:
    return mirror.root / mirror.image_entry(tagged_image(image))


def unobtainable(engine: Engine, images: list[str], mirror: Mirror) -> list[str]:
    lacking = set(images) - set(held(engine, images)) if mirror.offline else set()
    return [f"the image {one}" for one in sorted(lacking) if not archive(mirror, one).exists()]


def _fetch(engine: Engine, image: str) -> Failure | None:
    mirror = Mirror()
    try:
        if archive(mirror, image).exists():
            engine.run("load", "--input", archive(mirror, image), timeout=None)
        elif mirror.offline:
            return Missing([f"the image {image}"])
        else:
            engine.run("pull", "--quiet", node_image(image), timeout=None)
    except Failure as error:
        return Failure(f"Cannot pull the image {image}. Check its name and the network. {error}")
    return None


def obtain(engine: Engine, images: list[str], optional: list[str] | None = None) -> dict[str, Image]:
    """Gets the engine what it lacks. An optional image that cannot be had is left out."""
    wanted = [*images, *(optional or [])]
    found = held(engine, wanted)
    if absent := sorted(set(wanted) - set(found)):
        with ThreadPoolExecutor(4) as pool:
            failures = dict(zip(absent, pool.map(lambda image: _fetch(engine, image), absent), strict=True))
        found = held(engine, wanted)
        for image in (image for image in images if image not in found):
            raise failures.get(image) or Failure(f"{engine.program} fetched {image}, but does not list it.")
    if untagged := {name: one for name, one in found.items() if "@" in one.name}:
        for name, one in untagged.items():
            engine.run("tag", one.name, tagged_image(name))
        return held(engine, wanted)
    return found


def tags(engine: Engine, label: str = "") -> dict[str, str]:
    """Each name in the engine, the newest image's first, and the start of that image's ID."""
    only = ["--filter", f"label={label}"] if label else []
    rows = engine.run("images", *only, "--format", "{{.Repository}}:{{.Tag}} {{.ID}}").splitlines()
    return {qualified_image(name): short for name, short in map(str.split, rows)}


def prune_unused(engine: Engine) -> None:
    """Removes builds that are two weeks old. A running cluster has its own copies."""
    old = engine.run("images", "--filter", f"label={LABEL}", "--format", "{{.Repository}}:{{.Tag}} {{.CreatedAt}}")
    limit = time.strftime("%Y-%m-%d", time.localtime(time.time() - UNUSED_DAYS * 86400))
    if stale := [row[0] for row in map(str.split, old.splitlines()) if _OURS.search(row[0]) and row[1] < limit]:
        engine.run("rmi", *stale, check=False)
