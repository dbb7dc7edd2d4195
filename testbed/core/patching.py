"""Changes to an object as data, so that one made to a chart's render can be made again to what Helm installs."""

import re
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from testbed.core.data import Data

# A path, followed by the value to set there. A path alone removes what is there.
Edit = list[Any]
# The edits that remove the whole object.
DROP: list[Edit] = [[[]]]
_STEP = re.compile(r'\["((?:[^"\\]|\\.)*)"\]|\[(\d+|\*)\]|([^.\[]+)')


def between(before: Any, after: Any, path: tuple[str | int, ...] = ()) -> Iterator[Edit]:
    """As fine as can be, so that what a chart draws at random beside a change is left alone."""
    if isinstance(before, dict) and isinstance(after, dict):
        yield from ([[*path, key]] for key in before if key not in after)
        for key, value in after.items():
            yield from between(before[key], value, (*path, key)) if key in before else [[[*path, key], value]]
    elif isinstance(before, list) and isinstance(after, list) and len(before) <= len(after):
        for index, value in enumerate(after):
            yield from between(before[index], value, (*path, index)) if before[index:] else [[[*path, index], value]]
    elif before != after or type(before) is not type(after):
        yield [list(path), after]


def _has(holder: Any, step: str | int) -> bool:
    return step in holder if isinstance(holder, dict) else isinstance(holder, list) and step in range(len(holder))


def apply(item: Data, edits: list[Edit]) -> None:
    for (*above, last), *value in edits:
        holder: Any = item
        for step in above:
            if isinstance(holder, dict) and holder.get(step) is None and value:
                holder[step] = {}
            holder = holder[step] if _has(holder, step) else None
        if isinstance(holder, list) and value and not _has(holder, last):
            holder.append(deepcopy(value[0]))
        elif value and isinstance(holder, dict | list):
            holder[last] = deepcopy(value[0])
        elif _has(holder, last):
            del holder[last]


def _at(values: list[Any], steps: list[str | int], path: list[str | int]) -> Iterator[Edit]:
    declared, live = values
    if not steps:
        yield [path] if live is None else [path, live]
        return
    names = [
        key
        for one in values
        for key in (one if isinstance(one, dict) else range(len(one or [])) if isinstance(one, list) else [])
    ]
    for step in dict.fromkeys(names) if steps[0] == "*" else steps[:1]:
        if _has(declared, step) or _has(live, step):
            inner = [one[step] if _has(one, step) else None for one in values]
            yield from _at(inner, steps[1:], [*path, step])


def keeping(declared: Data, live: Data, paths: list[str]) -> list[Edit]:
    """What gives a declared object the live values at Pulumi's property paths, such as `spec.ports[0].port`."""

    def steps(path: str) -> list[str | int]:
        return [
            int(index) if index.isdigit() else quoted or index or word for quoted, index, word in _STEP.findall(path)
        ]

    found = [edit for path in paths for edit in _at([declared, live], steps(path), [])]
    # What names an object, and what the server keeps of it, is never declared.
    return [one for one in found if one[0] not in (["metadata"], ["status"], ["apiVersion"], ["kind"])]
