"""What a suites file may say."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from testbed import catalog
from testbed.ci.needs import Needs
from testbed.ci.runners import Runner
from testbed.config import pins
from testbed.config.schema import Schema, Version, Words, known
from testbed.core import yamlfile


def _all_known(words: list[str], choices: list[str], noun: str) -> list[str]:
    return [known(word, choices, noun) for word in words]


def _as_runners(given: object) -> list[object]:
    return [{"label": one} if isinstance(one, str) else one for one in (given if isinstance(given, list) else [given])]


Runners = Annotated[list[Runner], BeforeValidator(_as_runners, str | Runner | list[str | Runner]), Field(min_length=1)]


class Suite(Schema):
    name: str = Field(min_length=1)
    """The suite's name."""
    command: str = Field(min_length=1)
    """The shell command that runs it."""
    tier: Literal["agnostic", "sensitive", "gated"] = "agnostic"
    """`agnostic` runs on the primary scheduler, `sensitive` on each, `gated` on each that has the capabilities."""
    capabilities: Words = []
    """What it needs: `gang`, `topology`, `gpu`, `real-gpu`, or one of the workload's own."""
    needs: Needs = Needs()
    """What it needs of the machine and of the checkout."""
    kubernetes: list[Version] = []
    """Its own versions. Pull requests use them all on the primary scheduler."""
    nightly: bool = False
    """Leave it out of pull requests."""
    paths: Words = []
    """The files that affect it, as in .gitignore. By default, all."""
    stacks: Words = []
    """Patterns that narrow the stacks it runs on, such as `cpu-*`."""
    set: dict[str, Any] = {}
    """Settings to override."""

    @field_validator("capabilities")
    @classmethod
    def _known_capabilities(cls, words: list[str]) -> list[str]:
        return _all_known(words, catalog.CAPABILITIES, "capability")

    @model_validator(mode="after")
    def _gated_by_something(self) -> "Suite":
        if self.tier == "gated" and not self.capabilities:
            raise ValueError(f"the suite {self.name!r} is gated, so it needs `capabilities`.")
        return self


class Suites(Schema):
    stacks: Words = Field(min_length=1)
    """Patterns of the stacks to test on, such as `cpu-*`."""
    schedulers: Words = Field(list(catalog.SCHEDULERS), min_length=1)
    """The schedulers for pull requests, the primary one first. Nightly runs use all."""
    kubernetes: list[Version] = Field([pins.KUBERNETES], min_length=1)
    """Pull requests use the first version, and nightly runs all."""
    versions: dict[str, list[Version]] = {}
    """For each scheduler: pull requests use the first version, and nightly runs all."""
    runners: dict[str, Runners] = {}
    """For each kind of hardware, a runner or several, of which a row gets the first that fits."""
    ignore: Words = []
    """Files that affect no suite, as in .gitignore."""
    stack_paths: dict[str, Words] = {}
    """Files that affect only some stacks: a pattern of stacks, and its paths."""
    suites: list[Suite] = Field(min_length=1)
    """The suites."""

    @field_validator("schedulers")
    @classmethod
    def _known_schedulers(cls, words: list[str]) -> list[str]:
        return _all_known(words, list(catalog.SCHEDULERS), "scheduler")

    @field_validator("versions")
    @classmethod
    def _versions_of_schedulers(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {
            known(name, [one for one in catalog.SCHEDULERS if one in pins.VERSIONS], "scheduler"): versions
            for name, versions in given.items()
        }

    @field_validator("runners")
    @classmethod
    def _runners_of_hardware(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {known(name, list(catalog.HARDWARE), "hardware"): runners for name, runners in given.items()}

    @model_validator(mode="after")
    def _distinct(self) -> "Suites":
        names = [suite.name for suite in self.suites]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise ValueError(f"the suite {twice[0]!r} is listed twice. Rename one.")
        return self

    @classmethod
    def read(cls, path: Path) -> "Suites":
        return cls.checked(yamlfile.mapping(path), lambda _: path)
