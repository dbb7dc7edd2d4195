"""The `testbed` command. Each verb imports what it needs when it runs, so that --help and completion stay quick."""

import gc
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from testbed import __version__
from testbed.cli import diff, environments, housekeeping, init, live, review
from testbed.cli.options import say
from testbed.core.errors import Failure
from testbed.lifecycle.signals import Interrupted

# Each job's verbs, by their examples.
JOBS = {
    "Get started": ["init", "doctor cpu-kai"],
    "Run tests": [
        "run cpu-kai --source . -- make test-e2e",
        "up sim-kai --set workers=2",
        "watch sim-kai --source .",
        "env sim-kai",
        "reset sim-kai",
        "stop sim-kai",
        "down sim-kai",
    ],
    "Test upgrades and faults": ["upgrade my-project", "fail sim-dra --node control-plane --gpu 0", "heal sim-dra"],
    "See what is going on": ["ls", "status sim-kai", "logs sim-kai trainer --follow", "diagnose sim-kai --output logs"],
    "Review a change, with no cluster": [
        "render gpu-kai",
        "diff --base origin/main --source .",
        "check --source .",
        "matrix trainer --changed origin/main",
    ],
    "Look after the machine, and CI": [
        "build cpu-kai --source . --output builds",
        "sweep --dry-run",
        "mirror offline cpu-kai",
    ],
}


def _example(words: str) -> str:
    return f'eval "$(testbed {words})"' if words.startswith("env ") else f"testbed {words}"


class _Verbs(TyperGroup):
    def __init__(self, **attributes: Any) -> None:
        super().__init__(**attributes)
        for words in (words for examples in JOBS.values() for words in examples):
            self.commands[words.split()[0]].epilog = f"\b\nExample: {_example(words)}"

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, examples in JOBS.items():
            with formatter.section(job):
                for words in examples:
                    verb = words.split()[0]
                    summary = self.commands[verb].get_short_help_str(limit=200)
                    formatter.write_dl([(verb.ljust(width), summary), ("".ljust(width), f"$ {_example(words)}")])


app = typer.Typer(
    cls=_Verbs,
    help="Throw-away Kubernetes test environments. Exit status 2: the input was refused, and nothing was made.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for module in (environments, live, review, diff, init, housekeeping):
    app.add_typer(module.verbs)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"testbed {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(100_000)  # imports and plans make many objects, and little garbage
    sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")  # type: ignore[union-attr]
    try:
        app(prog_name="testbed")
    except (Failure, Interrupted) as error:
        say(f"error: {error}")
        sys.exit(error.status)
    except OSError as error:
        say(f"error: {error}")
        sys.exit(1)
