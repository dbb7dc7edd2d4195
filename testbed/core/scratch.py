"""Temporary folders, in a place that is cleared even if this process is killed."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.core.home import home

# Unset, it is TMPDIR, which is such a place in the program and in a step.
_place: ContextVar[Path | None] = ContextVar("place", default=None)


def folder() -> "TemporaryDirectory[str]":
    return TemporaryDirectory(dir=_place.get())


@contextmanager
def of_a_run(cluster: str) -> Iterator[Path]:
    """The cluster's guard knows such a folder by its name."""
    (runs := home() / "runs").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=runs, prefix=f"{cluster}-", ignore_cleanup_errors=True) as name:
        before = _place.set(Path(name))
        try:
            yield Path(name)
        finally:
            _place.reset(before)
