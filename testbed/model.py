"""The plan: everything about an environment, decided before any of it exists."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from testbed import objects
from testbed.data import Data, digest
from testbed.tasks import Build, Cluster, Prove, StoreSecret, Task

# CRDs are too big for Pulumi's state, Nodes need a status, and no Secret may enter it.
_ALWAYS_IN_BULK = ("Namespace", "CustomResourceDefinition", "Node", "Secret")
# Pulumi rewrites its whole state for each resource, so its time grows with the square of their number.
_MOST_RESOURCES = 60


UNBUILT = "unbuilt."


def placeholder(build: str) -> str:
    """Stands for an image's ID until it is built. It is valid both as a tag and in a repository's name."""
    return f"{UNBUILT}{build}.image"


def filled(data: Any, built: dict[str, str]) -> Any:
    text = json.dumps(data)
    for name, tag in built.items():
        text = text.replace(placeholder(name), tag)
    return json.loads(text)


@dataclass(frozen=True)
class Chart:
    """A Helm release. `folder` is a complete copy of the chart, named after its content."""

    release: str
    namespace: str
    folder: Path
    values: Data
    rendered: list[Data]


@dataclass
class Part:
    """One thing to install. Its fields are in the order in which they happen."""

    name: str
    after: list[str] = field(default_factory=list)
    builds: list[Build] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    before: list[Task] = field(default_factory=list)
    objects: list[Data] = field(default_factory=list)
    chart: Chart | None = None
    ready: list[Task] = field(default_factory=list)
    # Parts that only its pods have to wait for.
    pods_after: list[str] = field(default_factory=list)
    # Fields of its objects that the API server does not let anyone change.
    immutable: list[str] = field(default_factory=list)
    # What an upgrade in place cannot change. If this differs from the last `up`, the cluster is made anew.
    identity: object = None

    @property
    def is_large(self) -> bool:
        return sum(item["kind"] not in _ALWAYS_IN_BULK for item in self.objects) > _MOST_RESOURCES

    def in_bulk(self, item: Data) -> bool:
        return item["kind"] in _ALWAYS_IN_BULK or self.is_large

    def manifest(self) -> list[Data]:
        """Every object that this part sends to the API server."""
        proofs = [item for task in self.ready if isinstance(task, Prove) for item in task.objects]
        return [*self.objects, *(self.chart.rendered if self.chart else []), *proofs]


@dataclass(frozen=True)
class Plan:
    cluster: Cluster
    parts: list[Part]
    scheduler_name: str
    queue: str
    capabilities: list[str]
    variables: dict[str, str]
    notes: list[str]

    @property
    def builds(self) -> list[Build]:
        return [build for part in self.parts for build in part.builds]

    @property
    def images(self) -> list[str]:
        """The published images that the nodes get."""
        return sorted({image for part in self.parts for image in part.images})

    @property
    def secrets(self) -> list[StoreSecret]:
        return [task for part in self.parts for task in part.before if isinstance(task, StoreSecret)]

    @property
    def identity(self) -> dict[str, str]:
        parts = {f"part {part.name}": digest(part.identity, part.is_large, bool(part.chart)) for part in self.parts}
        return {"cluster shape": digest(self.cluster.encoded()), **parts}

    @property
    def outputs(self) -> Data:
        published = {objects.split_image(image)[0].rpartition("/")[2]: image for image in self.images}
        return {
            "scheduler_name": self.scheduler_name,
            "queue": self.queue,
            "capabilities": self.capabilities,
            "images": published | {build.name: build.reference for build in self.builds},
        }


class Reader(Protocol):
    """All that the catalog may know of the world."""

    def repository(self, address: str, ref: str) -> Path: ...

    def file(self, url: str) -> Path: ...

    def remote_chart(self, address: str, version: str) -> Path: ...

    def exists(self, path: Path) -> bool: ...

    def text(self, path: Path) -> str:
        """The file's text, or nothing if there is no such file."""

    def manifests(self, path: Path) -> list[Data]:
        """The objects in a file, or in a folder's files."""

    def kustomize(self, folder: Path) -> list[Data]: ...

    def chart(self, folder: Path, release: str, namespace: str, values: Data) -> Chart: ...
