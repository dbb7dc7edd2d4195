"""What makes a cluster. Removing one is the guard's job, whichever driver made it."""

from typing import Protocol

from testbed.home import Environment
from testbed.host.drivers import k3d, kind
from testbed.host.engine import Engine
from testbed.tasks import Cluster


class Driver(Protocol):
    def nodes(self, cluster: str, workers: int) -> list[str]:
        """The names of the nodes and their containers, the control plane first."""

    def network(self, cluster: str) -> str: ...

    def tools(self, shape: Cluster) -> list[str]: ...

    def helper_images(self) -> list[str]: ...

    def create(self, environment: Environment, engine: Engine, shape: Cluster, gpus: dict[str, list[int]]) -> None:
        """Makes the nodes and writes the environment's kubeconfig."""


DRIVERS: dict[str, Driver] = {"kind": kind, "k3d": k3d}


def host_images(shape: Cluster) -> list[str]:
    """The images that run on the engine itself."""
    return [shape.image, *DRIVERS[shape.driver].helper_images(), *filter(None, [shape.registry_image])]
