"""One environment's images, as the folder that its registry serves. Its blobs are hard links into the store."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.core.images import split_image
from testbed.images.store import BLOBS, REPOSITORIES, Store, blob_in


def folder_of(host: str) -> str:
    """A registry's name, as a part of a repository's."""
    return re.sub(r"[^a-z0-9.]+", "-", host.lower()).strip("-")


def _link(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError, FileNotFoundError):
        if target.exists() and not target.samefile(source):  # a damaged blob has been replaced
            target.unlink()
    with suppress(FileExistsError):
        target.hardlink_to(source)


@dataclass(frozen=True)
class View:
    store: Store
    root: Path

    def _repository(self, name: str) -> Path:
        host, _, path = split_image(name)[0].partition("/")
        return self.root / REPOSITORIES / folder_of(host) / path

    def _tag(self, name: str) -> Path:
        return self._repository(name) / "_manifests/tags" / split_image(name)[1] / "current/link"

    def serve(self, name: str, manifest: str) -> None:
        """Gives a manifest of the store a qualified name."""
        blobs = self.store.blobs_of(manifest)
        for folder, digest in [*(("_layers", one) for one in blobs), ("_manifests/revisions", manifest)]:
            os.utime(self.store.blob(digest))
            _link(self.store.blob(digest), blob_in(self.root, digest))
            self.store.point(self._repository(name) / folder / digest.replace(":", "/") / "link", digest)
        self.store.point(self._tag(name), manifest)

    def served(self, name: str) -> str:
        return self._tag(name).read_text()

    def hand_over(self) -> None:
        """Gives the store what was pushed here."""
        for blob in self.root.glob(f"{BLOBS}/*/*/data"):
            if not (kept := self.store.blob(f"sha256:{blob.parent.name}")).exists():
                _link(blob, kept)
