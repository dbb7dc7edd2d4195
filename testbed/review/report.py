"""A diff for people: as text, or as Markdown that fits a GitHub comment."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import PurePosixPath

from testbed.review import wording
from testbed.review.changes import Change
from testbed.review.diff import Diff

_COMMENT_LIMIT = 60_000
_MOST_FILES = 8


def _printable(line: str) -> str:
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def _files(paths: list[str]) -> Iterator[str]:
    """A crowded folder is counted, unless it holds YAML, which may be meant for a cluster."""
    by_folder = sorted((str(PurePosixPath(path).parent), path) for path in paths)
    for folder, pairs in groupby(by_folder, key=lambda pair: pair[0]):
        inside = [path for _, path in pairs]
        is_crowded = len(inside) > _MOST_FILES and not any(path.endswith((".yaml", ".yml")) for path in inside)
        yield from [f"{folder}/ ({len(inside)} files)"] if is_crowded else inside


def _distinct(changes: list[Change]) -> list[list[Change]]:
    """Several suites' settings may bring the same change."""
    alike: dict[str, list[Change]] = {}
    for change in changes:
        alike.setdefault(repr(replace(change, stacks=[], set=[])), []).append(change)
    return list(alike.values())


def _heading(alike: list[Change], diff: Diff) -> list[str]:
    def names(stacks: list[str]) -> str:
        return f"all {len(stacks)} stacks" if len(stacks) == len(diff.stacks) > 1 else ", ".join(stacks)

    if alike[0].file:
        return [f"@@ no stack: {one.file} @@" for one in alike]
    return [f"@@ {names(one.stacks)}{' with ' if one.set else ''}{' '.join(one.set)} @@" for one in alike]


def _ordered(diff: Diff) -> list[list[Change]]:
    def order(alike: list[Change]) -> tuple[object, ...]:
        first, rank = alike[0], wording.rank(alike[0])
        # What patches do follows the project's own changes, unless it is to permissions.
        is_patch = first.action in ("patched", "overridden")
        section = min(rank, 0) or (2 if first.file else int(is_patch and rank > 0))
        return section, rank, is_patch, first.file, first.set, -len(first.stacks), first.stacks

    return sorted([*_distinct(diff.changes), *_distinct(diff.unused)], key=order)


def _lines(diff: Diff) -> Iterator[str]:
    shown = wording.Shown()
    for heading, group in groupby(_ordered(diff), key=lambda alike: _heading(alike, diff)):
        yield from heading
        relabelled = Counter[str]()
        for change, *_ in group:
            if wording.is_relabelled(change):
                relabelled[wording.versions(change.fields)] += 1
            else:
                yield from shown.lines(change)
        yield from (f"~ {count} object(s) change only their version labels: {how}" for how, count in relabelled.items())
    if files := sorted(set(diff.unreached) - {change.file for change in diff.unused}):
        yield f"@@ {'other ' if diff.unused else ''}changed files that reach no stack @@"
        yield from (f"  {line}" for line in _files(files))
    left_out = [
        f"Left out: {', '.join(stack for stack, own in diff.left_out.items() if own == reason)}. {reason}"
        for reason in dict.fromkeys(diff.left_out.values())
    ]
    for note in [*diff.notes, *left_out]:
        first, *rest = note.splitlines()
        yield from [f"# {first}", *(f"#   {line.strip()}" for line in rest)]


def _headline(diff: Diff) -> str:
    reached = {name for change in diff.changes for name in change.stacks}
    breaking = {change.object for change in [*diff.changes, *diff.unused] if change.breaking}
    files = {change.file for change in diff.unused}
    others = set(diff.unreached) - files
    counts = [
        f"BREAKING: {len(breaking)} CRD(s)." if breaking else "",
        f"{len(_distinct(diff.changes))} change(s) in {len(reached)} of {len(diff.stacks)} stack(s)."
        if diff.changes
        else "",
        f"{len(files)} manifest(s) change with no effect on the {len(diff.stacks)} stack(s)." if files else "",
        "" if diff.changes or files else f"No change in {len(diff.stacks)} stack(s).",
        f"{len(others)} {'other ' if files else ''}changed file(s) reach no stack." if others else "",
        f"{len(diff.notes)} variant(s) not compared." if diff.notes else "",
        f"{len(diff.left_out)} stack(s) left out." if diff.left_out else "",
    ]
    return " ".join(filter(None, counts))


def text(diff: Diff) -> str:
    return "\n".join([*map(_printable, _lines(diff)), _headline(diff)])


def markdown(diff: Diff) -> str:
    """Users' text stands only inside a fence that it cannot close, where nothing is markup and nobody is mentioned."""
    whole = "\n".join(re.sub(r"`(?=``)", "`\u200b", _printable(line)) for line in _lines(diff))
    shown = whole if len(whole) <= _COMMENT_LIMIT else whole[:_COMMENT_LIMIT].rpartition("\n")[0]
    left_out = whole.count("\n") - shown.count("\n")
    block = f"\n\n```diff\n{shown}\n```" if whole else ""
    rest = f"\n\n{left_out} more line(s). Run `testbed diff` to see them all." if left_out else ""
    return f"### testbed\n\n{_headline(diff)}{block}{rest}"
