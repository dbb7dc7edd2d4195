"""Fills in the placeholders among a plan's variables."""

import random
import socket
from collections.abc import Iterator
from contextlib import suppress

from testbed.core import late, yamlfile
from testbed.state import files
from testbed.state.environment import Environment
from testbed.state.records import Inventory

# Below 30086, Kubernetes leaves node ports to those who ask for them by number.
_NODE_PORTS = range(30000, 30086)


def _free_node_ports() -> Iterator[int]:
    """In random order, so that two suites that start together are unlikely to choose alike."""
    for port in random.sample(_NODE_PORTS, len(_NODE_PORTS)):
        with suppress(OSError):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
            yield port


def forwards(environment: Environment) -> dict[str, str]:
    """Each one's address, by its variable."""
    inventories = filter(None, (files.read(path, Inventory) for path in environment.folder.glob("part-*.json")))
    return {name: f"127.0.0.1:{one.local}" for held in inventories for name, one in held.forwards.items()}


def filled(variables: dict[str, str], environment: Environment) -> dict[str, str]:
    ports = _free_node_ports()

    def value(name: str, planned: str) -> str:
        if planned == late.CONTEXT:
            return str(yamlfile.document(environment.kubeconfig)["current-context"])
        if planned.startswith(late.FORWARD):
            return forwards(environment).get(name, "")
        if planned == late.FREE_NODE_PORT:
            return str(next(ports, _NODE_PORTS[0]))
        if planned.startswith(late.FILE):
            (path := environment.folder / f"{name.lower()}.yaml").write_text(planned.removeprefix(late.FILE))
            return str(path)
        return planned

    return {name: value(name, planned) for name, planned in variables.items()}
