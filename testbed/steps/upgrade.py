"""`up` lays a part's upgrade aside, with its built images filled in. `testbed upgrade` carries it out."""

from dataclasses import dataclass

from testbed.core.data import Data
from testbed.objects.upgrade import upgrade
from testbed.state import files
from testbed.steps.context import Step
from testbed.steps.task import Task


@dataclass(frozen=True)
class Stage(Task):
    tasks: list[Data]

    def run(self, step: Step) -> None:
        files.write(step.environment.folder / f"upgrade-{step.part}.json", self.tasks)


@dataclass(frozen=True)
class Upgrade(Task):
    objects: list[Data]
    chart: Data | None

    def run(self, step: Step) -> None:
        upgrade(step, step.inventory, self.objects, self.chart)
