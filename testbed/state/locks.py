"""One testbed command at a time works on an environment. The kernel frees the lock when that command dies."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from testbed.clients import processes
from testbed.core.errors import Failure
from testbed.state.environment import Environment
from testbed.state.records import Phase

_TEARDOWN_SECONDS = 300


class Busy(Failure):
    pass


def _path(environment: Environment) -> Path:
    return environment.home / "locks" / environment.cluster


def _acquire(environment: Environment, lock: FileLock, note: Path, waiting: Callable[[str], None] | None) -> None:
    try:
        lock.acquire(timeout=1)
    except Timeout:
        holder = (note.read_text() if note.exists() else "") or "testbed down"
        if waiting:
            waiting(f"Waiting for {environment.stack}, which is in use by {holder}.")
        try:  # a teardown, such as a watchdog's, ends soon
            lock.acquire(timeout=-1 if waiting else _TEARDOWN_SECONDS if holder.startswith("testbed down") else 0)
        except Timeout:
            raise Busy(f"{environment.stack} is in use by {holder}. Wait for it, or end it.") from None


@contextmanager
def held(environment: Environment, verb: str, waiting: Callable[[str], None] | None = None) -> Iterator[None]:
    """With `waiting`, it says so and waits its turn. A lock that cannot be written does not stop `down`."""
    lock, note = FileLock(_path(environment)), _path(environment).with_suffix(".holder")
    with suppress(*([OSError] if verb == "down" else [])):
        _acquire(environment, lock, note, waiting)
        note.write_text(f"testbed {verb}, process {os.getpid()}")
    try:
        yield
    finally:
        with suppress(OSError):
            note.unlink()
        lock.release()


def is_held(environment: Environment) -> bool:
    if not os.access(_path(environment), os.W_OK):
        return False
    try:
        with FileLock(_path(environment), timeout=0):
            return False
    except Timeout:
        return True


def is_held_by_a_run(environment: Environment) -> bool:
    """A run lends the environment to its tests, which may then work on it."""
    with suppress(OSError):
        return is_held(environment) and _path(environment).with_suffix(".holder").read_text().startswith("testbed run")
    return False


def pulumi_runs(environment: Environment) -> bool:
    """Whether plain `pulumi up`, which takes no lock of ours, is running the program now."""
    program = environment.readable_record.last_up.program
    return environment.phase is not Phase.READY and processes.is_under_pulumi(program)


def up_runs(environment: Environment) -> bool:
    program = environment.readable_record.last_up.program
    return pulumi_runs(environment) or (bool(program) and psutil.pid_exists(program) and is_held(environment))


def refuse_if_pulumi_runs(environment: Environment) -> None:
    if pulumi_runs(environment):
        raise Busy(f"{environment.stack} is in use by pulumi. Wait for it, end it, or use --name.")
