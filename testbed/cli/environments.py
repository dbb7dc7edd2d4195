"""up, down, run and env."""

import shlex
import subprocess
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli import options
from testbed.cli.options import Folder, Name, OptionalStack, Set, Source, Stack, say
from testbed.errors import Failure, Refusal

if TYPE_CHECKING:
    from testbed.planning import Request

verbs = typer.Typer()


@verbs.command()
def up(
    stack: Stack = "cpu-default",
    name: Name = None,
    set_: Set = None,
    source: Source = None,
    folder: Folder = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Show the steps in time, and the critical path.")
    ] = False,
) -> None:
    """Bring an environment up, or update it, and prove that it works."""
    from testbed.cli import progress
    from testbed.lifecycle import locks, signals
    from testbed.lifecycle.up import bring_up, prepare

    request = options.request(stack, name, set_, source, folder)
    known_as = shlex.quote(request.instance.name)
    with signals.interruptible(request.settings.timeout), locks.held(request.environment, "up"):
        prepare(request)
        try:
            with progress.shown() as steps:
                bring_up(request, steps)
        except (Failure, signals.Interrupted) as error:
            say(f"error: {error}\n\nLook with `testbed diagnose {known_as}`; remove it with `testbed down {known_as}`.")
            raise typer.Exit(error.status) from None
    if timeline:
        print(progress.chart(list(steps.spans.values())))
    say(f"\n{request.instance.name} is ready ({f'{steps.now():.0f} s' if steps.spans else 'no change'}).")
    say(f'  Use it:     eval "$(testbed env {known_as})"; kubectl get pods -A\n  Remove it:  testbed down {known_as}')


@verbs.command()
def down(stack: Stack = "cpu-default", name: Name = None, folder: Folder = None) -> None:
    """Remove an environment, whatever state it is in, and check that nothing is left."""
    from testbed import stacks
    from testbed.home import Environment
    from testbed.lifecycle import locks, signals
    from testbed.lifecycle.down import exists, tear_down

    # No setting is read, so that a broken stack file cannot block a cleanup.
    environment = Environment.named(name or stack)
    known = stacks.files(folder if folder and folder.is_dir() else None)
    with signals.interruptible(), locks.held(environment, "down"):
        signals.shield()
        found = exists(environment)
        tear_down(environment, keep_stack=environment.stack in known)
    say(f"{name or stack} is gone." if found else f"{name or stack} is not up. `testbed ls` lists what is.")


def _command_status(request: "Request", command: list[str]) -> int:
    from testbed.host import outputs, processes, shell

    environment = request.environment
    env = shell.environ(outputs.variables(environment) | {processes.MARK: environment.cluster})
    try:
        process = subprocess.Popen(command, env=env)
    except OSError as error:
        say(f"error: Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
    status = process.wait()
    return status if status >= 0 else 128 - status


@verbs.command()
def run(
    stack: Stack,
    command: Annotated[list[str], typer.Argument(help="The command and its arguments, after --.")],
    name: Name = None,
    set_: Set = None,
    source: Source = None,
    folder: Folder = None,
    keep: Annotated[bool, typer.Option("--keep", help="Keep a failed environment until its ttl.")] = False,
    diagnostics: Annotated[Path, typer.Option(metavar="DIR", help="Where a failure's evidence goes.")] = Path(
        "testbed-diagnostics"
    ),
) -> None:
    """Bring an environment up, run a command in it, and always take it down. Returns the command's status."""
    import shutil

    from testbed.cli import housekeeping, progress
    from testbed.host import tools
    from testbed.lifecycle import signals
    from testbed.lifecycle.run import temporary
    from testbed.lifecycle.up import bring_up

    request = options.request(stack, name, set_, source, folder)
    tools.extend_path()
    if command[0] not in ("kubectl", "helm") and not shutil.which(command[0]):
        raise Refusal(f"The command {command[0]!r} is not an executable program. For shell syntax, use: -- sh -c '...'")
    status = 0
    try:
        with signals.interruptible(request.settings.timeout), temporary(request) as tenancy:
            is_cancelled = False
            try:
                with progress.shown() as steps:
                    bring_up(request, steps)
                status = _command_status(request, command)
                cause = f"The command ended with status {status}."
                signals.shield()
            except (Failure, signals.Interrupted) as error:
                signals.shield()
                status, cause = error.status, str(error)
                is_cancelled = isinstance(error, signals.Interrupted) and not error.timed_out
                say(f"error: {cause}")
            if status and not is_cancelled:  # a cancelled job has ten seconds, and they go to the cleanup
                tenancy.keep = keep
                housekeeping.write_diagnostics(request.environment, diagnostics, cause)
            say(
                f"Keeping {request.instance.name} until its ttl."
                if tenancy.keep
                else f"Removing {request.instance.name}."
            )
    except Failure as error:
        say(f"error: {error}")
        status = status or error.status
    raise typer.Exit(status)


@verbs.command()
def env(stack: OptionalStack = None, folder: Folder = None) -> None:
    """Print the variables for plain pulumi, and with a stack, its KUBECONFIG and outputs. Use it with eval."""
    import os

    from testbed import stacks
    from testbed.home import PROJECT, Environment
    from testbed.host import drift, outputs, pulumi, tools

    environment = stacks.Instance.find(stack, stacks=folder).environment if stack else None
    pulumi.install()
    tools.ensure("kubectl")
    pulumi.create_stacks(map(Environment.named, stacks.files(folder)))
    variables = pulumi.variables() | {"TESTBED_PROJECT": str(PROJECT), "PATH": os.environ["PATH"]}
    variables |= {"TESTBED_STACKS": str(folder.resolve())} if folder else {}
    if environment:
        variables |= outputs.variables(environment)
        if not drift.is_ready(environment):
            say(f"note: {stack} is not ready, so its KUBECONFIG may not work until `testbed up` succeeds.")
    sys.stdout.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
