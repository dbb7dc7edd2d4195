"""All that the rest of testbed may ask of a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from testbed.clients.engine import Engine
from testbed.core.blueprint import Blueprint
from testbed.core.errors import Failure
from testbed.objects.session import Session
from testbed.state.environment import Environment
from testbed.state.records import Layout, Lease, Made

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

Say = Callable[[str], None]


class Cluster(ABC):
    # Whether it is somebody else's. Then it cannot be the unit of cleanup, and strangers work beside us.
    is_shared: ClassVar[bool]

    def __init__(self, environment: Environment, engine: Engine | None = None) -> None:
        self.environment, self._engine = environment, engine

    @cached_property
    def engine(self) -> Engine:
        return self._engine or self.environment.engine()

    @staticmethod
    @abstractmethod
    def tools(shape: Blueprint) -> list[str]: ...

    @staticmethod
    @abstractmethod
    def images(shape: Blueprint) -> list[str]:
        """Those that run on the engine itself."""

    @abstractmethod
    def layout(self, shape: Blueprint) -> Layout: ...

    @abstractmethod
    def guard(self) -> tuple[str, dict[str, str]]:
        """The script that removes it, and that script's variables. Pulumi stores both before anything is made."""

    @abstractmethod
    def refuse_if_foreign(self) -> None:
        """A cluster may have our name and not be ours."""

    @abstractmethod
    def claim(self, generation: str, layout: Layout) -> None:
        """Clears away what an earlier cluster of this name left."""

    @abstractmethod
    def create(self, shape: Blueprint, say: Say) -> Made:
        """Afterwards the environment has a kubeconfig."""

    @abstractmethod
    def connect(self, timeout: float = 30) -> "Kube": ...

    @abstractmethod
    def lease(self) -> Lease | None: ...

    @abstractmethod
    def renew(self, ttl: int) -> None: ...

    @abstractmethod
    def containers(self, timeout: float = 60) -> dict[str, str]:
        """The state of each that it has in the engine, by name."""

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def resume(self, session: Session) -> None:
        """Afterwards its API server answers."""

    @abstractmethod
    def reset(self, session: Session) -> int:
        """Removes what tests have made, and returns how many objects that was."""

    @abstractmethod
    def belongings(self) -> list[str]:
        """What `remove` would take."""

    @abstractmethod
    def remove(self, say: Say, purge: bool = False) -> None:
        """The environment's folder goes too."""

    def session(self, say: Say = print, timeout: int = 180) -> Session:
        return Session(self.environment, self.connect, self.is_shared, say, timeout)

    def answers(self) -> bool:
        try:
            self.connect(3).request("GET", "/readyz")
        except Failure:
            return False
        return True

    def boots(self) -> list[str]:
        """When each of its containers last started."""
        containers = self.engine.inspect("container", *self.environment.record.made.containers)
        return [one["State"]["StartedAt"] for one in containers]
