"""Tells what a person changed in an object from what a controller owns. The API server records who wrote each field."""

import json
import re
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any, Protocol

from testbed.core import labels
from testbed.core.data import Data, digest, merged

Path = tuple[str, ...]

MANAGER = "testbed"
_OURS = re.compile(rf"{MANAGER}|helm|pulumi-.*")
# Programs that people, and their tests, edit with. Any other writer is a controller, and keeps what it owns.
_BY_HAND = re.compile(
    r"kubectl.*|oc|k9s|.*lens.*|headlamp|dashboard|mozilla|node-fetch|curl|openapi-generator|python.*|.*\.test", re.I
)
# Whoever wrote these, taking them back would break a webhook or restart pods for nothing.
_NEVER_MENDED = ("f:status", "f:caBundle", "f:kubectl.kubernetes.io/restartedAt", "f:pulumi.com/", "f:testbed/")
_LIST_KEYS = ("mountPath", "containerPort", "port", "name")


class Settled(Protocol):
    fields: Data
    hands: list[str]


def _entries(live: Data, managers: re.Pattern[str] | None = None) -> list[Data]:
    entries = live["metadata"].get("managedFields", [])
    return [one for one in entries if not managers or managers.fullmatch(one.get("manager", ""))]


def _paths(fields: Data, above: Path = ()) -> Iterator[Path]:
    for name, inner in fields.items():
        if not name.startswith(_NEVER_MENDED):
            yield from _paths(inner, (*above, name)) if inner else [above if name == "." else (*above, name)]


def _fields(entries: list[Data]) -> Data:
    return merged(*(entry.get("fieldsV1", {}) for entry in entries))


def _has(fields: Any, path: Path) -> bool:
    return not path or (path[0] in fields and _has(fields[path[0]], path[1:]))


def is_ours(live: Data) -> bool:
    return any(one.get("manager") == MANAGER for one in _entries(live))


def was_applied(live: Data) -> bool:
    return any(one["operation"] == "Apply" for one in _entries(live, re.compile(MANAGER)))


def may_be_ours(live: Data) -> bool:
    """The user's own Helm and Pulumi write under the same names as ours."""
    return bool(_entries(live, _OURS))


def settled(live: Data) -> tuple[Data, list[str]]:
    """What later edits are told from. It names fields, and holds no value. Install hooks write with kubectl too."""
    return _fields(_entries(live, _OURS)), [digest(one) for one in _entries(live, _BY_HAND)]


def by_hand(live: Data, before: Settled) -> list[Path]:
    """The fields that a person has written since. Labels and annotations of their own are theirs to keep."""
    new = [entry for entry in _entries(live, _BY_HAND) if digest(entry) not in before.hands]
    return [
        path
        for path in _paths(_fields(new))
        if path[-1] not in ("f:labels", "f:annotations", "f:metadata")
        and (path[0] != "f:metadata" or _has(before.fields, path))
    ]


def removed(live: Data, before: Settled) -> list[Path]:
    owned = _fields(_entries(live))
    return [path for path in _paths(before.fields) if not _has(owned, path)]


def outermost(paths: list[Path]) -> list[str]:
    """As people write them, without those that lie inside another."""
    return sorted({_spelt(path) for path in paths if not any(path[:size] in paths for size in range(len(path)))})


def _spelt(path: Path) -> str:
    def word(step: str) -> str:
        return f"[{next(iter(json.loads(step[2:]).values()))}]" if step.startswith("k:") else f".{step[2:]}"

    return "".join(map(word, path)).lstrip(".")


def _index(holder: Any, step: str) -> Any:
    if step.startswith("f:"):
        return step[2:] if isinstance(holder, dict) and step[2:] in holder else None
    wanted = json.loads(step[2:])
    for index, item in enumerate(holder if isinstance(holder, list) else []):
        if wanted.items() <= item.items() if step.startswith("k:") else item == wanted:
            return index
    return None


