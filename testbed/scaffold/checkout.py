"""The files of a project, as init sees them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from testbed.clients import git
from testbed.core import yamlfile
from testbed.core.data import Data
from testbed.core.errors import Failure

# Folders that hold what is not the product: other people's files, then samples, then tools.
_FOREIGN = {"vendor", "node_modules", "third_party", "third-party", "testdata", "site", "website", "docs", "venv"}
_SAMPLES = {"example", "examples", "samples", "demo", "benchmark", "experimental", "contrib", "sdk"}
TOOLS = {"test", "tests", "e2e", "hack", "ci", "scripts", "tools"}
_DOCKERFILE = re.compile(r"(.+\.)?(docker|container)file([._-](?!dockerignore$|md$)[\w-]+)*", re.IGNORECASE)
_KIND_CONFIG = re.compile(r"^apiVersion:\s*[\"']?kind\.x-k8s\.io/", re.MULTILINE)
# Stands in a word for what only running the script would tell.
UNKNOWN = "‽"


def words(text: object) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", str(text).lower()))


def is_sample(path: Path) -> bool:
    return not _SAMPLES.isdisjoint(part.lower() for part in path.parts)


def is_aside(path: Path) -> bool:
    return is_sample(path) or not TOOLS.isdisjoint(part.lower() for part in path.parts)


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


@dataclass(frozen=True)
class Checkout:
    """Every path starts at the root, and every list with the likeliest."""

    root: Path

    def text(self, path: Path) -> str:
        with suppress(OSError):
            return (self.root / path).read_text("utf-8-sig", "replace")
        return ""

    def documents(self, path: Path) -> list[Data]:
        with suppress(Failure):
            return yamlfile.mappings(self.root / path)
        return []

    def document(self, path: Path) -> Data:
        return next(iter(self.documents(path)), {})

    def find(self, word: object, *folders: Path) -> Path | None:
        """What a script means by a path, from the first folder that has it. `$ROOT/x` counts as `x`."""
        relative = str(word).removeprefix(f"{UNKNOWN}/")
        paths = (Path(os.path.normpath(folder / relative)) for folder in folders if relative)
        return next((path for path in paths if path in self._known), None)

    def is_folder(self, path: Path) -> bool:
        return (self.root / path).is_dir()

    @cached_property
    def _listed(self) -> list[Path]:
        try:
            found = [Path(path) for path in git.files(self.root)]
        except Failure:
            found = [path.relative_to(self.root) for path in self.root.rglob("*")]
        return [path for path in found if str(path).isprintable() and (self.root / path).is_file()]

    @cached_property
    def _known(self) -> set[Path]:
        return {*self._listed, *(folder for path in self._listed for folder in path.parents)}

    @cached_property
    def files(self) -> list[Path]:
        own = [
            path
            for path in self._listed
            if _FOREIGN.isdisjoint(path.parts) and not any(part.startswith(".") for part in path.parts)
        ]
        return sorted(own, key=lambda path: (is_aside(path), len(path.parts), len(path.name), path))

    @cached_property
    def workflows(self) -> list[Path]:
        return sorted(path for path in self._listed if path.parts[0] == ".github" and is_yaml(path))

    def module(self, folder: str = ".") -> str:
        found = re.search(r"^module\s+(\S+?)(/v\d+)?\s*$", self.text(Path(folder, "go.mod")), re.MULTILINE)
        return found[1] if found else ""

    @cached_property
    def name(self) -> str:
        name = re.sub(r"[^a-z0-9]+", "-", (self.module().rpartition("/")[2] or self.root.name).lower())
        return name[:40].strip("-") or "project"

    @cached_property
    def dockerfiles(self) -> list[Path]:
        """Without OLM's bundles and catalogs, which hold manifests and run nothing of the project's."""
        named = (path for path in self.files if _DOCKERFILE.fullmatch(path.name))
        return [path for path in named if "operators.operatorframework.io." not in self.text(path)]

    @cached_property
    def kind_configs(self) -> list[Path]:
        named = (path for path in self.files if "kind" in str(path).lower() or "cluster" in path.name.lower())
        return [path for path in named if is_yaml(path) and self.is_kind_config(path)]

    def is_kind_config(self, path: Path) -> bool:
        return bool(_KIND_CONFIG.search(self.text(path)))
