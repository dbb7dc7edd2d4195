"""The ports of this machine that a cluster asks for."""

import errno
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations

from testbed.clients.engine import Engine
from testbed.core.blueprint import Blueprint
from testbed.core.data import dig
from testbed.core.errors import Refusal

_ANY = {"", "0.0.0.0", "::"}
_SOCKETS = {"tcp": socket.SOCK_STREAM, "udp": socket.SOCK_DGRAM}


@dataclass(frozen=True)
class _Port:
    address: str
    number: int
    protocol: str
    owner: str

    def clashes(self, other: "_Port") -> bool:
        meet = self.address == other.address or bool(_ANY & {self.address, other.address})
        return meet and (self.number, self.protocol) == (other.number, other.protocol)


def _wanted(shape: Blueprint) -> list[_Port]:
    api = dig(shape.config, "networking.apiServerAddress") or "127.0.0.1"
    ports = [
        _Port("127.0.0.1", shape.registry_port or 0, "tcp", "registryPort"),
        _Port(api, dig(shape.config, "networking.apiServerPort", 0), "tcp", "apiServerPort in the kindConfig"),
    ]
    for place, node in enumerate(shape.config.get("nodes", []), 1):
        for one in node.get("extraPortMappings", []):
            owner, protocol = f"a hostPort of node {place} in the kindConfig", one.get("protocol", "TCP").lower()
            ports.append(_Port(one.get("listenAddress", ""), one.get("hostPort", 0), protocol, owner))
    return [port for port in ports if port.number > 0]


def _published(engine: Engine) -> Iterator[_Port]:
    for container in engine.inspect("container", *engine.run("ps", "--quiet").split()):
        for inside, bindings in dig(container, "NetworkSettings.Ports", {}).items():
            for one in bindings or []:
                yield _Port(
                    one["HostIp"], int(one["HostPort"]), inside.partition("/")[2], container["Name"].lstrip("/")
                )


def _is_bound(port: _Port) -> bool:
    try:
        with socket.socket(
            socket.AF_INET6 if ":" in port.address else socket.AF_INET, _SOCKETS[port.protocol]
        ) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port.protocol == "tcp")  # as the engine does
            probe.bind((port.address, port.number))
    except OSError as error:
        return error.errno == errno.EADDRINUSE  # the engine may bind what this user may not
    return False


def _process(port: _Port) -> str:
    import psutil

    with suppress(psutil.Error):
        for one in psutil.net_connections(port.protocol):
            if one.pid and one.laddr and one.laddr.port == port.number and not one.raddr:
                return f"{psutil.Process(one.pid).name()} (process {one.pid})"
    return f"a process that `sudo lsof -i :{port.number}` names"


def refuse_if_taken(shape: Blueprint, cluster: str, engine: Engine) -> None:
    if not (wanted := _wanted(shape)):
        return
    for first, second in combinations(wanted, 2):
        if first.clashes(second):
            raise Refusal(f"Port {first.number} is both {first.owner} and {second.owner}. Change one.")
    published, leaving = list(_published(engine)), engine.containers(cluster)
    for port in wanted:
        holders = [one.owner for one in published if one.clashes(port)]
        if others := [name for name in holders if name not in leaving]:
            holder = f"the container {others[0]}"
        elif not holders and port.protocol in _SOCKETS and _is_bound(port):
            holder = _process(port)
        else:
            continue
        raise Refusal(f"Port {port.number}, {port.owner}, is taken by {holder}. Stop that, or choose another port.")
