"""init."""

from pathlib import Path
from typing import Annotated

import typer

verbs = typer.Typer()


@verbs.command()
def init(checkout: Annotated[Path, typer.Argument(help="The project's top folder.")] = Path()) -> None:
    """Write a stack file and a workflow for your project, from what its checkout holds. It overwrites nothing."""
    from testbed.scaffold import starter

    print(*starter.write(checkout), sep="\n")
