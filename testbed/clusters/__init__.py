"""What differs between kind, k3d and an existing cluster. All else goes through `interface.Cluster`."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from testbed.clients.engine import Engine
    from testbed.clusters.interface import Cluster
    from testbed.state.environment import Environment


def driver(name: str) -> "type[Cluster]":
    """Each step is a process, so it loads only the one that it needs."""
    found: type[Cluster] = getattr(import_module(f"{__name__}.{name}"), name.capitalize())
    return found


def of(environment: "Environment", engine: "Engine | None" = None) -> "Cluster":
    """The one that an environment is up on. If its record is lost, that of kind removes k3d's containers too."""
    from testbed.state import left

    record = environment.readable_record
    name = "existing" if not record.generation and left.of(environment) else record.driver
    return driver(name)(environment, engine)
