"""Takes an environment down, whatever state it is in. The caller holds its lock.

The cluster goes first, and needs only the engine: no file that cannot be read or written keeps one alive.
"""

from contextlib import suppress

from testbed import clusters
from testbed.clients import processes, pulumi, tools
from testbed.clusters import existing
from testbed.clusters.interface import Say
from testbed.core.errors import Failure, Refusal
from testbed.core.home import backend
from testbed.images.store import Store
from testbed.sources import cache
from testbed.state import locks
from testbed.state.environment import Environment


def exists(environment: Environment) -> bool:
    return environment.folder.exists() or bool(clusters.of(environment).lease())


def is_protected(environment: Environment) -> bool:
    if environment != Environment.named(environment.stack):
        return environment.readable_record.is_protected
    return environment.state.is_protected()


def tear_down(environment: Environment, keep_stack: bool, say: Say, purge: bool = False) -> None:
    """`keep_stack` leaves an empty stack in the backend, where plain `pulumi` expects it."""
    cluster, state = clusters.of(environment), environment.state
    cluster.refuse_if_foreign()
    if is_protected(environment):
        raise Refusal(
            f"{environment.stack} has Pulumi's `protect`, so it stays. Take that off and run `pulumi up`, "
            "or run `pulumi state unprotect --all` and `pulumi destroy`."
        )
    processes.end_marked(environment.cluster)
    state.refuse_if_in_use()
    locks.refuse_if_pulumi_runs(environment)
    processes.end_orphaned_plugins(backend())
    tools.extend_path()
    with suppress(OSError):
        state.repair()
    record = environment.readable_record
    if not (record.id or record.generation or record.location) and state.mentions(existing.ENTRY_POINT):
        state.call("destroy", "--yes", "--skip-preview", timeout=None)  # only the state knows which cluster it was
        cluster = clusters.of(environment)
    # The state is not believed: the engine or the cluster is asked, and whatever is there is removed.
    cluster.remove(say, purge)
    processes.end_marked(environment.commands_mark)
    # That of somebody's own program is theirs. Its next `up` or `destroy` sees that the cluster is gone.
    if had_state := environment == Environment.named(environment.stack) and state.may_exist():
        state.remove()
    with suppress(Failure, OSError):  # `up` makes it too
        pulumi.create_stacks([state] if had_state and keep_stack else [])
    with suppress(OSError):
        environment.forget_killed_runs()
        cache.prune()
        Store(environment.home).prune()
