"""How one change is written for people."""

import difflib
import json
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from testbed.core import yamlfile
from testbed.core.data import dig
from testbed.review import permissions
from testbed.review.changes import GAINED, KEPT, LOST, REWRITTEN, Change
from testbed.review.fields import Field, fields

_ONE_LINE = 110
_LONGEST_LINE = 300
_FEW_LINES, _MOST_LINES = 4, 40
_LONG_TEXT_LINES = 2000
_MOST_NAMES = 8
_HEADINGS = {
    "added": "+ {}",
    "removed": "- {}",
    "changed": "~ {}",
    "rebuilt": "~ {} would be rebuilt",
    "rerun": "~ {} would run again",
    "patched": "* {}: what patches add to that",
    "unread": "~ {} changes in text that cannot be masked, and so is not shown",
    "overridden": "! {} changes at its source, but the stack overrides this",
}
_RIGHTS = {GAINED: "+", LOST: "-", KEPT: " "}
_CROWDS = {
    "system:authenticated": "every user and service account",
    "system:unauthenticated": "anyone, with no login",
    "system:serviceaccounts": "every service account",
}
_BUILT = re.compile(r"unbuilt\.[a-z0-9-]+\.image")
_VERSION_LABELS = ("metadata.labels.helm.sh/chart", "metadata.labels.app.kubernetes.io/version")
_PERMISSIONS = ("Role", "ClusterRole", "RoleBinding", "ClusterRoleBinding", "ServiceAccount")


def _kind(change: Change) -> str:
    return re.split(r"[ .]", change.object)[0]


def _is_schema(change: Change) -> bool:
    return _kind(change) == "CustomResourceDefinition"


def _telling(change: Change) -> list[Field]:
    """Its fields, but for a schema's descriptions."""
    return [
        one
        for one in change.fields
        if not (_is_schema(change) and one.path.endswith(".description") and isinstance(one.after or one.before, str))
    ]


def is_relabelled(change: Change) -> bool:
    """A chart's new version does this to every object."""
    return change.action == "changed" and {one.path.endswith(_VERSION_LABELS) for one in change.fields} == {True}


def versions(labels: list[Field]) -> str:
    return ", ".join(sorted({f"{one.before} to {one.after}" for one in labels}))


def rank(change: Change) -> int:
    """What breaks, permissions, schemas, images, all else, and last what is only reworded or relabelled."""
    if change.breaking or change.risks:
        return -2 if change.breaking else -1
    if is_relabelled(change):
        return 5
    if _kind(change) in _PERMISSIONS:
        return 4 if {one.path for one in change.fields} == {REWRITTEN} else 0
    if _is_schema(change):
        return 4 if change.fields and not _telling(change) else 1
    is_image = _kind(change) in ("Image", "Preloaded") or any(one.path.endswith(".image") for one in change.fields)
    return 2 if is_image else 3


def _outline(schema: Any, depth: int = 2) -> Any:
    if depth and isinstance(inner := dig(schema, "properties"), dict):
        return {name: _outline(one, depth - 1) for name, one in inner.items()}
    return dig(schema, "type", "any")


def _condensed(value: Any) -> Any:
    """A piece of a CRD without its descriptions, and a version's whole schema as the outline of its fields."""
    if isinstance(value, dict):
        return {
            key: _outline(inner) if key == "openAPIV3Schema" else _condensed(inner)
            for key, inner in value.items()
            if not (key == "description" and isinstance(inner, str))
        }
    return [_condensed(inner) for inner in value] if isinstance(value, list) else value


def _written(value: object) -> list[str]:
    if value is None:
        return []
    if isinstance(value, str) and "\n" in value.strip():
        return value.split("\n")
    line = json.dumps(value, ensure_ascii=False)
    return yamlfile.dump(value).splitlines() if len(line) > _ONE_LINE and isinstance(value, dict | list) else [line]


def _shortened(line: str, other: str) -> str:
    """A long line is cut around the place where it starts to differ."""
    same = sum(1 for _ in takewhile(bool, map(str.__eq__, line, other)))
    start = max(0, same - 40) if len(line) > _LONGEST_LINE else 0
    end = start + _LONGEST_LINE
    return f"{'…' if start else ''}{line[start:end]}{'…' if line[end:] else ''}"


