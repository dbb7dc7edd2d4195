"""What differs between two revisions' snapshots."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from testbed.core import objects
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal
from testbed.review.fields import Field, fields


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


@dataclass
class Change:
    object: str
    action: str  # added, removed, changed, overridden or rebuilt
    fields: list[Field] = field(default_factory=list)
    stacks: list[str] = field(default_factory=list)
    # A suite's settings, if the stacks have this change only with those.
    set: list[str] = field(default_factory=list)
    # What causes a rebuild.
    inputs: list[str] = field(default_factory=list)


@dataclass
class Diff:
    stacks: list[str]
    changes: list[Change]
    # Changed files that no compared stack is made from.
    unreached: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _titles(things: Data) -> dict[str, str]:
    """A kind is given its group only where two objects would otherwise look the same."""
    items = {key: thing for key, thing in things.items() if dig(thing, "metadata.name") and dig(thing, "kind")}
    groups = Counter(title for title, _ in {(objects.title(item), objects.group(item)) for item in items.values()})
    return {
        key: objects.title(item).replace(" ", f".{objects.group(item)} ", 1)
        if groups[objects.title(item)] > 1 and objects.group(item)
        else objects.title(item)
        for key, item in items.items()
    }


def _content(thing: object) -> list[Field]:
    """All of a new thing that its title does not say."""
    if not isinstance(thing, dict):
        return [Field("", None, thing)] if isinstance(thing, list) else []
    name = {key: value for key, value in thing.get("metadata", {}).items() if key in ("name", "namespace")}
    return list(fields({"kind": thing["kind"], "metadata": name} if name else {}, thing))


def _overridden(original: list[Field], planned: list[Field]) -> list[Field]:
    """The changes at the source that leave no trace in the plan. Our patches may move an item within its list."""

    def lineage(one: Field) -> list[str]:
        path = re.sub(r"\[\d+\]", "[]", one.path)
        return [path[: found.start()] for found in re.finditer(r"[.\[]|$", path)]

    shown = {lineage(one)[-1] for one in planned}
    around = {path for one in planned for path in lineage(one)}
    return [one for one in original if lineage(one)[-1] not in around and shown.isdisjoint(lineage(one))]


class _Comparison:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[tuple[int, int], list[Field]] = {}

    def changes(self, before: View, after: View) -> Iterator[Change]:
        titles = _titles(before.things | after.things)
        for key in before.things | after.things:
            title = titles.get(key, key)
            if key not in after.things:
                yield Change(title, "removed")
            elif key not in before.things:
                yield Change(title, "added", _content(after.things[key]))
            elif key.startswith("Image "):
                if inputs := self._inputs(key, before, after) if key in before.sources else ["testbed's new release"]:
                    yield Change(title, "rebuilt", inputs=inputs)
            else:
                if planned := self._fields(before.things[key], after.things[key]):
                    yield Change(title, "changed", planned)
                is_read = key in before.sources and key in after.sources
                if is_read and (hidden := _overridden(self._fields(before.sources[key], after.sources[key]), planned)):
                    yield Change(title, "overridden", hidden)

    def _fields(self, before: object, after: object) -> list[Field]:
        """Stacks share their things, so that each pair is compared once."""
        if (pair := (id(before), id(after))) not in self._known:
            self._known[pair] = list(fields(before, after))
        return self._known[pair]

    def _inputs(self, key: str, before: View, after: View) -> list[str]:
        old, new = before.sources[key], after.sources[key]
        files = [path for path in old["files"] | new["files"] if old["files"].get(path) != new["files"].get(path)]
        names = (old.keys() & new.keys()) - {"files"}
        settings = fields({name: old[name] for name in names}, {name: new[name] for name in names})
        bases = [
            other
            for other in (after.sources if new["bases"] else ())
            if other.startswith("Image ") and other != key and other in before.sources
            if after.sources[other]["reference"] in new["bases"].values() and self._inputs(other, before, after)
        ]
        return [
            *sorted(os.path.relpath(path, self._root) for path in files),
            *sorted(f"its setting {one.path}" for one in settings),
            *(f"its base {other.removeprefix('Image ')}" for other in bases),
        ]


def compare(before: Revision, after: Revision, base: str = "the base", root: Path = Path()) -> Diff:
    """Each change once, with the stacks that share it. A suite's variant shows only what its stack has not."""
    if after.error:
        raise Refusal(f"In the work tree: {after.error}")
    stacks = sorted({stack for stack, *_ in before.views | after.views})
    if before.error:  # the change that repairs a base has to pass
        return Diff(stacks, [Change(f"Everything, since {base} is refused: {before.error}", "changed", [], stacks)])
    comparison, shared, seen, notes = _Comparison(root), dict[tuple[str, ...], Change](), set(), []
    for name in sorted(before.views | after.views, key=lambda name: (name[0], len(name))):
        (stack, *own), old, new = name, before.views.get(name), after.views.get(name)
        label = f"{stack} with {' '.join(own)}"
        if not (old and new):
            changes = [] if own else [Change("The whole stack", "added" if new else "removed")]
        elif old.error:
            changes = []
            notes.append(f"{label} is not compared. {'' if new.error else f'At {base}: '}{new.error or old.error}")
        elif new.error:
            raise Refusal(f"In the work tree, {label}, as a suite installs it: {new.error}")
        else:
            changes = list(comparison.changes(old, new))
        for change in changes:
            if (stack, text := repr(change)) not in seen:
                seen.add((stack, text))
                change.set = own
                shared.setdefault((text, *own), change).stacks.append(stack)
    return Diff(stacks, list(shared.values()), notes=notes)
