"""An add-on's commands that come `before` it. They write what the plan reads, so they run before there is one."""

import shlex
from collections.abc import Callable
from pathlib import Path

from testbed.clients import commands, shell
from testbed.config.addons import Addon
from testbed.core.data import digest, with_variables
from testbed.core.errors import Failure, Refusal


def run(
    addons: list[Addon], timeout: int, before: dict[str, str], kubeconfig: Path, say: Callable[[str], None]
) -> dict[str, str]:
    """Returns the digest of each one's inputs, as it left them, and drops from `before` those that it runs.

    There may be no cluster at `kubeconfig` yet.
    """
    done = {}
    for addon, command in ((each, one) for each in addons for one in each.commands if one.when == "before"):
        from testbed.sources.build_inputs import digest_of

        words, folder = with_variables(command.run, addon.variables), Path(command.dir)
        key, is_whole = digest(words, folder, addon.variables), all(Path(one).exists() for one in addon.paths)
        if not (command.inputs and is_whole and before.get(key) == digest_of(folder, command.inputs)):
            before.pop(key, None)  # its output is about to be that of other inputs
            say(f"{addon.name}: running `{shlex.join(words)}`.")
            env = shell.environ(addon.variables | addon.env | {"KUBECONFIG": str(kubeconfig)})
            try:
                commands.run(words, command.dir, env, command.timeout or timeout)
            except Failure as error:
                raise Refusal(f"Add-on {addon.name}: {error}") from None
        done[key] = digest_of(folder, command.inputs) if command.inputs else ""
    return done
