"""An environment remembers the stack that it was made from, so that a later `up` means the same."""

import os
from collections.abc import Sequence
from pathlib import Path

from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core import yamlfile
from testbed.core.data import Data
from testbed.core.errors import Refusal, suggestion
from testbed.core.home import home
from testbed.state.environment import Environment
from testbed.state.records import Instance

# How the command tells the program which stack it means, and the namespace of that stack's secret values.
VARIABLE, CONFIG = "TESTBED_ORDERED", "testbed-command"
# How it passes `--replace` on.
CONSENT = "TESTBED_ORDERED_REPLACE"


def find(stack: str, name: str | None = None, assignments: Sequence[str] = (), own: Path | None = None) -> Stack:
    """A stack or a live instance, with what it remembers. `name` makes another instance of it."""
    stack, name = stack.strip(), (stack if name is None else name).strip()
    live, named = (Environment.named(one).record.instance for one in (name, stack))
    origin = named or live
    folder = own or os.environ.get("TESTBED_STACKS") or (origin and origin.stacks)
    if origin and origin.stacks and folder and origin.base not in stacks.files(Path(folder)):  # it is another project's
        folder = origin.stacks
    available = stacks.files(Path(folder) if folder else None)
    base = origin.base if origin and stack not in available else stack
    if base not in available or (stack != base and not named):
        raise Refusal(f"There is no stack or live instance named {stack!r}. {suggestion(stack, available)}")
    if name != base and name in available:
        raise Refusal(f"--name {name} is the name of another stack. Choose a name of your own.")
    if live and live.base != base:
        raise Refusal(f"{name} is a live instance of {live.base}. Take it down, or choose another name.")
    remembered = live or (origin if stack != base else None)
    overrides = stacks.overrides(remembered.overrides if remembered else {}, assignments)
    return Stack(live.name if live else name, base, str(Path(folder).resolve()) if folder else None, overrides)


def described(stack: Stack) -> Data:
    return {"name": stack.name, "base": stack.base, "stacks": stack.stacks, "overrides": stack.overrides}


def config(stack: Stack) -> Data:
    """A stack file for Pulumi with nothing but the stack's secret values, which only Pulumi can decrypt."""
    if not (stack.ciphers and stack.file):
        return {}
    head = {key: value for key, value in yamlfile.mapping(stack.file).items() if key not in ("config", "environment")}
    return head | {"config": {f"{CONFIG}:secrets": {key: {"secure": text} for key, text in stack.ciphers.items()}}}


def _project(stack: Stack) -> str:
    file = stack.file or (stack.config and stack.config[0])
    return "" if not file or file in stacks.files().values() else str(file.parent.resolve())


def remember(stack: Stack) -> None:
    """The program does this once its guard is recorded: refused settings are forgotten, and a kill leaves nothing."""
    with Environment.named(stack.name).changing() as record:
        record.project = _project(stack)
        if VARIABLE in os.environ:
            record.instance = Instance(**described(stack))


def refuse_if_another_projects(name: str, project: str, addons: Sequence[str] = ()) -> None:
    """A folder that has gone has moved here, unless the two stacks have no add-on in common."""
    environment = Environment.named(name)
    record = environment.readable_record
    if record.project in ("", project) or not environment.phase.is_claimed:
        return
    base = record.instance.base if record.instance else name
    is_still_there = any(Path(record.project).glob(f"Pulumi.{base}.y*ml"))
    is_elsewhere = not project or any(Path(project).glob(f"Pulumi.{base}.y*ml"))  # or it is no project's claim
    if (is_still_there and is_elsewhere) or (addons and record.parts and set(addons).isdisjoint(record.parts)):
        raise Refusal(
            f"{name} is up for another project, whose stacks are in {record.project}. Give this one a name of its own "
            f"with --name, or take that one down with `testbed down {name} --stacks {record.project}`."
        )


def refuse_a_takeover(stack: Stack) -> None:
    """An `up` would prune all that the other project has there."""
    refuse_if_another_projects(stack.name, _project(stack), [addon.name for addon in stack.settings.addons])


def environment_of(name: str) -> Environment:
    """That of a stack, of an instance, or of a cluster in somebody's own program, as `ls` names it."""
    named = Environment.named(name)
    for folder in home().glob("environments/tb-*") if not named.folder.exists() else []:
        stack = Environment(name, folder.name, home()).readable_record.stack
        if name in (folder.name, stack):
            return Environment(stack or name, folder.name, home())
    return named
