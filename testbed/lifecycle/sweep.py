"""Lists the environments on an engine, and removes those that nobody will."""

import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace

from testbed import clusters
from testbed.clients.engine import Engine
from testbed.clusters import guard
from testbed.clusters.interface import Cluster, Say
from testbed.config import stacks
from testbed.core.home import home
from testbed.images import engine_images
from testbed.images.store import Store
from testbed.lifecycle.down import is_protected, tear_down
from testbed.sources import cache
from testbed.state import lease, locks
from testbed.state.environment import Environment
from testbed.state.records import Lease, Phase

_NODE = re.compile(r"-(control-plane|worker|server-|agent-)[0-9]*$")


@dataclass(frozen=True)
class Entry:
    cluster: Cluster
    name: str
    owner: str
    created: int
    expires: int | None
    health: str

    @property
    def verdict(self) -> str | None:
        """Why a sweep removes it."""
        is_expired = self.health != "busy" and self.expires and self.expires <= time.time()
        reason = self.health if self.health in ("orphaned", "missing") else "expired" if is_expired else None
        return None if reason and is_protected(self.cluster.environment) else reason


def _is_gone(path: os.PathLike[str]) -> bool:
    """A folder that we may not look into is not gone."""
    try:
        os.stat(path)  # noqa: PTH116
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def _health(cluster: Cluster, is_from_here: bool, is_locked: bool) -> str:
    environment = cluster.environment
    # A registry that outlives the nodes is no cluster.
    states = (
        {"running"} if cluster.is_shared else {one for name, one in cluster.containers().items() if _NODE.search(name)}
    )
    if is_from_here and _is_gone(environment.folder):
        return "orphaned"
    if not os.access(environment.folder, os.R_OK):  # another user's, or another machine's
        return "running" if states == {"running"} else "stopped" if states else "starting"
    if (not is_locked and locks.is_held(environment)) or locks.pulumi_runs(environment):
        return "busy"
    if environment.readable_record.is_temporary:
        return "orphaned"
    if states != {"running"}:
        return "stopped" if states else "missing"
    if not cluster.answers():
        return "unreachable"
    return "ready" if environment.phase is Phase.READY else "failed"


def _entry(cluster: Cluster, held: Lease | None, is_locked: bool = False) -> Entry:
    environment = cluster.environment
    name = instance.name if (instance := environment.readable_record.instance) else environment.stack
    health = _health(cluster, not held or lease.is_from_here(held), is_locked)
    if held:
        return Entry(cluster, name, f"{held.user}@{held.host}", held.created, held.expires, health)
    return Entry(cluster, name, "", int(environment.folder.stat().st_ctime), None, health)


def entries() -> list[Entry]:
    """Every lease on the engine, whoever holds it, and every record in our home."""
    engine = Engine.current()
    leases = lease.find(engine) if shutil.which(engine.program) else []
    found: dict[str, tuple[Cluster, Lease | None]] = {
        held.cluster: (clusters.of(lease.holder(held), engine), held) for held in leases
    }
    for folder in home().glob("environments/tb-*"):
        if folder.name not in found:
            recorded = Environment(folder.name, folder.name, home())
            held, record = clusters.of(recorded).lease(), recorded.readable_record
            name = record.stack or (record.instance.name if record.instance else folder.name)
            named = (
                Environment.named(name) if Environment.named(name).folder == folder else replace(recorded, stack=name)
            )
            found[folder.name] = clusters.of(lease.holder(held) if held else named), held
    with ThreadPoolExecutor(8) as pool:
        return sorted(pool.map(lambda arguments: _entry(*arguments), found.values()), key=lambda entry: entry.name)


def remove(entry: Entry, say: Say) -> bool:
    """Looks again under the lock, because the environment may have been renewed since it was listed."""
    cluster, environment = entry.cluster, entry.cluster.environment
    is_writable = os.access(environment.home, os.W_OK)
    try:
        with locks.held(environment, "down") if is_writable else nullcontext():
            held = cluster.lease()
            if not (held or environment.folder.exists()) or not _entry(cluster, held, is_locked=True).verdict:
                return False
            if environment == Environment.named(environment.stack) or cluster.is_shared:
                tear_down(environment, environment.stack in stacks.files(), say)
            else:  # another home's state is not ours to touch; its next `up` or `down` sees that the cluster is gone
                guard.run(environment, cluster.engine, keep_folder=not os.access(environment.folder, os.W_OK))
    except locks.Busy:
        return False
    return True


def tidy() -> None:
    cache.prune()
    Store(home()).prune()
    for path in [*home().glob("runs/tb-*"), *home().glob("locks/tb-*")]:
        owner = Environment("", path.name.partition(".")[0], home())
        if path.stat().st_mtime < time.time() - 7 * 86400 and not owner.folder.exists():
            cache.remove(path)
    if shutil.which((engine := Engine.current()).program):
        engine_images.prune_unused(engine)
