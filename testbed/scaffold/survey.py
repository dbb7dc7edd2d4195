"""Guesses from a checkout how its project is built and installed."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from testbed.clients import git
from testbed.config import pins
from testbed.core import objects, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Failure
from testbed.core.images import split_image
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader

# Folders that hold what is not the product: other people's files, and then tools and samples.
_FOREIGN = {"vendor", "node_modules", "third_party", "third-party", "testdata", "site", "website", "docs", "venv"}
_ASIDE = {"test", "tests", "e2e", "hack", "ci", "scripts", "tools", "demo", "benchmark", "experimental", "contrib"}
_ASIDE |= {"example", "examples", "samples", "sdk"}
_MAIN = {"controller", "manager", "operator", "app", "server"}
_FLOATING = {"latest", "main", "master", "dev", "devel", "nightly", "local", "test"}
_PLAIN = {"deploy", "deployment", "deployments", "k8s", "kubernetes", "manifests"}
_DOCKERFILE = re.compile(r"(.+\.)?(docker|container)file([._-](?!dockerignore$|md$)[\w-]+)*", re.IGNORECASE)
_KIND_CONFIG = re.compile(r"^apiVersion:\s*[\"']?kind\.x-k8s\.io/", re.MULTILINE)
_MOST_TRIES = 4


def words(text: object) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", str(text).lower()))


def _is_aside(path: Path) -> bool:
    return not _ASIDE.isdisjoint(part.lower() for part in path.parts)


@dataclass
class Install:
    key: Literal["kustomize", "chart", "manifests"]
    path: Path
    items: list[Data] = field(default_factory=list)
    # Why it could not be rendered.
    error: str = ""


@dataclass(frozen=True)
class Survey:
    """Every path starts at the root, and every list with the likeliest."""

    root: Path

    def text(self, path: Path) -> str:
        with suppress(OSError):
            return (self.root / path).read_text("utf-8-sig", "replace")
        return ""

    def document(self, path: Path) -> Data:
        with suppress(Failure):
            return yamlfile.document(self.root / path)
        return {}

    @cached_property
    def files(self) -> list[Path]:
        try:
            found = [Path(path) for path in git.files(self.root)]
        except Failure:
            found = [path.relative_to(self.root) for path in self.root.rglob("*")]
        own = [
            path
            for path in found
            if _FOREIGN.isdisjoint(path.parts) and not any(part.startswith(".") for part in path.parts)
            if str(path).isprintable() and (self.root / path).is_file()
        ]
        return sorted(own, key=lambda path: (_is_aside(path), len(path.parts), len(path.name), path))

    def module(self, folder: str = ".") -> str:
        found = re.search(r"^module\s+(\S+?)(/v\d+)?\s*$", self.text(Path(folder, "go.mod")), re.MULTILINE)
        return found[1] if found else ""

    @cached_property
    def name(self) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", (self.module().rpartition("/")[2] or self.root.name).lower())
        return name[:40].strip("-") or "project"

    @cached_property
    def dockerfiles(self) -> list[Path]:
        return [path for path in self.files if _DOCKERFILE.fullmatch(path.name)]

    @cached_property
    def kind_configs(self) -> list[Path]:
        return [
            path
            for path in self._yaml
            if "kind" in str(path).lower() or "cluster" in path.name.lower()
            if _KIND_CONFIG.search(self.text(path))
        ]

    @cached_property
    def installs(self) -> list[Install]:
        """Kubebuilder's `default`, then charts, other kustomizations and plain files."""
        charts = [path.parent for path in self.files if path.name == "Chart.yaml"]
        charts = [chart for chart in charts if not any(chart.is_relative_to(other / "charts") for other in charts)]
        listed = [path for path in self.files if path.name.lower().split(".")[0] == "kustomization"]
        documents = {path.parent: self.document(path) for path in listed}
        included = {
            Path(os.path.normpath(folder / str(resource)))
            for folder, document in documents.items()
            for key in ("resources", "bases", "components")
            if isinstance(resources := document.get(key), list) and not _is_aside(folder)
            for resource in resources
        }
        overlays = [
            folder
            for folder, document in documents.items()
            if document.get("kind") != "Component" and (folder.name == "default" or folder not in included)
        ]
        plain = {
            path.parent: None
            for path in self._yaml
            if path.parent.name in _PLAIN and path.parent not in documents and path.parent not in charts
        }
        found = [
            *(Install("chart", chart) for chart in charts),
            *(Install("kustomize", folder) for folder in overlays),
            *(Install("manifests", folder) for folder in plain),
        ]

        def rank(one: Install) -> tuple[object, ...]:
            way = 0 if one.path.name == "default" else ["chart", "kustomize", "manifests"].index(one.key) + 1
            return _is_aside(one.path), way, len(words(one.path.name) - words(self.name) - _MAIN)

        return sorted(found, key=rank)

    def install(self) -> Install | None:
        """The likeliest one, unless it proves to run nothing."""
        reader = Reader(Mirror(), pins.KUBERNETES)
        for one in self.installs[:_MOST_TRIES]:
            try:
                if one.key == "chart":
                    one.items = reader.chart(self.root / one.path, self.name, self.name, {})[2]
                else:
                    one.items = getattr(reader, one.key)(self.root / one.path)
            except Failure as error:
                one.error = str(error)
            if objects.images(one.items):
                return one
        return next(iter(self.installs), None)

    def kind_config(self, install: Path) -> Path | None:
        """One whose name or place says that it is for something particular is left to the user."""
        for path in self.kind_configs:
            is_general = words(path.stem) <= {"kind", "cluster", "config", "e2e", "test"}
            is_shared = all(
                part in _ASIDE | {"testing", "kind", "config", *install.parts} for part in path.parent.parts
            )
            if is_general and is_shared:
                return path
        return None

    def built(self, install: Install) -> Iterator[tuple[str, Path]]:
        """Each of the project's own images, with its Dockerfile."""
        named = dict(split_image(image) for image in objects.images(install.items))
        free = [path for path in self.dockerfiles if not _is_aside(path)] or [*self.dockerfiles]
        project = words(self.name)

        def particular(text: object) -> set[str]:
            return words(text) - project - _MAIN - {"dockerfile", "containerfile"}

        def closeness(path: Path) -> int:
            return len(Path(os.path.commonpath([path.parent, install.path])).parts)

        has_main = False
        for name in sorted(named, key=lambda name: len(particular(name.rpartition("/")[2]))):
            own = particular(last := name.rpartition("/")[2])
            is_ours = project <= words(name) or last in _MAIN or (len(named) == 1 and named[name] in _FLOATING)
            fitting = [path for path in free if own and own <= words(path)]
            if not fitting and is_ours and not has_main:
                fitting, has_main = sorted(free, key=closeness, reverse=True), True
            if fitting:
                free.remove(fitting[0])
                yield name, fitting[0]

    @cached_property
    def _yaml(self) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in (".yaml", ".yml")]


def tag_value(values: object, image: str) -> str:
    """The path of the `tag` that stands beside the image's name in a chart's values."""
    for key, inner in values.items() if isinstance(values, dict) else ():
        names = [dig(inner, field) for field in ("repository", "name", "repo")]
        if any(name and f"/{image}".endswith(f"/{name}") for name in names) and "tag" in inner:
            return f"{key}.tag"
        if found := tag_value(inner, image):
            return f"{key}.{found}"
    return ""
