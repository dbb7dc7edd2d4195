"""A diff for people: as text, or as Markdown that fits a GitHub comment."""

import difflib
import json
import re
from collections.abc import Iterator

from testbed.review.diff import Change, Field

_COMMENT_LIMIT = 60_000
_LONGEST_VALUE = 300
_SIGNS = {"added": "+", "removed": "-", "changed": "~", "rebuilt": "~"}


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def _field(field: Field) -> Iterator[str]:
    yield f"    {field.path}"
    if isinstance(field.before, str) and isinstance(field.after, str) and "\n" in field.before + field.after:
        lines = list(difflib.unified_diff(field.before.splitlines(), field.after.splitlines(), n=0, lineterm=""))[2:]
        yield from (f"{line[0]}     {line[1:]}" for line in lines if not line.startswith("@@"))
        return
    for sign, value in (("-", field.before), ("+", field.after)):
        if value is not None:
            text = json.dumps(value, ensure_ascii=False)
            yield f"{sign}     {text[:_LONGEST_VALUE]}{'…' if text[_LONGEST_VALUE:] else ''}"


def _lines(changes: list[Change], stacks: list[str]) -> Iterator[str]:
    groups: dict[tuple[str, ...], list[Change]] = {}
    for change in changes:
        groups.setdefault(tuple(change.stacks), []).append(change)
    for names, group in groups.items():
        yield f"@@ {f'all {len(names)} stacks' if len(names) == len(stacks) > 1 else ', '.join(names)} @@"
        for change in group:
            yield f"{_SIGNS[change.action]} {change.object}{' would be rebuilt' if change.action == 'rebuilt' else ''}"
            for field in change.fields:
                yield from _field(field)


def _headline(changes: list[Change], stacks: list[str]) -> str:
    if not changes:
        return f"No change in {len(stacks)} stack(s)."
    reached = {name for change in changes for name in change.stacks}
    return f"{len(changes)} change(s) in {len(reached)} of {len(stacks)} stack(s)."


def text(changes: list[Change], stacks: list[str]) -> str:
    return "\n".join([*map(_printable, _lines(changes, stacks)), _headline(changes, stacks)])


def markdown(changes: list[Change], stacks: list[str]) -> str:
    """Users' text stands only inside a fence that it cannot close, where nothing is markup and nobody is mentioned."""
    whole = "\n".join(re.sub(r"`(?=``)", "`\u200b", _printable(line)) for line in _lines(changes, stacks))
    shown = whole if len(whole) <= _COMMENT_LIMIT else whole[:_COMMENT_LIMIT].rpartition("\n")[0]
    left_out = whole.count("\n") - shown.count("\n")
    block = f"\n\n```diff\n{shown}\n```" if changes else ""
    rest = f"\n\n{left_out} more line(s). Run `testbed diff` to see them all." if left_out else ""
    return f"### testbed\n\n{_headline(changes, stacks)}{block}{rest}"
