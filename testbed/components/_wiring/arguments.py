"""A component's arguments are settings. They are checked as those of a stack file are."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import pulumi

from testbed.config import paths, stacks
from testbed.config.schema import known
from testbed.config.settings import Settings
from testbed.core.data import Data, merged
from testbed.core.errors import FAILED, REFUSED, Failure, Refusal

Kind = TypeVar("Kind")

# Outputs among Helm values, by the text that stands for each in the plan.
LATER: dict[str, "pulumi.Output[Any]"] = {}


@contextmanager
def reported() -> Iterator[None]:
    """Pulumi shows a RunError without a traceback."""
    try:
        yield
    except Failure as error:
        raise pulumi.RunError(f"{REFUSED if isinstance(error, Refusal) else FAILED}{error}") from None


def plain(value: Any, where: str, path: tuple[str, ...]) -> Any:
    if isinstance(value, pulumi.Output):
        if "values" not in path:
            raise Refusal(f"{where}: {'.'.join(path)} is an Output, but the plan needs it now. Give a plain value.")
        LATER[name := f"(the output for {'.'.join(path)} of {where})"] = value
        return name
    if isinstance(value, Mapping):
        return {key: plain(inner, where, (*path, str(key))) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [plain(inner, where, (*path, str(index))) for index, inner in enumerate(value)]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


class Arguments:
    def __init__(self, component: object, name: str, given: Mapping[str, object] | None, kind: type) -> None:
        self.where, self._allowed = f"{type(component).__name__} {name!r}", list(kind.__annotations__)
        if not isinstance(given or {}, Mapping):
            raise Refusal(f"{self.where}: its arguments must be a dictionary, and options come third.")
        with self.checking():
            self._given = {known(key, self._allowed, "argument"): value for key, value in (given or {}).items()}

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise Refusal(f"{self.where}: {error}") from None

    def optional(self, key: str, kind: type[Kind]) -> Kind | None:
        self._allowed.remove(key)
        if (value := self._given.pop(key, None)) is None or isinstance(value, kind):
            return value
        raise Refusal(f"{self.where}: {key} must be a {kind.__name__} component, not {value!r:.80}.")

    def take(self, key: str, kind: type[Kind]) -> Kind:
        if (component := self.optional(key, kind)) is None:
            raise Refusal(f"{self.where}: {key} is missing. Give it a {kind.__name__} component.")
        return component

    @property
    def rest(self) -> Data:
        return dict(plain(self._given, self.where, ()))

    def layer(self, inherited: Data | None = None) -> Data:
        """The rest as settings. TESTBED_<SETTING> gives only what neither it nor its cluster does."""
        with self.checking():
            own = paths.of_addons(paths.of_settings(Settings.spelt(self.rest), Path.cwd()), Path.cwd())
            takes = [known(key, Settings.names(), "argument") for key in self._allowed]
        defaults = merged(*(layer for _, layer in stacks.from_variables()))
        return {key: value for key, value in defaults.items() if key in takes and key not in (inherited or {})} | own

    def settings(self, *layers: Data) -> Settings:
        return Settings.checked(merged(*layers), lambda _: self.where)
