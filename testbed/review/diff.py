"""What differs between two revisions' snapshots."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from testbed.core import objects
from testbed.core.data import Data
from testbed.core.errors import Refusal
from testbed.review import changes, patched
from testbed.review.changes import Change, is_object
from testbed.review.fields import Field, fields

_SUGGESTION = re.compile(r" (Did you mean .*\?|Choose from: .*)$")


@dataclass(frozen=True)
class View:
    """A stack with one set of settings. An object goes by its key, and any other thing by its title."""

    things: Data
    # What things are made from: an object before our patches, a chart's overridden defaults, an image's inputs.
    sources: Data = field(default_factory=dict)
    error: str = ""


@dataclass(frozen=True)
class Revision:
    # By the stack's name, followed by the settings that a suite gives it.
    views: dict[tuple[str, ...], View]
    error: str = ""
    # Why each shipped stack that cannot be planned here is left out.
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass
class Diff:
    stacks: list[str]
    changes: list[Change]
    # Changed files that no compared stack is made from, and what has changed in the manifests that none shows.
    unreached: list[str] = field(default_factory=list)
    unused: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)


def _titles(things: Data) -> dict[str, str]:
    """A kind is given its group only where two objects would otherwise look the same."""
    items = {key: thing for key, thing in things.items() if is_object(thing)}
    groups = Counter(title for title, _ in {(objects.title(item), objects.group(item)) for item in items.values()})
    return {
        key: objects.title(item).replace(" ", f".{objects.group(item)} ", 1)
        if groups[objects.title(item)] > 1 and objects.group(item)
        else objects.title(item)
        for key, item in items.items()
    }


class _Comparison:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[tuple[int, int], list[Field]] = {}
        self._breaks: dict[tuple[int, int], tuple[list[str], list[str]]] = {}

    def changes(self, before: View, after: View) -> Iterator[Change]:
        titles = _titles(before.things | after.things)
        for key in before.things | after.things:
            title = titles.get(key, key)
            if key not in after.things:
                yield changes.removed(title, before.things[key])
            elif key not in before.things:
                yield from self._added(title, after.things[key], after.sources.get(key))
            elif key.startswith("Image "):
                yield self._image(key, before, after)
            elif key.startswith("Commands of "):
                yield Change(title, "changed", self._fields(before.things[key], after.things[key]))
                yield Change(title, "rerun", inputs=self._files(before.sources[key], after.sources[key]))
            else:
                old, new = ((view.things[key], view.sources.get(key)) for view in (before, after))
                yield from self._changed(title, *old, *new)

    def _added(self, title: str, thing: Any, source: Any) -> Iterator[Change]:
        is_read = is_object(source)
        yield changes.added(title, source if is_read else thing)
        if is_read:  # the title has the namespace
            yield Change(
                title, "patched", [one for one in self._fields(source, thing) if one.path != "metadata.namespace"]
            )

    def _changed(self, title: str, old: Any, old_source: Any, new: Any, new_source: Any) -> Iterator[Change]:
        planned = self._fields(old, new)
        original = self._fields(old_source, new_source) if old_source and new_source else []
        hidden = patched.overridden(original, planned)
        # A release's source is its chart's defaults, which are no earlier state of its values.
        own = [one for one in original if one not in hidden] if is_object(new_source) else []
        if (pair := (id(old), id(new))) not in self._breaks:
            self._breaks[pair] = changes.breaks(old, new) if planned else ([], [])
        breaking, risks = self._breaks[pair]
        yield Change(title, "changed", own or planned, breaking=breaking, risks=risks)
        yield Change(title, "patched", patched.beyond(own, planned) if own else [])
        yield Change(title, "overridden", hidden)

    def _fields(self, before: object, after: object) -> list[Field]:
        """Stacks share their things, so that each pair is compared once."""
        if (pair := (id(before), id(after))) not in self._known:
            self._known[pair] = changes.differences(before, after)
        return self._known[pair]

    def _files(self, old: Data, new: Data) -> list[str]:
        files = [path for path in old["files"] | new["files"] if old["files"].get(path) != new["files"].get(path)]
        return sorted(os.path.relpath(path, self._root) for path in files)

    def _image(self, key: str, before: View, after: View) -> Change:
        if key not in before.sources:
            return Change(key, "rebuilt", inputs=["testbed's new release"])
        old, new = before.sources[key], after.sources[key]
        names = sorted((old.keys() & new.keys()) - {"files"})
        settings = {name: list(fields(old[name], new[name], name)) for name in names}
        bases = [
            other
            for other in (after.sources if new["bases"] else ())
            if other.startswith("Image ") and other != key and other in before.sources
            if after.sources[other]["reference"] in new["bases"].values() and self._image(other, before, after).inputs
        ]
        inputs = [
            *self._files(old, new),
            # A tag is put on the same image, and a pattern counts by the files that it matches.
            *(f"its setting {one.path}" for name in names if name not in ("tags", "inputs") for one in settings[name]),
            *(f"its base {other.removeprefix('Image ')}" for other in bases),
        ]
        shown = [one for name in names for one in settings[name]]
        return Change(key, "rebuilt" if inputs else "changed", shown, inputs=inputs)


class _Shared:
    """Gathers each field of each change with the stacks that have it, so that none is shown twice."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[Change, dict[tuple[str, ...], list[str]]]] = {}

    def add(self, change: Change, stack: str, own: tuple[str, ...]) -> None:
        if change.action in ("changed", "patched", "overridden"):
            bare = Change(change.object, change.action)
            pieces = [replace(change, fields=[])] if change.breaking or change.risks else []
            pieces += [replace(bare, fields=[one]) for one in change.fields]
        else:
            pieces = [change] if change.inputs or change.action != "rerun" else []
        for piece in pieces:
            places = self._found.setdefault(repr(piece), (piece, {}))[1]
            if stack not in [*places.get((), []), *places.get(own, [])]:
                places.setdefault(own, []).append(stack)

    def changes(self) -> list[Change]:
        joined: dict[str, Change] = {}
        for piece, places in self._found.values():
            for own, stacks in places.items():
                first = replace(piece, fields=[], stacks=stacks, set=list(own))
                joined.setdefault(repr([piece.object, piece.action, places, own]), first).fields += piece.fields
        return list(joined.values())