def _drop(holder: Any, path: Path) -> None:
    if (index := _index(holder, path[0])) is not None:
        _drop(holder[index], path[1:]) if path[1:] else holder.pop(index)


def _fill(live: Any, declared: Any) -> None:
    if isinstance(live, dict) and isinstance(declared, dict):
        for name, value in declared.items():
            if value is not None:
                _fill(live.setdefault(name, deepcopy(value)), value)
    elif isinstance(live, list) and isinstance(declared, list):
        key = next((key for key in _LIST_KEYS if all(isinstance(one, dict) and key in one for one in declared)), None)
        for position, item in enumerate(declared if key else []):
            if same := [one for one in live if one.get(key) == item[key]]:
                _fill(same[0], item)
            else:
                live.insert(position, item)


def undone(live: Data, declared: Data, before: Settled) -> Data:
    """The live object without what a person wrote, and with what it then lacks."""
    result = deepcopy(live)
    for path in sorted(by_hand(live, before), key=len):
        _drop(result, path)
    if result.get("spec", {}).get("replicas") == 0:  # whoever did that, it cannot be ready
        del result["spec"]["replicas"]
    _fill(result, {key: value for key, value in declared.items() if key != "status"})
    return result


def _stated(fields: Data, declared: Any) -> Data:
    """Those of the fields that the declaration states. The API server counts its defaults as the creator's."""
    found = {}
    for step, inner in fields.items():
        if step.startswith("f:") and isinstance(declared, dict) and declared.get(step[2:]) is not None:
            value, within = declared[step[2:]], _stated(inner, declared[step[2:]])
            if within or not (value and set(inner) - {"."}):
                found[step] = within
        elif step.startswith("k:") and isinstance(declared, list):
            key = json.loads(step[2:])  # it may hold a default, such as a port's protocol
            for item in (one for one in declared if isinstance(one, dict) and key.keys() & one.keys()):
                if all(item.get(name, value) == value for name, value in key.items()):
                    found[step] = {".": {}} | _stated(inner, item)
        elif step.startswith("v:") and isinstance(declared, list) and json.loads(step[2:]) in declared:
            found[step] = {}
    return found


def as_applied(live: Data, declared: Data) -> list[Data]:
    """Its writers, with what we created or mended counted as applied; or a field that the plan drops would stay.

    The environment's labels are set apart, so that an apply that lacks them, as Pulumi's does, leaves them on.
    """
    own = [one for one in _entries(live, re.compile(MANAGER)) if not one.get("subresource")]
    written = _fields(own)
    if isinstance(declared.get("stringData"), dict):
        declared = declared | {"data": (declared.get("data") or {}) | declared["stringData"]}
    applied = merged(_fields([one for one in own if one["operation"] == "Apply"]), _stated(written, declared))
    apart = _stated(written, {"metadata": labels.of(live, "any")})
    sets = {"Apply": _without(applied, apart), "Update": apart}
    ours = [one | {"operation": how, "fieldsV1": what} for one in own[:1] for how, what in sets.items() if what]
    return [*ours, *(one for one in _entries(live) if one not in own)]


def _without(fields: Data, others: Data) -> Data:
    rest = {step: _without(inner, others[step]) if step in others else inner for step, inner in fields.items()}
    return {step: inner for step, inner in rest.items() if inner or step not in others}


def labelled_by_hand(live: Data, known: Collection[str] = ()) -> dict[str, list[str]]:
    """The keys of the labels and annotations that people have set, but for the `known` writes."""
    written = _fields([one for one in _entries(live, _BY_HAND) if digest(one) not in known]).get("f:metadata", {})
    return {name: [key[2:] for key in written.get(f"f:{name}", {}) if key != "."] for name in ("labels", "annotations")}


def labelled_by_us(live: Data) -> list[str]:
    written = _fields(_entries(live, re.compile(MANAGER))).get("f:metadata", {}).get("f:labels", {})
    return sorted(key[2:] for key in written if key != ".")
