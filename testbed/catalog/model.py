"""The plan: everything about an environment, decided before any of it exists."""

import re
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Protocol

from testbed.core import objects, patching, secrets, yamlfile
from testbed.core.blueprint import Blueprint
from testbed.core.data import Data, dig
from testbed.core.images import Build, split_image
from testbed.steps.proof import Prove
from testbed.steps.task import Task

# The parts that every cluster has: its nodes, and what Kubernetes itself runs on them.
NODES, SYSTEM = "nodes", "system"


@dataclass(frozen=True)
class Shape(Blueprint):
    # If it differs from the one that is recorded, the cluster is made anew.
    identity: str = ""
    # The version of Kubernetes that its nodes run.
    kubernetes: str = ""
    # Where it departs from what the user wrote.
    notes: list[str] = field(default_factory=list)

    @property
    def creation(self) -> Data:
        """The fields of the task that makes it."""
        return {one.name: getattr(self, one.name) for one in fields(Blueprint)}

    @property
    def described(self) -> Data:
        """What a preview and `diff` show. It is the same wherever the stack's files lie."""
        shown = {key: value for key, value in self.creation.items() if key not in ("folder", "hosts")}
        return {key: _without_logins(value) for key, value in shown.items() if value or key == "workers"}

    @property
    def comment(self) -> str:
        """A kindConfig as it was merged, for the head of a YAML stream. kubectl would refuse it as a document."""
        lines = ["The kind configuration, merged:", *yamlfile.dump(self.described.get("config")).splitlines()]
        return "".join(f"# {line}\n" for line in lines) if self.folder else ""

    @property
    def needs_network(self) -> bool:
        """Whether its nodes are not Ready until an add-on gives them a network plugin."""
        return bool(dig(self.config, "networking.disableDefaultCNI"))


def _without_logins(data: Any) -> Any:
    """containerd's configuration may hold a registry's."""
    if isinstance(data, dict):
        return {key: secrets.STRUCK if key in ("auth", "auths") else _without_logins(one) for key, one in data.items()}
    return list(map(_without_logins, data)) if isinstance(data, list) else data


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
    # Whether Helm is to run its hooks.
    has_hooks: bool = True
    # By an object's key, the changes to make to what Helm renders.
    edits: dict[str, list[patching.Edit]] = field(default_factory=dict)

    def edit(self, item: Data, edits: list[patching.Edit], notes: list[str]) -> None:
        """Changes one of its objects, in the plan and in the release."""
        self.edits.setdefault(objects.key(item), []).extend(edits)
        self.rendered.remove(item) if edits == patching.DROP else patching.apply(item, edits)
        if objects.hooks(item):
            notes.append(f"{self.release}: {objects.title(item)} is a hook, which only Helm 4 lets anybody change.")

    def is_in_crds(self, item: Data) -> bool:
        """Whether an object is from a crds/ folder, and so is no part of the release."""
        return bool(re.match(r"[^/]+/(charts/[^/]+/)*crds/", item.get(objects.ORIGIN, "")))

    def skip_crds_among(self, others: list[Data]) -> set[str]:
        """Helm skips an object from a crds/ folder that is there already. Returns the keys of those."""
        brought = list(filter(self.is_in_crds, self.rendered))
        firsts = {objects.key(item): item for item in reversed([*others, *brought])}
        skipped = {id(item): objects.key(item) for item in brought if firsts[objects.key(item)] is not item}
        self.rendered[:] = [item for item in self.rendered if id(item) not in skipped]
        return set(skipped.values())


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
    # Whether its images are those of controllers, which tolerate no taint of the tests' nodes.
    only_controllers: bool = False
    before: list[Task] = field(default_factory=list)
    secrets: list[SecretFromVariable] = field(default_factory=list)
    objects: list[Data] = field(default_factory=list)
    chart: Chart | None = None
    ready: list[Task] = field(default_factory=list)
    # Parts that only its pods have to wait for.
    pods_after: list[str] = field(default_factory=list)
    # Fields of its objects that the API server does not let anyone change.
    immutable: list[str] = field(default_factory=list)
    # By an object's key, the paths at which it keeps its live values.
    ignored: dict[str, list[str]] = field(default_factory=dict)
    # What `testbed upgrade` puts in its place.
    upgrade: "Part | None" = None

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

    # The version that charts are rendered for.
    kubernetes: str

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

    def patched(self, items: list[Data], patches: list[Data]) -> list[Data | None]:
        """Each object after kustomize's patches, or None if they delete it."""

    def digest(self, folder: Path, patterns: list[str]) -> str: ...

    def base_images(self, build: Build) -> list[str]: ...
