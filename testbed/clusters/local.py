"""A cluster that we make from containers on this machine's engine. It is the unit of cleanup."""

import shutil
import time
from abc import abstractmethod
from typing import TYPE_CHECKING

from testbed.clients import gpus
from testbed.clusters import boot, guard, registry
from testbed.clusters.interface import Cluster, Say
from testbed.core.blueprint import Blueprint
from testbed.core.errors import Refusal
from testbed.images import engine_images
from testbed.objects.session import Session
from testbed.state import lease
from testbed.state.records import ImageServer, Layout, Lease, Made

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

# What outlives a cluster that is made anew.
_LASTING = ("cluster.json", "engine.json", "phase", "record.lock", "python", "owner", "steps", "steps.socket")


class Local(Cluster):
    is_shared = False

    @abstractmethod
    def _nodes(self, shape: Blueprint) -> list[str]:
        """The names of the nodes and their containers, the control planes first."""

    @abstractmethod
    def _network(self) -> str: ...

    @abstractmethod
    def _boot(self, shape: Blueprint, gpus: dict[str, list[int]]) -> None:
        """Makes the nodes and writes the environment's kubeconfig."""

    def _helpers(self, shape: Blueprint) -> list[str]:
        """The containers that it leaves running beside the nodes."""
        return []

    def layout(self, shape: Blueprint) -> Layout:
        nodes = self._nodes(shape)
        hosts = [nodes[place] for place in shape.hosts]
        return Layout(nodes, hosts, nodes if shape.worker_taints else hosts)

    def guard(self) -> tuple[str, dict[str, str]]:
        return guard.SCRIPT, guard.variables(self.environment, self.engine)

    def refuse_if_foreign(self) -> None:
        if (self.environment.folder / "engine.json").exists() or not shutil.which(self.engine.program):
            return
        name, held = self.environment.cluster, self.lease()
        if not held and self.containers():
            raise Refusal(f"testbed did not make the cluster {name}, so it leaves it alone. Remove it, or use --name.")
        if (
            held
            and held.expires > time.time()
            and not (lease.is_from_here(held) and lease.holder(held) == self.environment)
        ):
            raise Refusal(
                f"The cluster {name} belongs to {held.user}@{held.host}, in {held.home}, so testbed leaves it alone. "
                "Take it down there, or use --name."
            )

    def claim(self, generation: str, layout: Layout) -> None:
        self.environment.keep(self.engine)
        guard.run(self.environment, self.engine, keep_folder=True)
        for path in self.environment.folder.iterdir():
            if path.name not in _LASTING and path.suffix != ".draft":
                shutil.rmtree(path) if path.is_dir() else path.unlink()
        with self.environment.changing() as record:
            record.generation, record.layout, record.made, record.boots = generation, layout, Made(), None
            record.image_server, record.outputs, record.variables = ImageServer(), {}, {}
            record.windows, record.last_up.began, record.has_doubtful_baseline = [], 0, False
            record.inheritance, record.retained_releases, record.faults = None, [], []

    def create(self, shape: Blueprint, say: Say) -> Made:
        name, layout = self.environment.cluster, self.layout(shape)
        engine_images.obtain(self.engine, self.images(shape))
        shares = gpus.assign(gpus.count(), len(layout.hosts), shape.gpus_per_node) if shape.real_gpus else []
        assigned = dict(zip(layout.hosts, shares, strict=False))

        # The guard reads this, to wait for containers that the engine has begun but does not list yet.
        creating = self.environment.folder / "creating"
        containers = [
            *layout.nodes,
            *self._helpers(shape),
            *([registry.container(name)] if shape.registry_image else []),
        ]
        creating.write_text("".join(f"{container} {shape.image}\n" for container in containers))
        say(f"starting {shape.image}")
        boot.watch(lambda: self._boot(shape, assigned), self.engine, layout.nodes)
        if shape.registry_image:
            registry.start(self.engine, name, shape.registry_image, self._network(), shape.registry_port)
        creating.unlink()
        return Made(containers, assigned, shape.registry_port)

    def connect(self, timeout: float = 30) -> "Kube":
        from testbed.clients.kube import Kube  # `down` needs none

        return Kube(self.environment.kubeconfig, timeout)

    def lease(self) -> Lease | None:
        found = lease.find(self.engine, self.environment.cluster) if shutil.which(self.engine.program) else []
        return next(iter(found), None)

    def renew(self, ttl: int) -> None:
        lease.store(self.engine, lease.renewed(self.environment, self.lease(), ttl))

    def containers(self, timeout: float = 60) -> dict[str, str]:
        return self.engine.containers(self.environment.cluster, timeout)

    def stop(self) -> None:
        self.refuse_if_foreign()
        states = self.containers()
        if paused := [name for name, state in states.items() if state == "paused"]:
            self.engine.run("unpause", *paused)
        if states:
            self.engine.run("stop", *states, timeout=120)

    def resume(self, session: Session) -> None:
        from testbed.clusters.resume import resume

        resume(self, session)

    def reset(self, session: Session) -> int:
        from testbed.clusters.reset import reset

        return reset(session)

    def belongings(self) -> list[str]:
        return [f"container {name}" for name in sorted(self.containers())]

    def remove(self, say: Say, purge: bool = False) -> None:
        if (self.environment.folder / "engine.json").exists() or shutil.which(self.engine.program):
            guard.run(self.environment, self.engine)
        else:
            shutil.rmtree(self.environment.folder, ignore_errors=True)
