"""What a step can be asked to do. Tasks are flat data: the catalog writes them, and `host.steps` carries them out."""

from dataclasses import dataclass, field

from testbed.data import Data


@dataclass(frozen=True)
class Task:
    def encoded(self) -> Data:
        return {"task": type(self).__name__, **vars(self)}

    @staticmethod
    def decoded(data: Data) -> "Task":
        kinds = {kind.__name__: kind for kind in Task.__subclasses__()}
        return kinds[data["task"]](**{key: value for key, value in data.items() if key != "task"})


@dataclass(frozen=True)
class Claim(Task):
    """Clear away what an earlier cluster of this name left, and record the owner with the engine."""

    ttl: int
    nodes: list[str]


@dataclass(frozen=True)
class Cluster(Task):
    """Make a cluster of this shape."""

    driver: str
    image: str
    workers: int
    real_gpus: bool = False
    gpus_per_node: int | None = None
    worker_taints: list[Data] = field(default_factory=list)
    worker_memory_mib: int | None = None
    registry_image: str | None = None
    registry_port: int | None = None


@dataclass(frozen=True)
class Build(Task):
    """Build an image. Until then its reference holds a placeholder for its ID."""

    name: str
    reference: str
    context: str
    dockerfile: str
    target: str = ""
    args: dict[str, str] = field(default_factory=dict)
    # Paths that the Dockerfile takes in, but that cannot change the image.
    irrelevant: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Load(Task):
    """Put images on every real node."""

    images: list[str]


@dataclass(frozen=True)
class Apply(Task):
    """Apply the objects in a file, and delete those that this owner applied before and no longer lists."""

    owner: str
    file: str
    built: dict[str, str]


@dataclass(frozen=True)
class Accepted(Task):
    """Wait until the API server and its webhooks accept the objects in a file."""

    file: str
    built: dict[str, str]


@dataclass(frozen=True)
class Installing(Task):
    """Mark the start or the end of a Helm operation, which cannot be resumed if it is cut off."""

    release: str
    finished: bool


@dataclass(frozen=True)
class StoreSecret(Task):
    """Copy an environment variable into a Secret. Only the variable's name is part of the plan."""

    variable: str
    namespace: str
    name: str
    key: str


@dataclass(frozen=True)
class PrepareNodes(Task):
    """Label the real nodes."""

    control_plane_labels: dict[str, str]
    worker_labels: list[dict[str, str]]
    open_control_plane: bool


@dataclass(frozen=True)
class HurryDns(Task):
    """Run one CoreDNS, beside the API server and probed each second."""


@dataclass(frozen=True)
class NodesReady(Task):
    """Wait until every real node is Ready."""


@dataclass(frozen=True)
class AdvertiseGpus(Task):
    """Make each real node that takes pods claim GPUs that it does not have."""

    count: int


@dataclass(frozen=True)
class RealGpus(Task):
    """Wait until each node offers the slices of exactly the GPUs that it was given."""

    slices: int
    namespace: str


@dataclass(frozen=True)
class KeepDaemonsOffFakeNodes(Task):
    """The cluster's own DaemonSets tolerate every taint."""


@dataclass(frozen=True)
class FakeNodesAlive(Task):
    """Wait until KWOK has taken over this many nodes."""

    count: int


@dataclass(frozen=True)
class Rollout(Task):
    """Wait until workloads, given as `Kind/name`, run their current template."""

    namespace: str
    workloads: list[str]


@dataclass(frozen=True)
class Reaches(Task):
    """Wait until an object's condition is True, or a field has a value."""

    api_version: str
    kind: str
    name: str
    namespace: str = ""
    condition: str = "Ready"
    field: str = ""
    equals: str = ""


@dataclass(frozen=True)
class ReleaseLease(Task):
    """Free a leader's lease whose holder is gone, so that its successor need not wait for it to expire."""

    namespace: str
    name: str


@dataclass(frozen=True)
class Prove(Task):
    """Create objects, see their pods succeed (or, for a service, run), and remove them."""

    objects: list[Data]
    namespace: str
    scheduler: str = ""
    phase: str = "Succeeded"


@dataclass(frozen=True)
class Publish(Task):
    """Write the outputs for `env`, for `run`, and into the cluster."""

    outputs: Data
    variables: dict[str, str]
