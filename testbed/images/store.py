"""The layers that all environments share, laid out as a registry keeps them. Nodes reach only a view of it."""

import fcntl
import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.core.data import Data
from testbed.core.images import split_image
from testbed.images.engine_images import KEPT_BUILDS, Image
from testbed.sources import cache

MOST_BYTES = 30 * 10**9
BLOBS, REPOSITORIES = "docker/registry/v2/blobs/sha256", "docker/registry/v2/repositories"
_OCI = "application/vnd.oci.image"
_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}


def _hex(digest: str) -> str:
    return digest.partition(":")[2]


def blob_in(root: Path, digest: str) -> Path:
    return root / BLOBS / _hex(digest)[:2] / _hex(digest) / "data"


@dataclass(frozen=True)
class Store:
    home: Path

    @property
    def root(self) -> Path:
        return self.home / "images"

    @property
    def repositories(self) -> Path:
        """Those of the pull-through caches."""
        return self.root / REPOSITORIES

    @property
    def views(self) -> Path:
        return self.root / "views"

    def blob(self, digest: str) -> Path:
        return blob_in(self.root, digest)

    @contextmanager
    def in_use(self, lock: int = fcntl.LOCK_SH) -> Iterator[None]:
        """Any number of processes may add to it at once, but nothing is pruned meanwhile."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.root / "drafts").mkdir(exist_ok=True)
        with (self.root / "lock").open("a") as file:
            fcntl.flock(file, lock)
            yield

    def _draft(self) -> Path:
        return self.root / "drafts" / uuid.uuid4().hex

    def point(self, path: Path, digest: str) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        (draft := self._draft()).write_text(digest)
        draft.replace(path)

    def _followed(self, path: Path) -> str | None:
        with suppress(OSError):
            return digest if self.blob(digest := path.read_text()).exists() else None
        return None

    def add(self, chunks: Iterable[bytes], digest: str | None = None) -> str:
        """A blob is there whole or not at all. Whoever pulls one checks its digest, so a given one is trusted."""
        hasher, draft = hashlib.sha256(), self._draft()
        with draft.open("wb") as file:
            for chunk in chunks:
                file.write(chunk)
                hasher.update(b"" if digest else chunk)
            path = self.blob(digest := digest or f"sha256:{hasher.hexdigest()}")
            if not (is_there := self.has(digest, file.tell())):
                file.flush()
                os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink() if is_there else draft.replace(path)
        return digest

    def has(self, digest: str, size: int) -> bool:
        return self.blob(digest).exists() and self.blob(digest).stat().st_size == size

    def drop_damaged(self, blobs: Iterable[str]) -> list[Path]:
        """It reads each one whole, so it is for when a pull has failed."""
        paths = [path for path in map(self.blob, set(blobs)) if path.exists()]
        damaged = [path for path in paths if cache.file_digest(path) != path.parent.name]
        for path in damaged:
            path.unlink(missing_ok=True)
        return damaged

    def read(self, digest: str) -> Data:
        return dict(json.loads(self.blob(digest).read_bytes()))

    def blobs_of(self, manifest: str) -> list[str]:
        content = self.read(manifest)
        return [one["digest"] for one in [content["config"], *content["layers"]]]

    def _found(self, identity: str) -> str | None:
        """The blob of a layer, in whatever compression it came; or the configuration of an image's ID."""
        return self._followed(self.root / "index" / _hex(identity))

    def remember(self, image: Image, config: str, layers: list[str]) -> None:
        """A layer keeps the blob that it has, which nodes may hold already."""
        if tuple(self.read(config)["rootfs"].get("diff_ids") or []) == image.layers:
            for identity, digest in [*zip(image.layers, layers, strict=True), (image.id, config)]:
                if digest and not self._found(identity):
                    self.point(self.root / "index" / _hex(identity), digest)

    def knows(self, image: Image) -> bool:
        return bool(self._found(image.id))

    def lacking(self, image: Image) -> list[str]:
        return [layer for layer in image.layers if not self._found(layer)]

    def layers(self, image: Image) -> list[str]:
        """The blobs of its first layers, as far as they are here."""
        found = [*map(self._found, image.layers), None]
        return list(filter(None, found[: found.index(None)]))

    def size(self, blobs: Iterable[str]) -> int:
        return sum(self.blob(digest).stat().st_size for digest in set(blobs))

    def _described(self, digest: str, kind: str) -> Data:
        with self.blob(digest).open("rb") as file:
            suffix = _COMPRESSIONS.get(file.read(2), "")
        return {"mediaType": f"{_OCI}.{kind}{suffix}", "digest": digest, "size": self.size([digest])}

    def compose(self, config: str, layers: list[str]) -> str:
        """Adds a manifest."""
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_OCI}.manifest.v1+json",
            "config": self._described(config, "config.v1+json"),
            "layers": [self._described(digest, "layer.v1.tar") for digest in layers],
        }
        return self.add([json.dumps(manifest).encode()])

    def manifest(self, image: Image) -> str | None:
        """That of an image that is here whole."""
        config, layers = self._found(image.id), self.layers(image)
        return self.compose(config, layers) if config and len(layers) == len(image.layers) else None

    def keep_downloaded(self, name: str) -> None:
        """Counts as used what a pull-through registry has kept of a repository."""
        for link in (self.repositories / split_image(name)[0].partition("/")[2]).glob("_*/**/link"):
            if digest := self._followed(link):
                os.utime(self.blob(digest))

    def _served(self, view: Path) -> Iterator[str]:
        """The blobs of an environment's images. Of each one's builds, only the newest count."""
        for tags in view.glob(f"{REPOSITORIES}/**/_manifests/tags"):
            builds = sorted(tags.glob("id-*/current/link"), key=lambda link: link.stat().st_mtime_ns)
            for link in set(tags.glob("*/current/link")) - set(builds[:-KEPT_BUILDS]):
                with suppress(OSError, ValueError):  # the next load mends what is damaged
                    yield from [link.read_text(), *self.blobs_of(link.read_text())]

    def prune(self, most: int = MOST_BYTES) -> None:
        """Removes what has not been used for two weeks, and then the least recently used down to the bound.

        What a live environment serves stays, since a node that was given no copy may pull it at any time.
        """
        if not self.root.is_dir():
            return
        with suppress(OSError), self.in_use(fcntl.LOCK_EX | fcntl.LOCK_NB):  # otherwise the next one does it
            for path in [*(self.root / "drafts").iterdir(), *self.views.glob("tb-*"), *self.repositories.glob("tb-*")]:
                if not (self.home / "environments" / path.name).exists():
                    cache.remove(path)
            needed = {path.parent.name for path in self.repositories.glob("tb-*/**/link")}  # by format 2
            views = list(self.views.glob("tb-*"))
            needed |= {_hex(digest) for view in views for digest in self._served(view)}
            blobs = {path.parent: path.stat() for path in self.root.glob("docker/registry/v2/blobs/*/*/*/data")}
            total = sum(one.st_size for one in blobs.values())
            for folder, one in sorted(blobs.items(), key=lambda pair: pair[1].st_mtime):
                hours = (time.time() - one.st_mtime) / 3600
                is_surplus = hours > cache.UNUSED_DAYS * 24 or (total > most and hours > 1)  # a node may be pulling
                if is_surplus and folder.name not in needed:
                    for root in [self.root, *views]:
                        cache.remove(root / folder.relative_to(self.root))
                    total -= one.st_size
            for path in self.root.glob("index/*"):
                if not self._followed(path):
                    path.unlink()
