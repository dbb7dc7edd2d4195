"""One testbed command at a time works on an environment. The kernel frees the lock when that command dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from testbed.errors import Failure
from testbed.home import Environment

_TEARDOWN_SECONDS = 300


class Busy(Failure):
    pass


def _path(environment: Environment) -> Path:
    return environment.home / "locks" / environment.cluster


@contextmanager
def held(environment: Environment, verb: str) -> Iterator[None]:
    lock, note = FileLock(_path(environment)), _path(environment).with_suffix(".holder")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        holder = note.read_text() if note.exists() else "testbed down"
        try:  # a teardown, such as a watchdog's, ends soon
            lock.acquire(timeout=_TEARDOWN_SECONDS if holder.startswith("testbed down") else 0)
        except Timeout:
            raise Busy(f"{environment.stack} is in use by {holder}. Wait for it, or end it.") from None
    try:
        note.write_text(f"testbed {verb}, process {os.getpid()}")
        yield
    finally:
        note.unlink(missing_ok=True)
        lock.release()


def is_held(environment: Environment) -> bool:
    if not os.access(_path(environment), os.W_OK):
        return False
    try:
        with FileLock(_path(environment), timeout=0):
            return False
    except Timeout:
        return True
