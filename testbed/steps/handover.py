"""Tasks that hold Secrets, or are too big for Pulumi's state. The program hands them to their step through a pipe."""

import atexit
import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.core import secrets
from testbed.core.data import Data, digest
from testbed.state.environment import Environment
from testbed.steps.context import Step
from testbed.steps.task import Task


@dataclass(frozen=True)
class Handed(Task):
    # It holds the digest of the tasks, which is how Pulumi sees that they have changed.
    pipe: str

    def run(self, step: Step) -> None:
        order = json.loads((step.environment.folder / "pipes" / self.pipe).read_bytes())
        secrets.learn(order["secrets"])
        for task in order["tasks"]:
            Task.decoded(task).run(step)


def _write(pipe: Path, order: object) -> None:
    with suppress(OSError), pipe.open("w") as reader:  # opening waits for the step
        reader.write(json.dumps(order))


def offer(environment: Environment, name: str, encoded: list[Data], is_preview: bool) -> Handed:
    """Nothing is written unless the step runs, and then nothing reaches a disk."""
    pipe = environment.folder / "pipes" / digest(name, encoded)
    if not is_preview:
        pipe.parent.mkdir(mode=0o700, exist_ok=True)
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe, 0o600)
        atexit.register(pipe.unlink, missing_ok=True)
        threading.Thread(
            target=_write, args=(pipe, {"tasks": encoded, "secrets": secrets.known()}), daemon=True
        ).start()
    return Handed(pipe.name)
