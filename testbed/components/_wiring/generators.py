"""An add-on's commands that come `before` it. They write what the plan reads, so they run before there is one."""

from pathlib import Path

import pulumi

from testbed.clients import commands, shell
from testbed.config.addons import Addon
from testbed.core.data import digest, with_variables
from testbed.core.errors import NOTE, Failure, Refusal
from testbed.state.environment import Environment


def run(environment: Environment, addons: list[Addon], timeout: int) -> dict[str, str]:
    """Returns the digest of each one's inputs, as it left them."""
    done = {}
    for addon, command in ((each, one) for each in addons for one in each.commands if one.when == "before"):
        from testbed.sources.build_inputs import digest_of

        if pulumi.runtime.is_dry_run():
            break
        words, folder = with_variables(command.run, addon.variables), Path(command.dir)
        key, is_whole = digest(words, folder, addon.variables), all(Path(one).exists() for one in addon.paths)
        if not (
            command.inputs and is_whole and environment.record.generated.get(key) == digest_of(folder, command.inputs)
        ):
            pulumi.warn(f"{NOTE}{addon.name}: running `{' '.join(words)}`.")
            # There may be no cluster yet, and the user's own must not be reached in its place.
            env = shell.environ(addon.variables | addon.env | {"KUBECONFIG": str(environment.kubeconfig)})
            try:
                commands.run(words, command.dir, env, command.timeout or timeout)
            except Failure as error:
                raise Refusal(f"Add-on {addon.name}: {error}") from None
        done[key] = digest_of(folder, command.inputs) if command.inputs else ""
    return done
