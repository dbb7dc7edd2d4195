"""What is recorded of an environment. A field may be added, with a default; any other change is a new format."""

from enum import Enum

from msgspec import Struct, field

from testbed.core.data import Data

FORMAT = 3


class Phase(str, Enum):
    ABSENT = "absent"
    # The name is ours, and the cluster is being made.
    CLAIMED = "claimed"
    # The cluster is made. An `up` is at work on it, or has failed.
    INSTALLING = "installing"
    READY = "ready"
    REMOVING = "removing"

    @property
    def has_cluster(self) -> bool:
        return self in (Phase.INSTALLING, Phase.READY)

    @property
    def is_claimed(self) -> bool:
        return self is Phase.CLAIMED or self.has_cluster


class Instance(Struct):
    """The stack that the command made it from."""

    name: str
    base: str
    stacks: str | None = None
    overrides: Data = {}


class Location(Struct):
    """An existing cluster. The `uid` tells it from another cluster behind the same context."""

    kubeconfig: str
    context: str
    uid: str


class Lease(Struct):
    cluster: str
    stack: str
    home: str
    user: str
    host: str
    created: int
    expires: int
    # Containers on the host's network share its name, but not its files.
    root_device: str


class Layout(Struct):
    """The names of the real nodes."""

    # A control plane comes first.
    nodes: list[str] = []
    # Those that take the tests' pods, and those that take any.
    hosts: list[str] = []
    schedulable: list[str] = []

    def needing(self, only_controllers: bool) -> list[str]:
        """Those that get a part's images in advance. If the tests' nodes are tainted, controllers run on the rest."""
        return [one for one in self.schedulable if only_controllers and one not in self.hosts] or self.schedulable


class Made(Struct):
    containers: list[str] = []
    # The numbers of the real GPUs, by node.
    gpus: dict[str, list[int]] = {}
    registry_port: int | None = None


class Surroundings(Struct):
    """What lies outside the plan, and makes every step run again when it changes."""

    started: list[str] = []
    watched: list[str] = []
    images: str = ""
    # The digest of what decides whether a pod is admitted and placed.
    admission: str = ""
    # How many GPUs each real node offers, if any.
    gpus: dict[str, int] = {}


class LastUp(Struct):
    epoch: str = ""
    # The process of the Pulumi program.
    program: int = 0
    # It is kept until the `up` has succeeded.
    began: float | None = None
    surroundings: Surroundings | None = None
    # The digests of the plan that it brought about, and of all else by which `up` knows that nothing has changed.
    plan: str = ""
    seal: str = ""


class FailedStep(Struct):
    step: str
    message: str


class ImageServer(Struct):
    containers: list[str] = []
    # The upstream registries that have a cache, in the order of the caches' names.
    caches: list[str] = []
    # Why this cluster has none.
    unusable: str = ""
    password: str = ""


class Inheritance(Struct):
    """What an older format knew of objects that do not carry the ID yet."""

    # Format 1 had no inventory: it listed the titles of what it made, and the parts that had a chart.
    titles: list[str] = []
    is_format_1: bool = False


class Fault(Struct):
    """What `testbed fail` has taken away: a node, or one of its GPUs."""

    node: str
    gpu: int | None = None
    # How many GPUs the node offered through the device plugin's API.
    gpus: int = 0

    def __str__(self) -> str:
        return f"node {self.node}" if self.gpu is None else f"GPU {self.gpu} of node {self.node}"


