"""What a role's rules allow, however they are ordered and grouped."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

from testbed.core.data import Data, dig

_KEYS = ("apiGroups", "resources", "resourceNames", "nonResourceURLs", "verbs")


class _Right(NamedTuple):
    group: str | None  # None for a URL
    resource: str
    name: str | None  # None for every object
    verb: str

    def covers(self, other: "_Right") -> bool:
        if self.group is None or other.group is None:
            is_prefix = self.resource.endswith("*") and other.resource.startswith(self.resource.rstrip("*"))
            reaches = self.group == other.group and (is_prefix or self.resource == other.resource)
        else:
            spellings = ("*", other.resource, f"*/{other.resource.partition('/')[2]}")
            reaches = self.group in ("*", other.group) and self.resource in spellings
        return reaches and self.name in (None, other.name) and self.verb in ("*", other.verb)


def are_rules(rules: Any) -> bool:
    """Anything else, such as a misspelt key, has to be shown as it is written."""

    def is_rule(rule: Any) -> bool:
        is_listed = isinstance(rule, dict) and all(key in _KEYS and isinstance(rule[key], list) for key in rule)
        return is_listed and bool(_rights([rule]))

    return isinstance(rules, list) and all(map(is_rule, rules))


def _rights(rules: list[Data]) -> set[_Right]:
    found = set()
    for rule in rules:
        groups, resources, names, urls, verbs = ([str(one or "") for one in rule.get(key, [])] for key in _KEYS)
        named: list[str | None] = [*names] if names else [None]
        found |= {_Right(*one) for one in product(groups, resources, named, verbs)}
        found |= {_Right(None, url, None, verb) for url, verb in product(urls, verbs)}
    return found


def _beyond(rights: set[_Right], others: set[_Right]) -> set[_Right]:
    return {right for right in rights - others if not any(other.covers(right) for other in others)}


def _as_rules(rights: Iterable[_Right]) -> list[Data]:
    """The resources of a group that have the same verbs share a rule."""
    verbs: dict[tuple[str | None, str, str | None], list[str]] = {}
    for right in sorted(rights, key=repr):
        verbs.setdefault(right[:3], []).append(right.verb)
    rules: dict[str, Data] = {}
    for (group, resource, name), own in verbs.items():
        rule: Data = {"nonResourceURLs": []} if group is None else {"apiGroups": [group], "resources": []}
        rule |= ({} if name is None else {"resourceNames": [name]}) | {"verbs": own}
        rules.setdefault(repr(rule), rule)["nonResourceURLs" if group is None else "resources"].append(resource)
    return list(rules.values())


def compared(before: list[Data], after: list[Data]) -> tuple[list[Data], list[Data], list[Data]]:
    """What is gained, what is lost, and what is kept of a lost wildcard."""
    old, new = _rights(before), _rights(after)
    lost = _beyond(old, new)
    kept = (right for right in new if any(one.covers(right) for one in lost))
    return _as_rules(_beyond(new, old)), _as_rules(lost), _as_rules(kept)


def written(rules: list[Data]) -> Iterator[str]:
    """A rule to a line, with resources spelt as kubectl takes them."""
    for rule in rules:
        [group] = dig(rule, "apiGroups", [""])
        parts = (one.partition("/") for one in dig(rule, "resources", []))
        things = [f"{kind}{'.' if group else ''}{group}{slash}{sub}" for kind, slash, sub in parts]
        named = "".join(f" named {name}" for name in dig(rule, "resourceNames", []))
        yield f"{', '.join(rule['verbs'])}: {', '.join(things or rule['nonResourceURLs'])}{named}"
