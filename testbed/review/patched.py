"""Tells a change in the project's files apart from what patches make of it."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from testbed.review.fields import ORDER, Field, fields


def _loose(path: str) -> str:
    """A patch may move an item within its list."""
    return re.sub(r"\[\d+\]", "[]", path)


def overridden(original: list[Field], planned: list[Field]) -> list[Field]:
    """The changes at the source that leave no trace in the plan."""

    def lineage(one: Field) -> list[str]:
        path = _loose(one.path)
        return [path[: found.start()] for found in re.finditer(r"[.\[]|$", path)]

    shown = {lineage(one)[-1] for one in planned}
    around = {path for one in planned for path in lineage(one)}
    return [one for one in original if lineage(one)[-1] not in around and shown.isdisjoint(lineage(one))]


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from _leaves(inner, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for inner in value:
            yield from _leaves(inner, f"{path}[]")
    elif value is not None:
        yield path, json.dumps(value)


def _effect(one: Field) -> Counter[tuple[str, ...]]:
    """The values that go and come. It is the same whether a list goes whole, or leaves a patch's item behind."""
    path = re.sub(r"\[[^]]*\]", "[]", one.path)
    if path.endswith(ORDER):
        return Counter([("moved", path)])
    old, new = Counter(_leaves(one.before, path)), Counter(_leaves(one.after, path))
    return Counter((sign, *leaf) for sign, leaves in (("-", old - new), ("+", new - old)) for leaf in leaves.elements())


def beyond(original: list[Field], planned: list[Field]) -> list[Field]:
    """The changes in the plan that those at the source do not account for."""
    left = {one.path: one for one in original if one not in planned}
    unspent = sum(map(_effect, left.values()), Counter[tuple[str, ...]]())
    found: list[Field] = []
    for one in (one for one in planned if one not in original):
        if (effect := _effect(one)) and effect <= unspent:
            unspent -= effect
        elif (own := left.get(one.path)) and "(" not in one.path and None not in (own.after, one.after):
            found += fields(own.after, one.after, one.path)
        else:
            found.append(one)
    return found
