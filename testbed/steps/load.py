"""Puts images on the nodes. It starts while the cluster does, as soon as the nodes' containerd answers."""

from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol

from testbed.core.errors import Failure, Refusal
from testbed.core.images import node_image, qualified_image
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.images import archives, engine_images, intake, node_images, room
from testbed.images.engine_images import Image
from testbed.images.node_images import Node
from testbed.images.server import ImageServer
from testbed.sources.mirror import Mirror
from testbed.steps.context import Step
from testbed.steps.task import Task

# k3s pulls its own images, where kind's nodes come with theirs.
_ON_EVERY_NODE = "docker.io/rancher/"

Lacking = list[tuple[Node, list[Image]]]


def _host(image: str) -> str:
    return qualified_image(image).partition("/")[0]


class _Way(Protocol):
    def routes(self) -> dict[str, str]:
        """The tables that send a node to us, by registry. Another load may add a cache to them at any time."""

    def open(self) -> None:
        """The nodes run."""

    def lacks(self, node: Node, image: Image) -> bool: ...

    def copy(self, lacking: Lacking) -> None: ...


@dataclass
class _Streamed:
    """Whole images, to every node, for a cluster that can have no registry over the store."""

    step: Step

    def routes(self) -> dict[str, str]:
        return {}

    def open(self) -> None:
        pass

    def lacks(self, node: Node, image: Image) -> bool:
        # An image's ID is its manifest's digest in Docker's containerd store. In the older store it is its
        # configuration's digest, which a node records as a second name.
        return node.images.get(image.name) not in (image.id, node.images.get(image.id, image.id))

    def copy(self, lacking: Lacking) -> None:
        missing, nodes = list({image for _, found in lacking for image in found}), [node for node, _ in lacking]
        room.require(room.size_of(missing) * room.COPIES_ON_A_NODE * len(nodes), nodes[0].free, "the nodes")
        room.Progress(self.step.say, f"{len(missing)} image(s) to {len(nodes)} node(s)", room.size_of(missing))
        node_images.stream(sorted(image.name for image in missing), nodes)


class _Served:
    """Only the layers that a node lacks, and only to the nodes that need them. The others pull if they have to."""

    def __init__(
        self, step: Step, server: ImageServer, named: dict[str, Image], on_demand: list[str], needing: list[str]
    ) -> None:
        self.step, self.server, self.named, self.needing = step, server, named, needing
        self._serve()
        for name in on_demand:
            server.store.keep_downloaded(qualified_image(name))
        self.hosts, self.upstreams = set(map(_host, [*named, *on_demand])), set(map(_host, on_demand))

    def _serve(self) -> None:
        intake.take_in(self.server, list(set(self.named.values())), self.step.say)
        self.manifests = {image: found for image in self.named.values() if (found := self.server.store.manifest(image))}
        for name in [name for name, image in self.named.items() if image not in self.manifests]:
            self.step.say(f"note: The engine cannot give all layers of {name}, so the nodes will pull it.")
            del self.named[name]
        for name, image in self.named.items():
            if "@" not in name:
                self.server.view.serve(name, self.manifests[image])

    def _repair(self) -> None:
        store = self.server.store
        blobs = [blob for manifest in self.manifests.values() for blob in store.blobs_of(manifest)]
        if damaged := store.drop_damaged(blobs):
            self.step.say(f"note: {len(damaged)} layer(s) in {store.root} were damaged, and are read again.")
            self._serve()

    def routes(self) -> dict[str, str]:
        return {host: self.server.routes(host) for host in self.hosts}

    def open(self) -> None:
        self.server.join(self.step.nodes[0], self.upstreams)

    def lacks(self, node: Node, image: Image) -> bool:
        is_wanted = node.name in self.needing or image.name in node.images or image.name.startswith(_ON_EVERY_NODE)
        return is_wanted and node.images.get(image.name) != self.manifests[image]

    def _sizes(self, node: Node, wanted: list[Image]) -> dict[str, int]:
        layers = [layer for image in wanted for layer in self.server.store.read(self.manifests[image])["layers"]]
        return {layer["digest"]: layer["size"] for layer in layers if layer["digest"] not in node.blobs}

    def copy(self, lacking: Lacking) -> None:
        sizes = [(node, self._sizes(node, found)) for node, found in lacking]
        total, count = sum(sum(one.values()) for _, one in sizes), len({one for _, found in lacking for one in found})
        room.require(total * room.COPIES_ON_A_NODE, lacking[0][0].free, "the nodes")
        progress = room.Progress(self.step.say, f"{count} image(s) to {len(lacking)} node(s)", total)
        with ThreadPoolExecutor(len(lacking)) as pool:
            pulls = [pool.submit(node.pull, found) for node, found in lacking]
            while wait(pulls, room.REPORT_SECONDS).not_done:
                progress.reach(sum(node.received(one) for node, one in sizes))
        if any(pull.exception() for pull in pulls):
            self._repair()
        for pull in pulls:
            pull.result()


