"""What a change to one thing consists of."""

from dataclasses import dataclass, field
from typing import Any

from testbed.core.data import dig
from testbed.review import permissions, schemas
from testbed.review.fields import Field, fields

GAINED, LOST, KEPT, REWRITTEN = "rules (gained)", "rules (lost)", "rules (kept)", "rules (rewritten)"
_RBAC = "rbac.authorization.k8s.io/"
_RIGHTS = ("rules", "subjects", "roleRef")


@dataclass
class Change:
    object: str
    action: str  # added, removed, changed, patched, overridden, rebuilt, rerun or unread
    fields: list[Field] = field(default_factory=list)
    stacks: list[str] = field(default_factory=list)
    # A suite's settings, if the stacks have this change only with those.
    set: list[str] = field(default_factory=list)
    # What causes a rebuild or a rerun.
    inputs: list[str] = field(default_factory=list)
    # Why a CRD refuses objects that it has stored, and why it may.
    breaking: list[str] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)
    # Where it is, if no stack has it.
    file: str = ""


def is_object(thing: Any) -> bool:
    return all(isinstance(dig(thing, path), str) for path in ("apiVersion", "kind", "metadata.name"))


def _is_rbac(thing: Any) -> bool:
    return str(dig(thing, "apiVersion")).startswith(_RBAC)


def _is_crd(thing: Any) -> bool:
    return bool(dig(thing, "kind") == "CustomResourceDefinition")


def _rules(before: Any, after: Any) -> list[Field]:
    old, new = before or [], after or []
    if old == new or not (permissions.are_rules(old) and permissions.are_rules(new)):
        return list(fields(before, after, "rules"))
    gained, lost, kept = permissions.compared(old, new)
    found = [Field(GAINED, None, gained), Field(LOST, lost, None), Field(KEPT, kept, kept)]
    return [one for one in found if one.before or one.after] or [Field(REWRITTEN, before, after)]


def _subjects(before: Any, after: Any) -> list[Field]:
    """A subject means something only as a whole, and their order means nothing."""
    if not (isinstance(before, list) and isinstance(after, list)):
        return list(fields(before, after, "subjects"))
    gone, come = [one for one in before if one not in after], [one for one in after if one not in before]
    found = [Field("subjects (gained)", None, come), Field("subjects (lost)", gone, None)]
    return [one for one in found if one.before or one.after] or list(fields(before, after, "subjects"))


def differences(before: Any, after: Any) -> list[Field]:
    if not (_is_rbac(before) or _is_rbac(after)):
        return list(fields(before, after))
    apart = dict.fromkeys(_RIGHTS)
    return [
        *_rules(before.get("rules"), after.get("rules")),
        *_subjects(before.get("subjects"), after.get("subjects")),
        *fields(before.get("roleRef"), after.get("roleRef"), "roleRef"),
        *fields(before | apart, after | apart),
    ]


def added(title: str, thing: Any) -> Change:
    """With all that its title does not say."""
    if not isinstance(thing, dict):
        return Change(title, "added", [Field("", None, thing)])
    if not is_object(thing):
        return Change(title, "added", list(fields({}, thing)))
    name = {key: value for key, value in thing["metadata"].items() if key in ("name", "namespace")}
    return Change(title, "added", differences({"kind": thing["kind"], "metadata": name}, thing))


def removed(title: str, thing: Any) -> Change:
    """With the rights that go with it."""
    rights = differences(thing, thing | dict.fromkeys(_RIGHTS)) if _is_rbac(thing) else []
    return Change(title, "removed", rights, breaking=["its stored objects go with it"] if _is_crd(thing) else [])


def breaks(before: Any, after: Any) -> tuple[list[str], list[str]]:
    """Those that are certain, and the others."""
    found = list(schemas.breaks(before, after)) if _is_crd(before) and _is_crd(after) else []
    return [one.reason for one in found if one.is_certain], [one.reason for one in found if not one.is_certain]
