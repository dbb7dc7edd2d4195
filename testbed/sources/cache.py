"""Results that are slow to compute, kept under the digest of what they came from."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed import __version__
from testbed.core import secrets
from testbed.core.data import digest
from testbed.core.home import home

UNUSED_DAYS = 14
_FORMAT = 4


def file_digest(path: Path) -> str:
    hasher = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            hasher.update(chunk)
    return hasher.hexdigest()


def create(path: Path, fill: Callable[[Path], object]) -> Path:
    """Makes a file or a folder whole or not at all, even if another process is making the same."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent, prefix="draft-") as scratch:
            draft = Path(scratch) / path.name
            fill(draft)
            try:
                draft.rename(path)
            except OSError:
                if not path.exists():
                    raise
    return path


def _path(key: object) -> Path:
    return home() / "cache" / digest(__version__, _FORMAT, key)


def entry(key: object, fill: Callable[[Path], object]) -> Path:
    (home() / "cache").mkdir(mode=0o700, parents=True, exist_ok=True)
    path = create(_path(key), fill)
    path.touch()
    return path


def memo(key: object, compute: Callable[[], Any], is_private: Callable[[Any], object] = lambda _: False) -> Any:
    """A result that is private, or holds a known secret, is never written, and so is computed each time."""
    with suppress(FileNotFoundError):
        os.utime(path := _path(key))
        return json.loads(path.read_bytes())
    result = compute()
    text = json.dumps(result)
    if not (is_private(result) or secrets.is_in(result)):
        entry(key, lambda path: path.write_text(text))
    return json.loads(text)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def prune() -> None:
    """Removes unused results and revisions, and Pulumi's old copies of the state."""
    patterns = [
        "cache/" + "[0-9a-f]" * 16,  # the home may be a folder that the user has files in too
        "cache/draft-????????",
        "mirror/*/*/*@*",
        "pulumi/logs/*",
        "state/.pulumi/history/*/*/*",
        "state/.pulumi/backups/*/*/*",
    ]
    for path in (path for pattern in patterns for path in home().glob(pattern)):
        if path.exists() and path.stat().st_mtime < time.time() - UNUSED_DAYS * 86400:
            remove(path)
