"""A task is flat data that can run itself. The catalog writes tasks, so one has effects only through its step."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from testbed.core.data import Data

if TYPE_CHECKING:
    from testbed.steps.context import Step


@dataclass(frozen=True)
class Task:
    def run(self, step: "Step") -> str | None:
        """Must be safe to repeat. What it returns is the step's output."""
        raise NotImplementedError

    def encoded(self) -> Data:
        return {"task": f"{type(self).__module__.rpartition('.')[2]}.{type(self).__name__}", **vars(self)}

    @staticmethod
    def decoded(data: Data) -> "Task":
        module, name = data["task"].split(".")
        kind: type[Task] = getattr(import_module(f"{__package__}.{module}"), name)
        return kind(**{key: value for key, value in data.items() if key != "task"})
