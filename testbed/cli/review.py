"""render, check and matrix. None needs a container engine, a state or a secret."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from testbed.cli import options
from testbed.cli.options import Folder, Json, Set, Source, Stack, Stacks, say

verbs = typer.Typer()


@verbs.command()
def render(stack: Stack = "cpu-default", set_: Set = None, source: Source = None, folder: Folder = None) -> None:
    """Print every object of a stack as YAML, its charts rendered."""
    from testbed.review.planning import plan_of
    from testbed.review.render import stream
    from testbed.sources.build_inputs import fingerprint

    plan = plan_of(options.find(stack, None, set_, source, folder))
    for build in plan.builds:
        fingerprint(build)  # refuses a missing Dockerfile
    for note in plan.notes:
        say(f"note: {note}")
    sys.stdout.writelines(stream(plan))


@verbs.command()
def check(
    stacks: Stacks = None, set_: Set = None, source: Source = None, folder: Folder = None, as_json: Json = False
) -> None:
    """Validate every object of the stacks against a real API server, with no cluster."""
    from testbed.lifecycle import signals
    from testbed.review.check import check
    from testbed.review.planning import select

    with signals.interruptible():
        chosen = select(stacks or [], options.assignments(set_, source), folder)
        verdicts = list(check(chosen, bool(stacks), lambda text: say(f"note: {text}")))
    if as_json:
        print(json.dumps([asdict(verdict) for verdict in verdicts], indent=2))
    for verdict in [] if as_json else verdicts:
        outcome = (
            f"{len(verdict.faults)} of {verdict.objects} objects refused"
            if verdict.faults
            else f"{verdict.objects} objects accepted"
        )
        print(
            f"{verdict.stack}: {outcome}",
            *(f"{one.file}: {one.object}: {one.message}" for one in verdict.faults),
            sep="\n  ",
        )
    raise typer.Exit(any(verdict.faults for verdict in verdicts))


@verbs.command()
def matrix(
    suites: Annotated[
        str, typer.Argument(help="A suites file, or a shipped one: trainer, grove, inference.")
    ] = "trainer",
    changed: Annotated[
        str | None, typer.Option(metavar="REF", help="Keep the rows that changes since REF reach.")
    ] = None,
    nightly: Annotated[bool, typer.Option("--nightly", help="Every suite on every capable stack and version.")] = False,
    hosted_only: Annotated[bool, typer.Option("--hosted-only", help="Leave out self-hosted runners' rows.")] = False,
    folder: Folder = None,
) -> None:
    """Print GitHub's matrix, as JSON, for a suites file."""
    from testbed.ci.matrix import rows
    from testbed.ci.suites import Suites
    from testbed.clients import git
    from testbed.core.home import PROJECT

    shipped = {path.stem: path for path in PROJECT.glob("suites/*.yaml")}
    file = Suites.read(shipped.get(suites, Path(suites)))
    paths = git.changed(git.top(Path.cwd()), changed) if changed else None
    found = rows(file, folder, paths, nightly, hosted_only, lambda text: say(f"note: {text}"))
    print(json.dumps({"include": found}))