class Record(Struct):
    format: int = FORMAT
    # Random. Every object that the environment makes carries it.
    id: str = ""
    stack: str = ""
    instance: Instance | None = None
    # The folder of the stack file, unless testbed ships it.
    project: str = ""
    # Whether a `run` has to take it down. Once nobody holds its lock, it is an orphan.
    is_temporary: bool = False

    # Pulumi's `protect`, in somebody's own program.
    is_protected: bool = False
    driver: str = "kind"
    location: Location | None = None
    # That of an existing cluster. Any other is kept by the engine.
    lease: Lease | None = None
    # It is new for each cluster that is made under this name.
    generation: str = ""
    # The version that it was made with, which a newer default does not change.
    kubernetes: str = ""
    # What the cluster cannot change.
    identity: dict[str, str] = {}
    layout: Layout = field(default_factory=Layout)
    made: Made = field(default_factory=Made)
    # When each container had last started, as of the last time that the controllers were seen to.
    boots: list[str] | None = None
    image_server: ImageServer = field(default_factory=ImageServer)

    last_up: LastUp = field(default_factory=LastUp)
    # When each failed `up` since the last good one began and ended.
    windows: list[tuple[float, float]] = []
    # The baseline was first taken long after the cluster was made, so it may hold the user's objects too.
    has_doubtful_baseline: bool = False
    parts: list[str] | None = None
    # The same as a part's `commands`, for the generators.
    generated: dict[str, str] = {}
    # Whether `testbed upgrade` has moved it past `upgradeFrom`.
    is_upgraded: bool = False
    # The parts that it would upgrade, in order, and the limit for each of its waits.
    upgrades: list[str] = []
    ready_timeout: int = 600
    # That of the output of this name.
    namespace: str = ""
    faults: list[Fault] = []
    failure: FailedStep | None = None
    outputs: Data = {}
    variables: dict[str, str] = {}

    inheritance: Inheritance | None = None
    # The parts whose chart format 1 installed as a Pulumi resource.
    retained_releases: list[str] = []


class Entry(Struct):
    """One object of a part."""

    api_version: str = field(name="apiVersion")
    # That of what was declared when it was last applied.
    digest: str | None = None
    uid: str = ""
    # Who had written which fields when it was last settled.
    fields: Data = {}
    hands: list[str] = []
    # The digest of what a ConfigMap or a Secret held when its readers started.
    content: str = ""
    is_charted: bool = field(name="helm", default=False)
    runs_pods: bool = field(name="runs", default=False)
    # It is a Job that has been seen to succeed, and has a TTL.
    may_vanish: bool = field(name="passing", default=False)
    is_read: bool = False
    is_balancer: bool = False
    outlives_part: bool = field(name="kept", default=False)
    # It is somebody else's, and the part only uses it or adds to it.
    is_adopted: bool = field(name="adopted", default=False)
    # Pulumi's `ignore_changes`.
    ignored: list[str] = []


class ReleaseEntry(Struct):
    name: str = ""
    namespace: str = ""
    digest: str = ""
    # The UID of the Secret that holds the revision that we installed.
    revision: str = ""


class Forward(Struct):
    namespace: str
    service: str
    # The Service's, by number or name.
    port: str
    # The port on loopback that the stack asks for, if any, and the one that it has.
    asked: int
    local: int = 0


class Inventory(Struct):
    """What a part has in the cluster, by key. An object is recorded before it is made."""

    part: str = ""
    objects: dict[str, Entry] = {}
    # Those that it no longer declares. They go at the end of `up`, unless another part has taken them over.
    former: dict[str, Entry] = {}
    # Workloads that it waits for but does not declare, such as an operator's operands.
    watched: dict[str, Entry] = {}
    release: ReleaseEntry = field(default_factory=ReleaseEntry)
    former_releases: list[ReleaseEntry] = []
    hooks: dict[str, Entry] = {}
    # The hooks that Helm is about to make, or made before a kill. Helm 3 lets nothing mark them beforehand.
    unmarked_hooks: list[str] = []
    # By the variable that holds each one's address.
    forwards: dict[str, Forward] = {}
    # The digest of each command's inputs when it last succeeded, by the digest of its words.
    commands: dict[str, str] = {}
    # Whether an `up` has succeeded since it last changed.
    is_settled: bool = False
    format: int = FORMAT


class Baseline(Struct):
    """What a cluster holds because `up` made it so."""

    keys: list[str] = []
    # The labels and the taints of each node.
    nodes: dict[str, Data] = {}
    # Copies of what Kubernetes came with, by key.
    stock: dict[str, Data] = {}
    format: int = FORMAT


class Left(Struct):
    """The Namespaces and CRDs that had to stay in an existing cluster. It outlives the environment."""

    location: Location
    objects: list[Data]
    format: int = FORMAT
