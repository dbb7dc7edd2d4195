"""An environment that lasts as long as a block of code, even if this process is killed; or that is lent to one."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from testbed import clusters
from testbed.clients import processes
from testbed.clients.watchdog import Watchdog
from testbed.config.stacks import Stack
from testbed.lifecycle.down import tear_down
from testbed.lifecycle.up import prepare
from testbed.state import locks
from testbed.state.environment import Environment


@dataclass
class Tenancy:
    # Set it to leave the environment up until its ttl has passed.
    keep: bool = False


def _watchdog(environment: Environment, *verb: str) -> Watchdog:
    return Watchdog(environment.folder, [sys.executable, "-m", "testbed", *verb])


def _set_temporary(environment: Environment, is_temporary: bool) -> None:
    with environment.changing() as record:
        record.is_temporary = is_temporary


@contextmanager
def _lent(stack: Stack, environment: Environment) -> Iterator[Tenancy]:
    """The environment stays until a sweep finds that its ttl has passed."""
    try:
        yield Tenancy(keep=True)
    finally:
        processes.end_marked(environment.cluster)
        if environment.phase.is_claimed:
            clusters.of(environment).renew(stack.settings.ttl)


@contextmanager
def _owned(stack: Stack, environment: Environment, warn: Callable[[str], None]) -> Iterator[Tenancy]:
    watchdog, tenancy = _watchdog(environment, "down", "--", stack.name), Tenancy()
    try:
        environment.begin()
        _set_temporary(environment, is_temporary=True)
        yield tenancy
    finally:
        if tenancy.keep:
            processes.end_marked(environment.cluster)
            _set_temporary(environment, is_temporary=False)
            clusters.of(environment).renew(stack.settings.ttl)
            watchdog.postpone(int(time.time()) + stack.settings.ttl)
        else:
            tear_down(environment, stack.name == stack.base, lambda text: warn(text.removeprefix("note: ")))
            watchdog.dismiss()


@contextmanager
def temporary(stack: Stack, warn: Callable[[str], None], replace: bool = False) -> Iterator[Tenancy]:
    """It takes down only what it brings up, or what a run that died had."""
    environment = Environment.named(stack.name)
    with locks.held(environment, "run"):
        locks.refuse_if_pulumi_runs(environment)
        is_theirs = environment.phase.has_cluster and not environment.record.is_temporary
        prepare(stack, replace)
        if is_theirs:
            warn(f"{stack.name} is up, so this run updates it, uses it and keeps it.")
        with _lent(stack, environment) if is_theirs else _owned(stack, environment, warn) as tenancy:
            yield tenancy


@contextmanager
def reused(stack: Stack, warn: Callable[[str], None], replace: bool = False) -> Iterator[Tenancy]:
    """It waits its turn."""
    environment = Environment.named(stack.name)
    with locks.held(environment, "run --reuse", waiting=warn):
        locks.refuse_if_pulumi_runs(environment)
        prepare(stack, replace)
        with _lent(stack, environment) as tenancy:
            yield tenancy
