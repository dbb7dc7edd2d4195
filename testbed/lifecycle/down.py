"""Takes an environment down, whatever state it is in. The caller holds its lock."""

from testbed.errors import Failure
from testbed.home import Environment, backend
from testbed.host import cache, guard, lease, processes, pulumi, tools
from testbed.host.engine import Engine


def exists(environment: Environment) -> bool:
    return environment.folder.exists() or bool(lease.find(Engine.of(environment), environment.cluster))


def _destroy(environment: Environment) -> bool:
    """Returns whether Pulumi managed it."""
    try:
        tools.ensure("pulumi")
        pulumi.operate(environment, "destroy")
    except pulumi.Locked:
        raise
    except Failure:
        return False  # the state is unreadable, or has another passphrase; the guard needs neither
    return True


def tear_down(environment: Environment, keep_stack: bool) -> None:
    """`keep_stack` leaves an empty stack in the backend, where plain `pulumi` expects it."""
    engine, had_stack = Engine.of(environment), pulumi.may_exist(environment)
    lease.refuse_if_foreign(environment, engine)
    processes.end_marked(environment.cluster)
    destroyed = not had_stack or _destroy(environment)
    processes.end_orphaned_plugins(backend())
    # The state is not believed: the guard asks the engine, and removes whatever is still there.
    guard.run(environment, engine)
    if not (destroyed and keep_stack):
        pulumi.remove_stack(environment)
        if keep_stack:
            pulumi.create_stacks([environment])
    for leftover in environment.home.glob(f"runs/{environment.cluster}-*"):
        cache.remove(leftover)
    cache.prune()
