"""Tells when a stack's inputs have been edited."""

import os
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
        built = [
            place
            for one in addon.images
            for place in [one.context, Path(one.context, one.dockerfile), *one.contexts.values()]
        ]
        named += [
            *addon.paths,
            *built,
            *(Path(one.dir, name.split("*")[0]) for one in addon.commands for name in one.inputs),
        ]
        named += [
            next((one for one in Path(text).parents if (one / ".git").exists()), None) for text in addon.kustomize
        ]
    paths = {Path(one).resolve() for one in named if one and Path(one).is_absolute()}
    folders = {next(one for one in [path, *path.parents] if one.is_dir()) for path in paths}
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
