"""An add-on's commands that come `before` it. They write what the plan reads, so they run before there is one."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path

from testbed.clients import commands, shell
from testbed.config.addons import Addon, Command
from testbed.core.data import digest, with_variables
from testbed.core.errors import Failure, Refusal
from testbed.sources.build_inputs import digest_of


def _all(addons: list[Addon]) -> Iterator[tuple[str, Addon, Command]]:
    for addon in addons:
        for command in (one for one in addon.commands if one.when == "before"):
            yield (
                digest(with_variables(command.run, addon.variables), Path(command.dir), addon.variables),
                addon,
                command,
            )


def _inputs(command: Command) -> str:
    return digest_of(Path(command.dir), command.inputs) if command.inputs else ""


def _is_due(addon: Addon, command: Command, last_inputs: str | None) -> bool:
    return not (command.inputs and all(Path(one).exists() for one in addon.paths) and last_inputs == _inputs(command))


def are_due(addons: list[Addon], before: dict[str, str]) -> bool:
    return any(_is_due(addon, command, before.get(key)) for key, addon, command in _all(addons))


def run(
    addons: list[Addon], timeout: int, before: dict[str, str], kubeconfig: Path, say: Callable[[str], None]
) -> dict[str, str]:
    """Returns the digest of each one's inputs, as it left them, and drops from `before` those that it runs.

    There may be no cluster at `kubeconfig` yet.
    """
    done = {}
    for key, addon, command in _all(addons):
        if _is_due(addon, command, before.get(key)):
            before.pop(key, None)  # its output is about to be that of other inputs
            words = with_variables(command.run, addon.variables)
            say(f"{addon.name}: running `{shlex.join(words)}`.")
            env = shell.environ(addon.variables | addon.env | {"KUBECONFIG": str(kubeconfig)})
            try:
                commands.run(words, command.dir, env, command.timeout or timeout)
            except Failure as error:
                raise Refusal(f"Add-on {addon.name}: {error}") from None
        done[key] = before.get(key) or _inputs(command)
    return done