def _left_out(before: Revision, after: Revision, base: str) -> dict[str, str]:
    sides = ((f"At {base}: ", before.left_out, after.left_out), ("In the work tree: ", after.left_out, before.left_out))
    return {stack: ("" if stack in other else side) + own[stack] for side, own, other in sides for stack in own}


def compare(
    before: Revision, after: Revision, base: str = "the base", root: Path = Path(), has_own_suites: bool = True
) -> Diff:
    """Each change once, with the stacks that share it. A suite's variant shows only what its stack has not."""
    if after.error:
        raise Refusal(f"In the work tree: {after.error}")
    left_out = _left_out(before, after, base)
    names = [name for name in before.views | after.views if name[0] not in left_out]
    stacks = sorted({stack for stack, *_ in names})
    if before.error:  # the change that repairs a base has to pass
        reason = " ".join(before.error.split())
        everything = Change(f"Everything, since {base} is refused: {reason}", "changed", [], stacks)
        return Diff(stacks, [everything], left_out=left_out)
    comparison, shared, skipped = _Comparison(root), _Shared(), dict[str, list[str]]()
    for name in sorted(names, key=lambda name: (name[0], len(name))):
        stack, own, old, new = name[0], name[1:], before.views.get(name), after.views.get(name)
        if not (old and new):
            if not own:
                shared.add(Change("The whole stack", "added" if new else "removed"), stack, own)
        elif old.error:
            # The shipped suites are written for today's project, and may name what neither revision has yet.
            if has_own_suites or not (_SUGGESTION.search(old.error) and _SUGGESTION.search(new.error)):
                reason = _SUGGESTION.sub("", new.error or f"At {base}: {old.error}")
                skipped.setdefault(f"with {' '.join(own)} is not compared. {reason}", []).append(stack)
        elif new.error:
            raise Refusal(f"In the work tree, {stack} with {' '.join(own)}, as a suite installs it: {new.error}")
        else:
            for change in comparison.changes(old, new):
                shared.add(change, stack, own)
    notes = [f"{', '.join(labels)} {note}" for note, labels in skipped.items()]
    return Diff(stacks, shared.changes(), notes=notes, left_out=left_out)
