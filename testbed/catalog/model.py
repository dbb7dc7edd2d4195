"""The plan: everything about an environment, decided before any of it exists."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from testbed.catalog.shape import Shape
from testbed.core import objects
from testbed.core.data import Data
from testbed.core.images import Build, split_image
from testbed.steps.proof import Prove
from testbed.steps.task import Task


@dataclass(frozen=True)
class Chart:
    """A Helm release."""

    release: str
    namespace: str
    # The folder or archive that Helm installs, with its dependencies, and the digest of all that Helm reads there.
    folder: Path
    digest: str
    values: Data
    # What it is expected to make, with its hooks and with built images put in.
    rendered: list[Data]
    # Built images to put into what Helm renders: a name without a tag, and the reference that takes its place.
    built: dict[str, str] = field(default_factory=dict)
    # The same images as its hooks spell them, each with the reference that is meant.
    in_hooks: dict[str, str] = field(default_factory=dict)
    # Whether Helm is to run its hooks.
    has_hooks: bool = True

    def is_in_crds(self, item: Data) -> bool:
        """Whether an object is from a crds/ folder, and so is no part of the release."""
        return bool(re.match(r"[^/]+/(charts/[^/]+/)*crds/", item.get(objects.ORIGIN, "")))


@dataclass(frozen=True)
class SecretFromVariable:
    """Only the variable's name is part of the plan."""

    variable: str
    namespace: str
    name: str
    key: str


@dataclass
class Part:
    """One thing to install. Its fields are in the order in which they happen."""

    name: str
    after: list[str] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    # Published images that the nodes get. One that cannot be had stops `up` before anything is made.
    images: list[str] = field(default_factory=list)
    # The same, but one that cannot be had matters only when a pod needs it.
    optional_images: list[str] = field(default_factory=list)
    # Published images that are too large to load in advance. A node pulls one when a pod needs it.
    on_demand: list[str] = field(default_factory=list)
    before: list[Task] = field(default_factory=list)
    secrets: list[SecretFromVariable] = field(default_factory=list)
    objects: list[Data] = field(default_factory=list)
    chart: Chart | None = None
    ready: list[Task] = field(default_factory=list)
    # Parts that only its pods have to wait for.
    pods_after: list[str] = field(default_factory=list)
    # Fields of its objects that the API server does not let anyone change.
    immutable: list[str] = field(default_factory=list)

    @property
    def named_images(self) -> dict[str, str]:
        """Each image that it puts on the nodes, by its short name."""
        published = sorted([*self.images, *self.optional_images])
        named = {split_image(image)[0].rpartition("/")[2]: image for image in published}
        return named | {build.name: build.reference for build in self.builds}

    def manifest(self) -> list[Data]:
        """Every object that this part sends to the API server."""
        proofs = [item for task in self.ready if isinstance(task, Prove) for item in task.objects]
        return [*self.objects, *(self.chart.rendered if self.chart else []), *proofs]


@dataclass(frozen=True)
class Plan:
    cluster: Shape
    parts: list[Part]
    scheduler_name: str
    queue: str
    capabilities: list[str]
    variables: dict[str, str]
    notes: list[str]
    namespace: str

    @property
    def builds(self) -> list[Build]:
        return [build for part in self.parts for build in part.builds]

    @property
    def images(self) -> list[str]:
        """The published images that the nodes get."""
        return sorted({image for part in self.parts for image in [*part.images, *part.optional_images]})

    @property
    def outputs(self) -> Data:
        return {
            "namespace": self.namespace,
            "scheduler_name": self.scheduler_name,
            "queue": self.queue,
            "capabilities": self.capabilities,
            "images": {name: image for part in self.parts for name, image in part.named_images.items()},
        }


class Reader(Protocol):
    """All that the catalog may know of the world."""

    def repository(self, address: str, ref: str) -> Path: ...

    def file(self, url: str) -> Path: ...

    def remote_chart(self, address: str, version: str) -> Path: ...

    def remote_kustomization(self, address: str) -> Path: ...

    def exists(self, path: Path) -> bool: ...

    def text(self, path: Path) -> str:
        """The file's text, or nothing if there is no such file."""

    def manifests(self, path: Path) -> list[Data]:
        """The objects in a file, or in a folder's files."""

    def values(self, path: Path) -> Data: ...

    def kustomize(self, folder: Path) -> list[Data]: ...

    def chart(
        self, folder: Path, release: str, namespace: str, values: Data, *custom_kinds: str
    ) -> tuple[Path, str, list[Data]]:
        """What Helm installs, the digest of its content, and what it renders where those kinds are served."""

    def base_images(self, build: Build) -> list[str]: ...
