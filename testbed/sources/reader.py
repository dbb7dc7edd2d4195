"""What the catalog reads through: files, the mirror, kustomize and Helm."""

import os
from pathlib import Path

from testbed.core import kinds, yamlfile
from testbed.core.data import Data, merged
from testbed.core.errors import Refusal
from testbed.core.images import Build
from testbed.sources import chart_files, charts, kustomize, manifests, releases
from testbed.sources.mirror import Mirror


class Reader:
    def __init__(self, mirror: Mirror, kubernetes: str) -> None:
        self.mirror, self.kubernetes = mirror, kubernetes

    def repository(self, address: str, ref: str) -> Path:
        return self.mirror.repository(address, ref)

    def file(self, url: str) -> Path:
        return self.mirror.file(url)

    def remote_chart(self, address: str, version: str) -> Path:
        if not self.mirror.offline:
            releases.ensure("helm")
        return self.mirror.chart(address, version)

    def remote_kustomization(self, address: str) -> Path:
        if not (folder := kustomize.remote(address, self.mirror)):
            raise Refusal(f"kustomize: cannot read {address}. Give it as https://HOST/OWNER/NAME//FOLDER?ref=VERSION.")
        return folder

    def exists(self, path: Path) -> bool:
        return os.path.exists(path)  # noqa: PTH110  # Path.exists raises on a name that is too long

    def text(self, path: Path) -> str:
        return path.read_text(errors="replace") if path.is_file() else ""

    def manifests(self, path: Path) -> list[Data]:
        return manifests.read(path)

    def values(self, path: Path) -> Data:
        return merged(*yamlfile.mappings(path))

    def kustomize(self, folder: Path) -> list[Data]:
        return kustomize.render(folder, self.mirror)

    def chart(
        self, folder: Path, release: str, namespace: str, values: Data, *custom_kinds: str
    ) -> tuple[Path, str, list[Data]]:
        chart, served = chart_files.complete(folder, self.mirror), [*kinds.served(self.kubernetes), *custom_kinds]
        return chart, *charts.render(chart, release, namespace, values, self.kubernetes, served)

    def patched(self, items: list[Data], patches: list[Data]) -> list[Data | None]:
        return kustomize.patched(items, patches)

    def digest(self, folder: Path, patterns: list[str]) -> str:
        from testbed.sources.build_inputs import digest_of

        return digest_of(folder, patterns)

    def base_images(self, build: Build) -> list[str]:
        from testbed.sources.build_inputs import base_images

        return base_images(build)
