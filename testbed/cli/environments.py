"""up, watch, down, run and env."""

import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli import options
from testbed.cli.options import Builds, Folder, Name, NamedStack, OptionalStack, Replace, Set, Source, Stack, say
from testbed.core.errors import Failure, Refusal

if TYPE_CHECKING:
    from testbed.config import stacks
    from testbed.lifecycle.timeline import Timeline
    from testbed.state.environment import Environment

verbs = typer.Typer()


def make_ready(
    found: "stacks.Stack", verb: str, how: Callable[["stacks.Stack", "Timeline"], None], replace: bool = False
) -> "Timeline":
    from testbed.cli import progress
    from testbed.lifecycle import signals
    from testbed.lifecycle.up import prepare
    from testbed.state import locks
    from testbed.state.environment import Environment

    known_as = shlex.quote(found.name)
    with signals.interruptible(found.settings.timeout), locks.held(Environment.named(found.name), verb):
        prepare(found, replace)
        try:
            with progress.shown() as steps:
                how(found, steps)
        except Refusal:
            raise
        except (Failure, signals.Interrupted) as error:
            say(f"error: {error}\n\nLook with `testbed diagnose {known_as}`; remove it with `testbed down {known_as}`.")
            raise typer.Exit(error.status) from None
    say(f"\n{found.name} is ready ({f'{steps.now():.0f} s' if steps.spans else 'no change'}).")
    return steps


@verbs.command()
def up(
    stack: Stack = "cpu-default",
    name: Name = None,
    set_: Set = None,
    source: Source = None,
    folder: Folder = None,
    replace: Replace = False,
    builds: Builds = None,
    timeline: Annotated[
        bool, typer.Option("--timeline", help="Show the steps in time, and the critical path.")
    ] = False,
) -> None:
    """Bring an environment up, or update, resume or mend it, and prove that it works."""
    from testbed.cli import progress
    from testbed.lifecycle import consent
    from testbed.lifecycle.up import bring_up

    found = options.find(stack, name, set_, source, folder)
    try:
        steps = make_ready(found, "up", partial(bring_up, replace=replace), replace)
    except Refusal as refusal:
        if not (consent.ADVICE in str(refusal) and sys.stdin.isatty() and sys.stderr.isatty()):
            raise
        say(str(refusal).partition(consent.ADVICE)[0])
        if not typer.confirm("Make it anew?", err=True):
            raise Refusal(f"{found.name} is as it was. {consent.ADVICE}") from None
        steps = make_ready(found, "up", partial(bring_up, replace=True))
    known_as = shlex.quote(found.name)
    say(f'  Use it:     eval "$(testbed env {known_as})"; kubectl get pods -A\n  Remove it:  testbed down {known_as}')
    if timeline:
        print(progress.chart(list(steps.spans.values())))


@verbs.command()
def watch(
    stack: Stack = "cpu-default", name: Name = None, set_: Set = None, source: Source = None, folder: Folder = None
) -> None:
    """Run `up` now, and after each edit to the stack's inputs, until Ctrl-C. The environment stays."""
    from testbed.lifecycle import watch
    from testbed.lifecycle.up import bring_up

    seen, noise = dict[str, str](), watch.Noise()
    now = watch.places(options.find(stack, name, set_, source, folder))
    if not now:
        raise Refusal("This stack has no file to watch. Give --source, or a stack of your own.")
    while watched := now:
        for changed in filterfalse(noise.covers, watch.edits(watched, seen)):
            steps = None
            if changed:
                say(f"\n{os.path.relpath(changed[0])}{f' and {len(changed) - 1} more' if changed[1:] else ''} changed.")
            try:
                now = watch.places(found := options.find(stack, name, set_, source, folder))
                if now != watched:
                    break
                steps = make_ready(found, "watch", bring_up)
            except Failure as error:
                say(f"error: {error}")
            except typer.Exit as ended:
                if ended.exit_code > 128:  # a signal
                    raise
            say("Watching for edits. Ctrl-C ends that, and leaves the environment up.")
            noise.learn(changed, bool(steps and steps.spans))


@verbs.command()
def down(
    stack: NamedStack = None,
    name: Name = None,
    folder: Folder = None,
    purge: Annotated[
        bool,
        typer.Option(
            "--purge", help="In an existing cluster, also remove what others have in our namespaces and CRDs."
        ),
    ] = False,
) -> None:
    """Remove an environment, whatever state it is in, and check that nothing is left."""
    from testbed.config import stacks
    from testbed.lifecycle import signals
    from testbed.lifecycle.down import exists, tear_down
    from testbed.state import instance, left, locks

    if stack is None and name is None and (current := os.environ.get(options.CURRENT)):
        raise Refusal(f"Name what to remove, as in `testbed down {shlex.quote(current)}`.")
    stack = "cpu-default" if stack is None else stack
    name = stack if name is None else name  # an empty one, as from an unset variable, must not mean the stack
    # No setting is read, so that a broken stack file cannot block a cleanup.
    environment, has_a_file = instance.environment_of(name), True
    with suppress(Failure, OSError):
        has_a_file = environment.stack in stacks.files(folder if folder and folder.is_dir() else None)
    if folder:
        instance.refuse_if_another_projects(name, str(folder.resolve()))
    with signals.interruptible(), locks.held(environment, "down"):
        signals.shield()
        found = exists(environment) or left.of(environment)
        tear_down(environment, has_a_file, say, purge)
    say(f"{name} is gone." if found else f"{name} is not up. `testbed ls` lists what is.")


