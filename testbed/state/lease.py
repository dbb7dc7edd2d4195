"""Who owns a cluster and until when. It is kept on a labelled volume, where every user of the engine can see it."""

import getpass
import re
import socket
import time
from pathlib import Path

from msgspec.structs import asdict

from testbed.clients.engine import Engine
from testbed.core.data import Data
from testbed.state.environment import Environment
from testbed.state.records import Lease


def _root_device() -> str:
    return str(Path("/").stat().st_dev)


def is_from_here(lease: Lease) -> bool:
    return (lease.host, lease.root_device) == (socket.gethostname(), _root_device())


def holder(lease: Lease) -> Environment:
    return Environment(lease.stack, lease.cluster, Path(lease.home))


def _volumes(engine: Engine, cluster: str | None) -> list[str]:
    label = f"testbed.cluster={cluster}" if cluster else "testbed.cluster"
    return engine.run("volume", "ls", "--quiet", "--filter", f"label={label}").split()


def find(engine: Engine, cluster: str | None = None) -> list[Lease]:
    """The newest lease of one cluster, or of each."""
    leases = {}
    for volume in sorted(engine.inspect("volume", *_volumes(engine, cluster)), key=lambda volume: volume["Name"]):
        labels: Data = {name: volume["Labels"].get(f"testbed.{name}", "") for name in Lease.__struct_fields__}
        times: Data = {name: int(labels[name]) for name in ("created", "expires") if labels[name].isdigit()}
        if re.fullmatch(r"tb-[a-z0-9-]+", labels["cluster"]) and len(times) == 2:
            leases[labels["cluster"]] = Lease(**labels | times)
    return list(leases.values())


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def renewed(environment: Environment, before: Lease | None, ttl: int) -> Lease:
    (environment.folder / "kept").unlink(missing_ok=True)  # or a watchdog would still act at the old time
    owner, now = (str(environment.home), _user(), socket.gethostname()), int(time.time())
    created = before.created if before else now
    return Lease(environment.cluster, environment.stack, *owner, created, now + ttl, _root_device())


def store(engine: Engine, lease: Lease) -> None:
    """A volume's labels cannot change, so a new one is made before the old one goes."""
    old = _volumes(engine, lease.cluster)
    labels = [f"--label=testbed.{key}={value}" for key, value in asdict(lease).items()]
    engine.run("volume", "create", *labels, f"{lease.cluster}-{time.time_ns()}")
    if old:
        engine.run("volume", "rm", *old)
