"""What a project's scripts install of other projects, as add-ons."""

import re
from dataclasses import replace

from testbed.core.data import Data
from testbed.scaffold.choices import MOST_OTHERS, Choices
from testbed.scaffold.claims import Claim, Dependency, Repository, Trust
from testbed.scaffold.stack_text import Line

# Under these, the label before tells whose a group is.
_SHARED_DOMAINS = {"k8s", "x-k8s"}


def known(claims: list[Claim], taken: set[str]) -> list[Dependency]:
    """Each name once, with a whole address. The project's own names mean an earlier release of it."""
    urls = {one.alias: one.url for one in reversed(claims) if isinstance(one, Repository)}
    whole = []
    for one in (one for one in claims if isinstance(one, Dependency) and taken.isdisjoint({one.name, one.project})):
        alias, _, chart = one.address.partition("/")
        if one.key != "chart" or "://" in one.address:
            whole.append(one)
        elif alias in urls:
            whole.append(replace(one, address=f"{urls[alias].rstrip('/')}/{chart}"))
    return [min((one for one in whole if one.name == name), key=_rank) for name in {one.name: 0 for one in whole}]


def _rank(one: Dependency) -> tuple[Trust, list[int]]:
    """Of two scripts, the one with the older version is likelier to have been forgotten."""
    return one.source.trust, [-int(number) for number in re.findall(r"\d+", one.version)[:3]]


def provider(group: str, dependencies: list[Dependency]) -> Dependency | None:
    """The one that is named like the API group's domain."""
    labels = [label for label in group.split(".")[:-1] if label not in _SHARED_DOMAINS]
    return next((one for one in dependencies if [one.project] == labels[-1:]), None)


def lines(dependencies: list[Dependency], needed: list[Dependency], choices: Choices) -> list[Line]:
    """One that the objects do not need is a comment: it may stand in a branch that these tests never take."""
    choices.chosen += [f"the add-on {one.name}, for its CRDs ({one.source})" for one in needed]
    spare = [one for one in dependencies if one not in needed and one.source.trust == Trust.TESTS]
    choices.left_out("projects that the tests may install", [one.name for one in spare])
    offered = [Line("", _entry(one), unless=f"also installed, {one.source}") for one in spare[:MOST_OTHERS]]
    return [Line("", _entry(one)) for one in needed] + offered


def _entry(one: Dependency) -> Data:
    namespace = "" if one.namespace == one.name else one.namespace
    rest = {"version": one.version if one.key == "chart" else "", "namespace": namespace, "values": one.values}
    return {"name": one.name, one.key: one.address} | {key: value for key, value in rest.items() if value}