def _command_status(environment: "Environment", command: list[str]) -> int:
    from testbed.clients import processes, shell
    from testbed.state import outputs

    env = shell.environ(outputs.variables(environment) | {processes.MARK: environment.cluster})
    try:
        status = processes.run_to_its_end(command, env)
    except OSError as error:
        say(f"error: Cannot run {command[0]}: {error.strerror}.")
        return 127 if isinstance(error, FileNotFoundError) else 126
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
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Reset the environment first, and keep it until its ttl.")
    ] = False,
    replace: Replace = False,
    builds: Builds = None,
    needs: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="Refuse a machine without these cpus, memory, disk, programs, variables or files."
        ),
    ] = None,
    diagnostics: Annotated[Path, typer.Option(metavar="DIR", help="Where a failure's evidence goes.")] = Path(
        "testbed-diagnostics"
    ),
) -> None:
    """Run a command in an environment, which is taken down unless it was up before. Returns the command's status."""
    import shutil

    from testbed.ci.needs import refuse_if_lacking
    from testbed.cli import housekeeping, progress
    from testbed.clients import tools
    from testbed.lifecycle import reset, signals
    from testbed.lifecycle.run import reused, temporary
    from testbed.lifecycle.up import bring_up
    from testbed.state.environment import Environment

    found = options.find(stack, name, set_, source, folder)
    environment, status = Environment.named(found.name), 0
    tools.extend_path()
    if command[0] not in ("kubectl", "helm") and not shutil.which(command[0]):
        raise Refusal(f"The command {command[0]!r} is not an executable program. For shell syntax, use: -- sh -c '...'")
    refuse_if_lacking(needs or [], found.settings)
    lend = reused if reuse else temporary
    try:
        with (
            signals.interruptible(found.settings.timeout),
            lend(found, lambda text: say(f"note: {text}"), replace) as tenancy,
        ):
            is_cancelled = False
            try:
                with progress.shown() as steps:
                    reset.afresh(found, steps) if reuse else bring_up(found, steps, replace or not tenancy.keep)
                status = _command_status(environment, command)
                cause = f"The command ended with status {status}."
                signals.shield()
            except Refusal:
                signals.shield()
                raise
            except (Failure, signals.Interrupted) as error:
                signals.shield()
                status, cause = error.status, str(error)
                is_cancelled = isinstance(error, signals.Interrupted) and not error.timed_out
                say(f"error: {cause}")
            if status and not is_cancelled:  # a cancelled job has ten seconds, and they go to the cleanup
                tenancy.keep |= keep
                housekeeping.write_diagnostics(environment, diagnostics, cause)
            say(f"Keeping {found.name} until its ttl." if tenancy.keep else f"Removing {found.name}.")
    except Failure as error:
        say(f"error: {error}")
        status = status or error.status
    raise typer.Exit(status)


@verbs.command()
def env(stack: OptionalStack = None, folder: Folder = None) -> None:
    """Print the variables for plain pulumi, and with a stack, its KUBECONFIG and outputs. Use it with eval."""
    from testbed.clients import pulumi
    from testbed.config import stacks
    from testbed.core.home import PROJECT
    from testbed.sources import releases
    from testbed.state import instance, outputs
    from testbed.state.environment import Environment

    environment = instance.environment_of(stack) if stack else None
    if stack and environment and not environment.folder.exists():
        instance.find(stack, own=folder)  # it refuses a name that is no stack's
    if environment and folder:
        instance.refuse_if_another_projects(environment.stack, str(folder.resolve()))
    releases.ensure_pulumi()
    releases.ensure("kubectl")
    pulumi.create_stacks(Environment.named(name).state for name in stacks.files(folder))
    variables = pulumi.variables() | {"TESTBED_PROJECT": str(PROJECT), "PATH": os.environ["PATH"]}
    variables |= {"TESTBED_STACKS": str(folder.resolve())} if folder else {}
    if environment:
        variables |= outputs.variables(environment)
        if not environment.phase.has_cluster:
            say(f"note: {stack} has no cluster, so its KUBECONFIG does not work until `testbed up` succeeds.")
    sys.stdout.writelines(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
