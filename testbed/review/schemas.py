"""Whether objects that were stored under a CRD still fit its next revision."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from testbed.core.data import Data, dig

_FLOORS = ("minimum", "minLength", "minItems", "minProperties")
_CEILINGS = ("maximum", "maxLength", "maxItems", "maxProperties")
# Nobody can tell in general whether one of these takes all that another took.
_OPAQUE = ("pattern", "format", "multipleOf", "allOf", "anyOf", "oneOf", "not")
_OPEN, _EITHER = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"


class Break(NamedTuple):
    reason: str
    is_certain: bool = True


def _at(schema: Any, key: str, kind: type) -> Any:
    """No API server has checked these schemas, so a key may hold anything."""
    return found if isinstance(found := dig(schema, key), kind) else kind()


def _types(schema: Data) -> set[str]:
    if schema.get(_EITHER):
        return {"integer", "string"}
    return {str(schema["type"])} if "type" in schema else {"anything"}


def _limits(old: Data, new: Data) -> Iterator[Break]:
    for key, sign in [*((key, 1) for key in _FLOORS), *((key, -1) for key in _CEILINGS)]:
        was, now = old.get(key, 0 if key in _FLOORS[1:] else None), new.get(key)
        if isinstance(now, int | float) and (not isinstance(was, int | float) or sign * now > sign * was):
            yield Break(f"has {key} {now}, and had {old.get(key, 'none')}")
    for key, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if new.get(key) and not old.get(key) and new.get(bound) == old.get(bound):
            yield Break(f"no longer takes its {bound}")
    if (allowed := _at(new, "enum", list)) and not old.get("enum"):
        yield Break(f"takes only {json.dumps(allowed)}")
    elif allowed and (gone := [one for one in _at(old, "enum", list) if one not in allowed]):
        yield Break(f"no longer takes {json.dumps(gone)}")
    if old.get("nullable") and not new.get("nullable"):
        yield Break("no longer takes null")
    for key in (key for key in _OPAQUE if key in new and new[key] != old.get(key)):
        is_widened = key in ("anyOf", "allOf") and new.get(_EITHER) and not old.get(_EITHER)
        if not is_widened and (old.get(key), new[key]) != ("int32", "int64"):
            yield Break(f"has {'another' if key in old else 'a new'} `{key}`", key not in old)


def _lists(old: Data, new: Data) -> Iterator[Break]:
    was, now = (one.get("x-kubernetes-list-type", "atomic") for one in (old, new))
    old_keys, new_keys = (set(map(str, _at(one, "x-kubernetes-list-map-keys", list))) for one in (old, new))
    if (now == "set" and was == "atomic") or (now == "map" and (was != "map" or old_keys - new_keys)):
        yield Break(f"must have unique {', '.join(sorted(new_keys)) or 'items'}")


def _rules(old: Data, new: Data) -> Iterator[Break]:
    was, now = (
        [" ".join(str(dig(rule, "rule")).split()) for rule in _at(one, "x-kubernetes-validations", list)]
        for one in (old, new)
    )
    fresh = _at(new, "properties", dict).keys() - _at(old, "properties", dict).keys()
    # A rule with oldSelf judges an edit. One that replaces another, or is about a new field, may refuse nothing old.
    for rule in (rule for rule in now if rule not in was and "oldSelf" not in rule):
        is_certain = set(was) <= set(now) and fresh.isdisjoint(re.findall(r"\w+", rule))
        yield Break(f"must pass the rule {rule}", is_certain)


def _node(old: Data, new: Data, path: str) -> Iterator[Break]:
    was, now = _types(old), _types(new)
    if "anything" not in now and not was <= now | ({"integer"} if "number" in now else set()):
        yield Break(f"{path or 'the object'} must be {' or '.join(sorted(now))}, and was {' or '.join(sorted(was))}")
        return
    own = [*_limits(old, new), *_lists(old, new), *_rules(old, new)]
    own += [Break("no longer keeps unknown fields")] if old.get(_OPEN) and not new.get(_OPEN) else []
    yield from (Break(f"{path or 'the object'} {one.reason}", one.is_certain) for one in own)
    before, after, prefix = _at(old, "properties", dict), _at(new, "properties", dict), f"{path}." if path else ""
    for name in _at(new, "required", list):
        if name not in _at(old, "required", list) and dig(after.get(str(name)), "default") is None:
            yield Break(f"{prefix}{name} is now required")
    for name in before:
        if name in after:
            yield from _inner(before[name], after[name], prefix + name)
        elif not (new.get(_OPEN) or new.get("additionalProperties")):
            yield Break(f"{prefix}{name} is removed, so its stored values are dropped")
    yield from _inner(old.get("items"), new.get("items"), f"{path}[]")
    yield from _inner(old.get("additionalProperties"), new.get("additionalProperties"), f"{prefix}*")
    if old.get("additionalProperties") and not (new.get("additionalProperties") or new.get(_OPEN)):
        yield Break(f"{path} no longer takes any key")


def _inner(old: Any, new: Any, path: str) -> Iterator[Break]:
    if isinstance(old, dict) and isinstance(new, dict) and old != new:
        yield from _node(old, new, path)


def breaks(before: Data, after: Data) -> Iterator[Break]:
    for path in ("spec.scope", "spec.names.kind"):
        if dig(before, path) != dig(after, path):
            yield Break(f"its {path} was {dig(before, path)}, and cannot change")
    old, new = ({str(dig(one, "name")): one for one in _at(crd, "spec.versions", list)} for crd in (before, after))
    for name, version in old.items():
        if name not in new:
            yield Break(f"{name} is removed", bool(dig(version, "served") or dig(version, "storage")))
            continue
        if dig(version, "served") and not dig(new[name], "served"):
            yield Break(f"{name} is no longer served")
        schemas = dig(version, "schema.openAPIV3Schema"), dig(new[name], "schema.openAPIV3Schema")
        yield from (Break(f"{name}: {one.reason}", one.is_certain) for one in _inner(*schemas, ""))
