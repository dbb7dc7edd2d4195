"""The arguments that verbs share, and how they speak."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.core.errors import Failure, Refusal

if TYPE_CHECKING:
    from testbed.config import stacks
    from testbed.state.environment import Environment

_UNITS = ((86400, "d"), (3600, "h"), (60, "m"))


def _names(incomplete: str) -> list[str]:
    from testbed.core.home import PROJECT, home
    from testbed.state.environment import Environment

    shipped = [path.stem.removeprefix("Pulumi.") for path in PROJECT.glob("stacks/Pulumi.*.yaml")]
    live = [Environment("", path.name, home()).readable_record.instance for path in home().glob("environments/tb-*")]
    return sorted({name for name in [*shipped, *(one.name for one in live if one)] if name.startswith(incomplete)})


def _of_project(given: Path | None) -> Path | None:
    from testbed.config import stacks

    return given or stacks.of_project()


def _export_builds(given: Path | None) -> None:
    """Plain `pulumi` takes it from the same variable."""
    if given:
        os.environ["TESTBED_BUILDS"] = str(given.resolve())


def _or_current(given: list[str] | None) -> list[str]:
    from testbed.state import instance

    if given or not (name := os.environ.get(CURRENT)):
        return given or []
    return [known.base] if (known := instance.environment_of(name).readable_record.instance) else [name]


# `env` and `run` export it.
CURRENT = "TESTBED_STACK"
_STACK = typer.Argument(help="A stack, or a live instance.", envvar=CURRENT, autocompletion=_names)
Stack = Annotated[str, _STACK]
OptionalStack = Annotated[str | None, _STACK]
NamedStack = Annotated[str | None, typer.Argument(help="A stack, or a live instance.", autocompletion=_names)]
Stacks = Annotated[
    list[str] | None, typer.Argument(help="Stacks; all by default.", callback=_or_current, autocompletion=_names)
]
Name = Annotated[str | None, typer.Option(help="Make a separate instance, known from then on by this name.")]
Set = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")]
Source = Annotated[str | None, typer.Option(help="A checkout, release or git ref; short for --set source=...")]
Folder = Annotated[
    Path | None,
    typer.Option(
        "--stacks",
        envvar="TESTBED_STACKS",
        metavar="DIR",
        callback=_of_project,
        help="A folder of your own stack files; this project's `stacks` by default.",
    ),
]
Replace = Annotated[
    bool, typer.Option("--replace", help="Agree to lose what is yours in a cluster that has to be made anew.")
]
Builds = Annotated[
    Path | None,
    typer.Option(
        envvar="TESTBED_BUILDS",
        metavar="DIR",
        callback=_export_builds,
        help="A folder that `testbed build` has filled.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def assignments(given: list[str] | None, source: str | None) -> list[str]:
    return [*(given or []), *([f"source={source}"] if source else [])]


def find(
    stack: str, name: str | None, given: list[str] | None, source: str | None, folder: Path | None
) -> "stacks.Stack":
    from testbed.state import instance

    found = instance.find(stack, name, assignments(given, source), folder)
    _ = found.settings
    return found


def live(name: str) -> "Environment":
    """No setting is read, so that a broken stack file is no obstacle."""
    from testbed.lifecycle.down import exists
    from testbed.state import instance

    if not exists(environment := instance.environment_of(name)):
        raise Refusal(f"{name} is not up. `testbed ls` lists what is.")
    return environment


def duration(seconds: float) -> str:
    size, unit = next(((size, unit) for size, unit in _UNITS if seconds >= 2 * size), (1, "s"))
    return f"{round(seconds / size)}{unit}"


def say(text: str) -> None:
    """Progress goes to stderr. A closed terminal must not stop a cleanup."""
    from testbed.core import secrets

    with suppress(OSError):
        print(f"{secrets.redacted(text)}\n", end="", file=sys.stderr, flush=True)  # one write, for threads


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def fail_if(problems: list[str]) -> None:
    if problems:
        raise Failure("\n".join(problems))