def _booted(step: Step) -> None:
    """Under cgroup v2, an `exec` before a node has shared out its cgroups can break its boot: kind's issue 2409."""
    try:
        if late := [name for name in step.nodes if "containerd" not in step.engine.programs(name)]:
            raise Failure(f"containerd does not run on {', '.join(late)}.")
    except Failure as error:
        raise _starting(step, error) from None


def _starting(step: Step, error: Failure) -> Pending:
    return Pending("the nodes are starting", Trouble(str(error), 30) if step.environment.phase.has_cluster else None)


def _deliver(step: Step, way: _Way, named: dict[str, Image]) -> None:
    copies, complaints, is_early = 0, "", not step.environment.phase.has_cluster
    asked, surveyed = [*named, *{image.id for image in named.values()}], dict[str, Node]()

    def made() -> None:
        if not step.environment.phase.has_cluster:
            raise Pending("it is starting")

    def held() -> None:
        nonlocal copies, complaints
        is_up = step.environment.phase.has_cluster
        while True:
            try:
                for name in (name for name in step.nodes if name not in surveyed):
                    surveyed[name] = Node.surveyed(step.engine, name, asked, way.routes())
            except Failure as error:
                raise _starting(step, error) from None
            if not copies:
                way.open()
            nodes = list(surveyed.values())
            lacking = [(node, [one for one in set(named.values()) if way.lacks(node, one)]) for node in nodes]
            if not (lacking := [(node, found) for node, found in lacking if found]):
                return _name(nodes, named)
            for node, _ in lacking:
                del surveyed[node.name]
            if copies >= (4 if is_up else 2):  # kind restarts containerd as the nodes boot, and nvkind once more
                missing = ", ".join(sorted({image.name for _, found in lacking for image in found}))
                reason = f"{', '.join(node.name for node, _ in lacking)} still lacks {missing} after an import."
                raise Pending("the cluster is starting", Trouble(f"{reason}\n{complaints}", 0) if is_up else None)
            copies += 1
            try:
                way.copy(lacking)
            except Refusal:
                raise
            except Failure as error:
                complaints = str(error)

    # If the cluster never comes, its own step fails and cancels this one. Each look takes processor time from it.
    step.wait("the nodes to boot", lambda: _booted(step), timeout=float("inf"), interval=1)
    step.wait("the nodes to hold the images", held, timeout=float("inf"), interval=1)
    if is_early:  # the last thing that a driver does is to give the nodes the project's own mirrors
        step.wait("the cluster", made, timeout=float("inf"), interval=0.1)
        for name in step.nodes if (routes := way.routes()) else []:
            node_images.route(step.engine, name, routes)


def _name(nodes: list[Node], named: dict[str, Image]) -> None:
    """Gives each image its other names, on the nodes that hold it."""
    for node in nodes:
        held = {name: image.name for name, image in named.items() if image.name in node.images}
        if aliases := {name: own for name, own in held.items() if node.images.get(name) != node.images[own]}:
            node.tag(aliases)


@dataclass(frozen=True)
class Load(Task):
    images: list[str]
    # One of these that cannot be had matters only when a pod needs it.
    optional: list[str]
    # Nodes pull these when a pod needs them.
    on_demand: list[str]
    # More names for an image, by its own.
    aliases: dict[str, list[str]]
    only_controllers: bool

    def _obtain(self, step: Step) -> dict[str, Image]:
        """Each image, under every name that the nodes are to know it by."""
        found = {name: one.image for name, one in archives.taken(step.environment, self.images).items()}
        found |= engine_images.obtain(step.engine, [name for name in self.images if name not in found], self.optional)
        for name in (name for name in self.optional if name not in found):
            step.say(f"note: {name} cannot be had, so a pod that needs it will have to pull it.")
        return {
            node_image(name): image
            for own, image in found.items()
            for name in [image.name, own, *self.aliases.get(own, [])]
        }

    def run(self, step: Step) -> None:
        named, on_demand = self._obtain(step), [] if Mirror().offline else self.on_demand
        if not (named or on_demand):
            return
        server = ImageServer(step.environment, step.engine)
        with server.store.in_use():
            if cause := server.prepare(list(map(_host, on_demand))):
                step.say(f"note: Images are copied whole, because {cause}.")
                archives.give_to_engine(step.environment, step.engine, self.images)
            needing = step.environment.record.layout.needing(self.only_controllers)
            _deliver(step, _Streamed(step) if cause else _Served(step, server, named, on_demand, needing), named)
        server.store.prune()