def _signed(before: object, after: object) -> Iterator[str]:
    old, new = _written(before), _written(after)
    if min(len(old), len(new)) == 1 < max(len(old), len(new)) and isinstance(before, dict | list) and before and after:
        old, new = (yamlfile.dump(value).splitlines() for value in (before, after))
    # The shortcut for long texts marks equal lines as changed, but without it the time grows with their square.
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=len(new) > _LONG_TEXT_LINES)
    for group in matcher.get_grouped_opcodes(2):
        for action, start, end, new_start, new_end in group:
            gone, come = old[start:end], new[new_start:new_end]
            if action == "equal":
                yield from (f"      {_shortened(line, '')}" for line in gone)
                continue
            for sign, lines, others in (("-", gone, come), ("+", come, gone)):
                facing = [*others, *[""] * len(lines)]
                yield from (f"{sign}     {_shortened(*pair)}" for pair in zip(lines, facing, strict=False))


def _field(change: Change, one: Field) -> Iterator[str]:
    if one.path == REWRITTEN:
        yield "    its rules are reordered or regrouped, and allow the same"
        return
    yield from [f"    {one.path}"] if one.path else []
    if one.path.startswith("subjects") and isinstance(one.after, list):
        yield from (
            f"!     {crowd}" for name, crowd in _CROWDS.items() if any(dig(it, "name") == name for it in one.after)
        )
    if one.path in _RIGHTS:
        yield from (f"{_RIGHTS[one.path]}     {line}" for line in permissions.written(one.after or one.before))
    elif not _is_schema(change):
        yield from _signed(one.before, one.after)
    else:
        lines = list(_signed(_condensed(one.before), _condensed(one.after)))
        yield from lines if change.action == "added" else _cut(lines)


def _cut(lines: list[str]) -> list[str]:
    rest = [f"      … {len(lines) - _MOST_LINES} more line(s), which --json has"] if lines[_MOST_LINES:] else []
    return [*lines[:_MOST_LINES], *rest]


def _change(change: Change) -> Iterator[str]:
    yield _HEADINGS[change.action].format(change.object)
    yield from _cut([f"!   BREAKING: {_shortened(reason, '')}" for reason in change.breaking])
    yield from _cut([f"!   may break: {_shortened(reason, '')}" for reason in change.risks])
    yield from (f"    because of {name}" for name in change.inputs[:_MOST_NAMES])
    if change.inputs[_MOST_NAMES:]:
        yield f"    and {len(change.inputs) - _MOST_NAMES} more input(s)"
    telling = _telling(change)
    labels = [one for one in telling if change.action == "changed" and one.path.endswith(_VERSION_LABELS)]
    for one in telling:
        if one not in labels and not (one.path == "apiVersion" and not one.before and _kind(change) in _PERMISSIONS):
            yield from _field(change, one)
    if labels:
        yield f"    version labels: {versions(labels)}"
    if reworded := len(change.fields) - len(telling):
        yield f"    {reworded} description(s) reworded"


class Shown:
    """Sibling objects often get the same edit, and a chart often holds a copy of a manifest."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._added: dict[str, Change] = {}

    def lines(self, change: Change) -> list[str]:
        title, *body = _change(change)
        key = "\n".join(body)
        if len(body) > _FEW_LINES and key in self._bodies:
            return [title, f"{'!   BREAKING:' if change.breaking else '   '} the same as {self._bodies[key]} above"]
        self._bodies[key] = change.object
        if change.action == "added" and (first := self._added.setdefault(change.object, change)) is not change:
            old, new = ({one.path: one.after for one in each.fields} for each in (first, change))
            rest = [line for one in fields(old, new) for line in [f"    {one.path}", *_signed(one.before, one.after)]]
            body = (
                min(body, ["    the same as above, but for this", *rest], key=len) if GAINED not in old | new else body
            )
        body = _cut(body) if change.file and rank(change) > 0 else body
        return [title, *(_BUILT.sub("(built)", line) for line in body)]
