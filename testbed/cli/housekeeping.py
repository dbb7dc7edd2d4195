"""ls, sweep, doctor, diagnose, mirror and build."""

import json
import time
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from testbed.cli import options
from testbed.cli.options import Folder, Json, OptionalStack, Set, Source, Stack, Stacks, say, table
from testbed.core.errors import Failure, Refusal

if TYPE_CHECKING:
    from testbed.lifecycle.sweep import Entry
    from testbed.state.environment import Environment

verbs = typer.Typer()


def _described(entry: "Entry") -> dict[str, object]:
    facts = {key: getattr(entry, key) for key in ("name", "owner", "created", "expires", "health")}
    return facts | {"cluster": entry.cluster.environment.cluster, "home": str(entry.cluster.environment.home)}


@verbs.command()
def ls(as_json: Json = False) -> None:
    """List every environment on this engine, with its owner, age, expiry and health."""
    from testbed.lifecycle.sweep import entries

    found, now = entries(), time.time()
    if as_json:
        print(json.dumps([_described(entry) for entry in found], indent=2))
        return
    rows = [["NAME", "CLUSTER", "OWNER", "AGE", "EXPIRES", "HEALTH"]]
    for entry in found:
        expires = (
            ""
            if not entry.expires
            else "expired"
            if entry.expires <= now
            else f"in {options.duration(entry.expires - now)}"
        )
        rows.append(
            [
                entry.name,
                entry.cluster.environment.cluster,
                entry.owner,
                options.duration(now - entry.created),
                expires,
                entry.health,
            ]
        )
    print(table(rows) if found else "No environment is up.")


@verbs.command()
def sweep(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be removed.")] = False,
    as_json: Json = False,
) -> None:
    """Remove expired and orphaned environments, old builds and unused caches."""
    from testbed.lifecycle.sweep import entries, remove, tidy

    chosen, problems = [], []
    for entry in (entry for entry in entries() if entry.verdict):
        try:
            going = entry.cluster.belongings() if dry_run else []
            if not (dry_run or remove(entry, say)):
                continue
        except Failure as error:
            problems.append(str(error))
        else:
            chosen.append(_described(entry) | {"reason": entry.verdict} | ({"objects": going} if dry_run else {}))
            done = "Would remove" if dry_run else "Removed"
            say(f"{done} {entry.name} ({entry.cluster.environment.cluster}): {entry.verdict}.")
            for thing in going:
                say(f"  {thing}")
    if not dry_run:
        tidy()
    if as_json:
        print(json.dumps(chosen, indent=2))
    elif not (chosen or problems):
        say("Nothing is expired or orphaned.")
    options.fail_if(problems)


@verbs.command()
def doctor(
    stack: OptionalStack = None, set_: Set = None, source: Source = None, folder: Folder = None, as_json: Json = False
) -> None:
    """Check this machine, and say how to fix each finding. It changes nothing."""
    from testbed.lifecycle import doctor
    from testbed.state.environment import Environment

    found = options.find(stack or "cpu-default", None, set_, source, folder)
    settings = found.settings
    findings = [
        *doctor.machine(settings, doctor.engine_of(Environment.named(found.name), settings)),
        *doctor.programs(settings),
    ]
    rows = [[one.level, one.check, f"{one.found}. {one.fix}" if one.fix else one.found] for one in findings]
    print(json.dumps([asdict(one) for one in findings], indent=2) if as_json else table(rows))
    raise typer.Exit(any(one.level == "error" for one in findings))


def write_diagnostics(environment: "Environment", parent: Path, cause: str = "") -> str:
    from testbed.lifecycle import diagnose

    folder = parent / f"{environment.stack.replace('/', '-')}-{time.strftime('%Y%m%d-%H%M%S')}"
    try:
        summary = diagnose.write(environment, folder, cause)
    except OSError as error:
        raise Failure(f"Cannot write the diagnostics to {folder}: {error.strerror}. Choose another folder.") from None
    say(f"The diagnostics are in {folder}.")
    return summary


@verbs.command()
def diagnose(
    stack: Stack = "cpu-default",
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where the folder goes.")] = Path(
        "testbed-diagnostics"
    ),
) -> None:
    """Write an environment's objects, events, logs, versions and timings, and say the likely cause."""
    print(write_diagnostics(options.live(stack), output), end="")


@verbs.command()
def mirror(
    directory: Annotated[Path, typer.Argument(help="The folder to fill.")],
    stacks: Stacks = None,
    set_: Set = None,
    source: Source = None,
    folder: Folder = None,
    with_tools: Annotated[bool, typer.Option("--tools/--no-tools", help="Include Pulumi, kind and the rest.")] = True,
) -> None:
    """Gather every file, chart, tool and image that the stacks need, for use with no network."""
    import shlex

    from testbed.review.gather import gather
    from testbed.review.planning import select

    gather(select(stacks or [], options.assignments(set_, source), folder), bool(stacks), directory, with_tools, say)
    say(f"Use it with: export TESTBED_MIRROR={shlex.quote(str(directory.resolve()))}")


@verbs.command()
def build(
    stacks: Stacks = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to fill.")] = Path(
        "testbed-builds"
    ),
    rows: Annotated[
        str | None, typer.Option("--matrix", metavar="JSON", help="Build for the rows of `testbed matrix`.")
    ] = None,
    layers: Annotated[
        Path | None, typer.Option("--cache", metavar="DIR", help="Keep BuildKit's layers here between runs.")
    ] = None,
    set_: Set = None,
    source: Source = None,
    folder: Folder = None,
) -> None:
    """Build the stacks' images into a folder, with no cluster, for `up --builds` and `run --builds`."""
    from testbed.config.stacks import Stack
    from testbed.review.planning import select
    from testbed.review.prebuild import prebuild

    given = options.assignments(set_, source)
    try:
        wanted = {(row["stack"], row["set"]): None for row in json.loads(rows)["include"]} if rows else {}
    except (ValueError, LookupError, TypeError):
        raise Refusal("--matrix is not what `testbed matrix` prints. Give it that text.") from None
    chosen = [Stack.fresh(name, [*own.splitlines(), *given], folder) for name, own in wanted]
    chosen += select(stacks or [], given, folder) if stacks or not chosen else []
    prebuild(chosen, bool(stacks or wanted), output, layers, say)
