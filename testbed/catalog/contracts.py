"""What a scheduler and a workload tell the rest of the catalog, and what they are told."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import Version

from testbed.catalog.model import Part, Reader
from testbed.config import pins
from testbed.config.settings import Settings
from testbed.core.data import Data
from testbed.core.errors import Refusal

Parts = Callable[["Site"], list[Part]]


@dataclass(frozen=True)
class Features:
    """Feature gates and API versions to turn on."""

    gates: list[str] = field(default_factory=list)
    apis: list[str] = field(default_factory=list)
    # The first version of Kubernetes that has them in this form.
    since: Version = field(default_factory=lambda: Version("1"))


@dataclass(frozen=True)
class Scheduler:
    name: str
    parts: Parts = lambda _: []
    queue: str = ""
    capabilities: list[str] = field(default_factory=list)
    # What puts a workload into the queue.
    labels: dict[str, str] = field(default_factory=dict)
    # Trainer's `podGroupPolicy`, for a scheduler that does not group pods itself.
    pod_group_policy: Data = field(default_factory=dict)
    # What an upgrade in place cannot change. If this differs from the last `up`, the cluster is made anew.
    identity: object = None
    # What it needs of Kubernetes itself.
    features: Features = field(default_factory=Features)
    # Its objects that describe node labels, given from the widest level to the host's name.
    topology: Callable[[list[str]], list[Data]] = lambda _: []


@dataclass(frozen=True)
class Workers:
    """What a workload's tests assume of worker nodes, fake or real."""

    labels: dict[str, str] = field(default_factory=dict)
    # Each label's key, and the number of nodes that share a value.
    topology: dict[str, int] = field(default_factory=dict)
    # Tainted workers are kept for the tests, so the controllers run on the control plane.
    taints: list[Data] = field(default_factory=list)
    fake_cpu: int = 32
    memory_mib: int | None = None


@dataclass(frozen=True)
class Successor:
    """The repository that a project has moved to."""

    repository: str
    landmark: str
    # The release numbers that only the new repository has used. Any other ref of it is written `NAME/REF`.
    releases: str
    # A path that the old repository has kept.
    remnant: str

    @property
    def name(self) -> str:
        return self.repository.rpartition("/")[2]


@dataclass(frozen=True)
class Workload:
    parts: Parts
    repository: str = ""
    # What is installed on top of it, and can be chosen apart from it.
    runtimes: Parts = lambda _: []
    # A path that only this project's checkouts have.
    landmark: str = ""
    workers: Workers = field(default_factory=Workers)
    successor: Successor | None = None
    # The project's own features that work with these settings.
    capabilities: Callable[[Settings], list[str]] = lambda _: []

    def locate(self, ref: str) -> tuple[str, str]:
        """The repository that a ref belongs to, and the ref there."""
        if (new := self.successor) and (ref.startswith(f"{new.name}/") or re.fullmatch(new.releases, ref)):
            return new.repository, ref.removeprefix(f"{new.name}/")
        return self.repository, ref

    @property
    def landmarks(self) -> list[str]:
        """A checkout that has one of them is this project's."""
        moved = [self.successor.landmark, self.successor.remnant] if self.successor else []
        return [self.landmark, *moved] if self.landmark else []


@dataclass(frozen=True)
class Source:
    folder: Path
    # The release or commit whose published images are used. Without one, the images are built.
    published: str | None
    is_successor: bool = False


@dataclass(frozen=True)
class Site:
    """The environment as a catalog module sees it. A module may add variables and notes."""

    settings: Settings
    reader: Reader
    scheduler: Scheduler
    workload: Workload
    # The environment's own, where its proofs run.
    namespace: str
    # The names of the parts of earlier stages, and every part that is planned so far.
    earlier: list[str] = field(default_factory=list)
    planned: list[Part] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # The CRDs that are planned so far; and every image that the stack builds, though it be for a later add-on.
    crds: list[Data] = field(default_factory=list)
    built: dict[str, str] = field(default_factory=dict)
    # By a build's reference, the names that the stack's files have for it.
    spellings: dict[str, set[str]] = field(default_factory=dict)
    # The capabilities that the settings promise, and that the source turns out to lack.
    lacking: set[str] = field(default_factory=set)
    # Whether the add-ons' generators have run, as they have for `up` alone.
    has_generated: bool = False

    def source(self) -> Source:
        name, folder, published = self.settings.workload, self.settings.checkout, None
        if not folder:
            repository, ref = self.workload.locate(self.settings.source or pins.SOURCES[name])
            folder = self.reader.repository(repository, ref)
            published = ref if ref == pins.SOURCES[name] or re.fullmatch(r"v\d+\.\d+\.\d+(-[\w.-]+)?", ref) else None
        if self.reader.exists(folder / self.workload.landmark):
            return Source(folder, published)
        new = self.workload.successor
        if new and self.reader.exists(folder / new.landmark):
            return Source(folder, published, is_successor=True)
        if new and self.reader.exists(folder / new.remnant):
            raise Refusal(
                f"source {self.settings.source} no longer has this workload: after {pins.SOURCES[name]} it moved to "
                f"{new.repository}. Give a checkout of that, or {new.name}/REF, or {pins.SOURCES[name]}."
            )
        repositories = " or ".join([self.workload.repository, *([new.repository] if new else [])])
        raise Refusal(
            f"source {self.settings.source} has no {self.workload.landmark}. "
            f"Give the top folder of a checkout of {repositories}, or a revision that has it."
        )

    @property
    def gpu_runtime(self) -> Data:
        """What a pod's spec says to get at the GPUs. Somebody else's cluster may have no such class."""
        is_ours = self.settings.hardware != "cpu" and self.settings.cluster != "existing"
        return {"runtimeClassName": "nvidia"} if is_ours else {}

    @property
    def kubernetes(self) -> Version:
        return Version(self.reader.kubernetes)

    def values(self, chart: str) -> Data:
        return self.settings.values.get(chart, {})
