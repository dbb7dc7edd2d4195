"""Which stacks a verb is about, and their plans."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from testbed import catalog
from testbed.catalog.model import Plan
from testbed.catalog.planner import Planner
from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core.errors import Missing, Refusal, TooOld
from testbed.core.home import PROJECT
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader

Result = TypeVar("Result")


def plan_of(stack: Stack, mirror: Mirror | None = None, is_upgraded: bool = False) -> Plan:
    planner = Planner(stack.settings, Reader(mirror or Mirror(), stack.settings.kubernetes))
    planner.is_upgraded = is_upgraded
    return planner.whole()


def each(
    chosen: list[Stack], use: Callable[[Stack], Result], are_named: bool, tell: Callable[[str], None]
) -> list[Result]:
    """Unless it was named, a shipped stack that this mirror or this Kubernetes cannot serve is left out."""
    results, errors = [], []
    for stack in chosen:
        try:
            results.append(use(stack))
        except (Missing, TooOld) as error:
            if are_named or not (stack.file and stack.file.parent == PROJECT / "stacks"):
                raise
            errors.append((stack, error))
    if errors and not results:
        raise errors[0][1]
    for stack, cause in errors:
        reason = f"The mirror lacks {cause.things[0]}." if isinstance(cause, Missing) else cause
        tell(f"{stack.name} is left out. {reason}")
    return results


def select(names: Sequence[str], assignments: Sequence[str], folder: Path | None) -> list[Stack]:
    """The named stacks. With none named: all in the folder, or all shipped, that fit the checkout if there is one."""
    if names:
        return [Stack.fresh(name, assignments, folder) for name in names]
    listed = [name for name, file in stacks.files(folder).items() if not folder or file.parent == folder]
    if not (chosen := list(filter(_fits, (Stack.fresh(name, assignments, folder) for name in listed)))):
        raise Refusal("No stack fits. Name one, or check --source and --stacks.")
    return chosen


def _fits(stack: Stack) -> bool:
    given = stack.given
    source, workload = Path(str(given.get("source", ""))), catalog.workload(given.get("workload", "trainer"))
    return (
        not source.is_absolute()
        or not source.is_dir()
        or any((source / landmark).exists() for landmark in workload.landmarks)
    )
