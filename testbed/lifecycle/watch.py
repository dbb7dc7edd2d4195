"""Tells when a stack's inputs have been edited."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import watchfiles

from testbed.config.stacks import Stack
from testbed.core.home import home
from testbed.sources import cache


def places(stack: Stack) -> set[Path]:
    """Folders are watched, since an editor may replace a file. A kustomization may reach anywhere in its repository."""
    settings = stack.settings
    named: list[Any] = [stack.stacks, stack.file, settings.checkout, settings.kind_config]
    for addon in settings.addons:
        named += [*addon.paths, *(addon.earlier.paths if addon.upgrade_from else [])]
        for image in addon.images:
            named += [image.context, Path(image.context, image.dockerfile), *image.contexts.values()]
            named += [Path(image.context, name.split("*")[0]) for name in image.inputs]
        named += [Path(one.dir, name.split("*")[0]) for one in addon.commands for name in one.inputs]
        named += [
            next((one for one in Path(text).parents if (one / ".git").exists()), None) for text in addon.kustomize
        ]
    paths = {Path(one).resolve() for one in named if one and Path(one).is_absolute()}
    folders = {one for path in paths if (one := path if path.is_dir() else path.parent).is_dir() and one != one.parent}
    return {one for one in folders if folders.isdisjoint(one.parents)}


def edits(folders: set[Path], seen: dict[str, str]) -> Iterator[list[str]]:
    """Gives an empty list once it is watching, and then the files whose content has changed.

    A generator or a builder may write the same file at each `up`, which must not cause the next.
    """
    wanted = watchfiles.DefaultFilter(ignore_paths=[home(), Path("testbed-diagnostics").absolute()])
    is_first = True
    for changes in watchfiles.watch(
        *folders, watch_filter=wanted, debounce=300, rust_timeout=100, yield_on_timeout=True
    ):
        now = dict.fromkeys((path for _, path in changes if not Path(path).is_dir()), "gone")
        for path in now:
            with suppress(OSError):
                now[path] = f"{cache.file_digest(Path(path))} {os.access(path, os.X_OK)}"
        added = {path for change, path in changes if change is watchfiles.Change.added}
        changed = sorted(path for path in now if seen.get(path, "gone" if path in added else "") != now[path])
        seen |= now
        if changed or is_first:
            is_first = False
            yield changed


class Noise:
    """The files that change while `up` is at work and make no difference to it, such as a log."""

    def __init__(self) -> None:
        self._files, self._until = set[str](), 0.0

    def _by_up(self, changed: list[str]) -> set[str]:
        return {path for path in changed if not Path(path).exists() or Path(path).stat().st_mtime <= self._until}

    def covers(self, changed: list[str]) -> bool:
        return bool(changed) and set(changed) <= self._files & self._by_up(changed)

    def learn(self, changed: list[str], made_a_difference: bool) -> None:
        """After the `up` that these files caused."""
        self._files |= set() if made_a_difference else self._by_up(changed)
        self._until = time.time() + 0.2
