"""status, logs, stop, reset, upgrade, fail and heal."""

import json
import shlex
import time
from dataclasses import asdict
from typing import Annotated

import typer

from testbed.cli import environments, options
from testbed.cli.options import Folder, Json, Stack, say, table
from testbed.core.errors import Refusal

verbs = typer.Typer()


@verbs.command()
def status(stack: Stack = "cpu-default", folder: Folder = None, as_json: Json = False) -> None:
    """Show each part's health, what has drifted, and the time left. It exits with 1 if anything is wrong."""
    from testbed.core import secrets
    from testbed.lifecycle import status
    from testbed.lifecycle.down import exists
    from testbed.state import instance

    environment = instance.environment_of(stack)
    found = (
        status.of(environment) if exists(environment) else status.Status(stack, environment.cluster, False, None, [])
    )
    left = found.expires and max(0, round(found.expires - time.time()))
    if as_json:
        print(secrets.redacted(json.dumps(asdict(found) | {"seconds_left": left}, indent=2)))
    elif not found.parts:
        print(f"{stack} is not up. `testbed ls` lists what is.")
    else:
        rows = [[part.name, part.health, "; ".join([*part.problems, *part.drift])] for part in found.parts]
        verdict = "is healthy" if found.healthy else f"needs `testbed up {shlex.quote(found.name)}`"
        expiry = "" if left is None else f" It expires in {options.duration(left)}." if left else " It has expired."
        print(secrets.redacted(f"{table([['PART', 'HEALTH', ''], *rows])}\n\n{found.name} {verdict}.{expiry}"))
    raise typer.Exit(not found.healthy)


@verbs.command()
def logs(
    stack: Stack,
    part: Annotated[str | None, typer.Argument(help="A part, as `status` lists them; all by default.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing, from new pods too.")] = False,
    previous: Annotated[bool, typer.Option("--previous", "-p", help="From before each container's restart.")] = False,
    folder: Folder = None,
) -> None:
    """Print the controllers' logs, each line under its part, pod and container."""
    from testbed.lifecycle import logs

    if follow and previous:
        raise Refusal("Give --follow or --previous, not both.")
    logs.show(options.live(stack), part, follow, previous, lambda line: print(f"{line}\n", end="", flush=True))


@verbs.command()
def stop(stack: Stack, folder: Folder = None) -> None:
    """Free the machine's CPU and memory, and keep all that the cluster holds. `up` resumes it."""
    from testbed import clusters
    from testbed.lifecycle import signals
    from testbed.state import locks

    environment = options.live(stack)
    with signals.interruptible(), locks.held(environment, "stop"):
        locks.refuse_if_pulumi_runs(environment)
        clusters.of(environment).stop()
    say(f"{stack} is stopped. Resume it with `testbed up {shlex.quote(stack)}`.")


@verbs.command()
def reset(stack: Stack, folder: Folder = None) -> None:
    """Remove all that was made in the cluster since `up`, and mend the rest."""
    from testbed.lifecycle import reset

    found = options.find(stack, None, None, None, folder)
    options.live(found.name)
    environments.make_ready(found, "reset", reset.afresh)


@verbs.command()
def upgrade(stack: Stack = "cpu-default", folder: Folder = None) -> None:
    """Move from `upgradeFrom` to the stack's own source as a user would, and prove the result."""
    from testbed.lifecycle import signals
    from testbed.lifecycle.upgrade import upgrade

    with signals.interruptible():
        restarted = upgrade(options.live(stack), say)
    print(
        f"{stack} is upgraded. " + ("These restarted:" if restarted else "Nothing restarted."), *restarted, sep="\n  "
    )


@verbs.command()
def fail(
    node: Annotated[str, typer.Option(metavar="NAME", help="A real or a fake node, such as worker2 or kwok-node-3.")],
    stack: Stack = "cpu-default",
    gpu: Annotated[int | None, typer.Option(metavar="NUMBER", help="Take only this simulated GPU away.")] = None,
    evict: Annotated[bool, typer.Option(help="Have the node's pods evicted now, and not after five minutes.")] = True,
    folder: Folder = None,
) -> None:
    """Make a node NotReady, or take one of its simulated GPUs away."""
    from testbed import clusters
    from testbed.clusters import faults

    cluster = clusters.of(options.live(stack))
    say(f"The {faults.fail(cluster, cluster.session(say), node, gpu, evict)} has failed. `testbed heal` gives it back.")


@verbs.command()
def heal(stack: Stack = "cpu-default", folder: Folder = None) -> None:
    """Give back what `fail` has taken away."""
    from testbed import clusters
    from testbed.clusters import faults

    cluster = clusters.of(options.live(stack))
    if cluster.is_shared:
        raise Refusal(f"{stack} has `cluster: existing`, whose nodes testbed never touches.")
    healed = faults.heal(cluster, cluster.session(say))
    say(f"Healed: {', '.join(map(str, healed))}." if healed else "Nothing has been failed.")
