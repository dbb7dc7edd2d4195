"""What a project's own files say that it builds and installs."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Literal

from testbed.core.data import Data
from testbed.scaffold.checkout import words

Key = Literal["kustomize", "chart", "manifests"]
# What an add-on or a namespace may be called.
NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?")


class Trust(IntEnum):
    """The lower, the closer to what the project's tests run on."""

    TESTS = 0
    DEPLOYS = 1
    MENTIONS = 2
    GUESS = 3

    @classmethod
    def of(cls, name: object) -> "Trust":
        """By the name of a script, a target or a workflow."""
        if words(name) & {"e2e", "conftest"}:
            return cls.TESTS
        return cls.DEPLOYS if words(name) & {"deploy", "install", "kind"} else cls.MENTIONS


@dataclass(frozen=True)
class Source:
    trust: Trust = Trust.GUESS
    place: str = ""

    def __str__(self) -> str:
        return f"as in {self.place}" if self.place else "a guess"


@dataclass
class Build:
    source: Source
    # With its tag, if it has one. Parts of it may be unknown.
    image: str
    dockerfile: Path
    context: Path | None = None
    args: dict[str, str] = field(default_factory=dict)
    target: str = ""


@dataclass(eq=False)
class Install:
    source: Source
    key: Key
    path: Path
    release: str = ""
    namespace: str = ""
    values_files: list[Path] = field(default_factory=list)
    values: Data = field(default_factory=dict)
    items: list[Data] = field(default_factory=list)
    # Why it could not be rendered.
    error: str = ""


@dataclass
class Dependency:
    """Something published, at a fixed version."""

    source: Source
    key: Key
    # A chart's may start with the alias of a repository.
    address: str
    # The chart's name, or the name of its repository on GitHub.
    project: str
    name: str
    version: str
    namespace: str = ""
    values: Data = field(default_factory=dict)


@dataclass
class Repository:
    """As `helm repo add` names it."""

    source: Source
    alias: str
    url: str


@dataclass
class KindConfig:
    source: Source
    # None where the cluster is made without one.
    path: Path | None


@dataclass
class UsesKo:
    source: Source


Claim = Build | Install | Dependency | Repository | KindConfig | UsesKo
