"""An environment that lasts as long as a block of code, even if this process is killed."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from testbed.host import drift, lease, processes
from testbed.host.watchdog import Watchdog
from testbed.lifecycle import locks
from testbed.lifecycle.down import tear_down
from testbed.lifecycle.up import prepare
from testbed.planning import Request


@dataclass
class Tenancy:
    # Set it to leave the environment up until its ttl has passed.
    keep: bool = False


@contextmanager
def temporary(request: Request) -> Iterator[Tenancy]:
    environment, instance = request.environment, request.instance
    with locks.held(environment, "run"):
        if drift.is_starting(environment):
            raise locks.Busy(f"{instance.name} is in use by pulumi. Wait for it, or use --name.")
        prepare(request)
        watchdog = Watchdog(environment.folder, [sys.executable, "-m", "testbed", "down", "--", instance.name])
        tenancy = Tenancy()
        try:
            instance.record()
            environment.write("run", {})  # tells `sweep` that it is an orphan once the lock is free
            yield tenancy
        finally:
            if tenancy.keep:
                processes.end_marked(environment.cluster)
                environment.forget("run")
                lease.renew(environment, request.engine, request.settings.ttl)
                watchdog.postpone(int(time.time()) + request.settings.ttl)
            else:
                tear_down(environment, keep_stack=instance.name == instance.base)
                watchdog.dismiss()
