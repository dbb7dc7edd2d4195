"""Sizes: whether images fit, and how much of them has been copied."""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress

from testbed.clients.engine import Engine
from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.images import engine_images
from testbed.images.engine_images import Image

# A node keeps each layer twice: as it came, and unpacked.
COPIES_ON_A_NODE = 2
REPORT_SECONDS = 3


def spelt(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def size_of(wanted: list[Image]) -> int:
    """At least this much. The engine does not say how large the layers are that two images share."""
    by_base = {image.base: image.size for image in sorted(wanted, key=lambda image: image.size)}
    return sum(by_base.values())


def require(needed: int, free: int, where: str) -> None:
    if needed > free:
        raise Refusal(
            f"The images need {spelt(needed)} in {where}, and {spelt(free)} is free. "
            "Free some space, or use fewer images or workers."
        )


def refuse_if_short(engine: Engine, of_nodes: list[list[str]]) -> None:
    """Before a cluster is made, for the images whose size the engine knows, if its disk is one of ours."""
    held = engine_images.held(engine, [name for names in of_nodes for name in names])
    if needed := sum(size_of([held[name] for name in names if name in held]) for names in of_nodes) * COPIES_ON_A_NODE:
        info = engine.info()
        root = info.get("DockerRootDir") or dig(info, "store.graphRoot", "")
        with suppress(OSError):
            require(needed, shutil.disk_usage(root).free, f"{root} for {len(of_nodes)} node(s)")


class Progress:
    def __init__(self, say: Callable[[str], None], what: str, total: int) -> None:
        self._say, self._what, self._total, self._done, self._said_at = say, what, total, 0, time.monotonic()
        say(f"copying {what}: {spelt(total)}")

    def reach(self, done: int) -> None:
        self._done = done
        if time.monotonic() - self._said_at >= REPORT_SECONDS:
            self._said_at = time.monotonic()
            self._say(f"copying {self._what}: {spelt(done)} of {spelt(max(done, self._total))}")

    def advance(self, more: int) -> None:
        self.reach(self._done + more)
