"""An add-on's own programs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from testbed.core.data import digest
from testbed.steps.task import Task

if TYPE_CHECKING:
    from testbed.steps.context import Step


@dataclass(frozen=True)
class RunCommand(Task):
    words: list[str]
    folder: str
    variables: dict[str, str]
    timeout: int | None
    # Their digest. Without any, it runs whenever its step does.
    inputs: str

    def run(self, step: "Step") -> None:
        key, inputs = digest(self.words, self.folder), digest(self.inputs, self.variables)
        if not self.inputs or step.inventory.commands.get(key) != inputs:
            step.run(self.words, self.folder, self.variables, self.timeout or step.timeout)
            step.inventory.commands[key] = inputs
            step.save()
