"""init."""

import sys
from pathlib import Path
from typing import Annotated

import typer

verbs = typer.Typer()


def _ask(question: str, answers: list[str]) -> int:
    numbers = [str(number + 1) for number in range(len(answers))]
    typer.echo("\n".join([question, *map("  {}. {}".format, numbers, answers)]), err=True)
    while (given := typer.prompt("Number", default="1", err=True).strip()) not in numbers:
        typer.echo(f"Give a number from 1 to {len(answers)}.", err=True)
    return numbers.index(given)


@verbs.command()
def init(checkout: Annotated[Path, typer.Argument(help="The project's top folder.")] = Path()) -> None:
    """Write a stack file and a workflow for your project, from what its checkout holds. It overwrites nothing."""
    from testbed.scaffold import starter

    print(*starter.write(checkout, _ask if sys.stdin.isatty() and sys.stderr.isatty() else None), sep="\n")
