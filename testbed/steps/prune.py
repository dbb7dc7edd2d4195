"""Stored Pulumi states name this task, so it must keep its name."""

from dataclasses import dataclass

from testbed.objects.prune import prune
from testbed.steps.context import Step
from testbed.steps.task import Task


@dataclass(frozen=True)
class Prune(Task):
    """Pulumi runs it last, when every other part has had its say."""

    def run(self, step: Step) -> None:
        prune(step, step.part)
