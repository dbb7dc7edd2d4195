"""Tasks may hold Secrets, and are too big for Pulumi's state. The program hands them to their step through a pipe."""

import atexit
import json
import os
import threading
from contextlib import suppress
from pathlib import Path

from testbed.core import secrets
from testbed.core.data import Data, digest
from testbed.state.environment import Environment

# The variable that tells a step which environment and part it works on. Its input is the name of its pipe.
ORDER = "STEP_ORDER"


def _write(pipe: Path, content: object) -> None:
    with suppress(OSError), pipe.open("w") as reader:  # opening waits for the step
        reader.write(json.dumps(content))


def offer(environment: Environment, tasks: list[Data], reasons: object, is_preview: bool) -> str:
    """Returns the pipe's name: a digest, by which Pulumi sees a change. Nothing reaches a disk."""
    pipe = environment.folder / "pipes" / digest(tasks, reasons)
    if not is_preview:
        pipe.parent.mkdir(mode=0o700, exist_ok=True)
        pipe.unlink(missing_ok=True)
        os.mkfifo(pipe, 0o600)
        atexit.register(pipe.unlink, missing_ok=True)
        threading.Thread(target=_write, args=(pipe, {"tasks": tasks, "secrets": secrets.known()}), daemon=True).start()
    return pipe.name


def receive(environment: Environment, pipe: str) -> list[Data]:
    content = json.loads((environment.folder / "pipes" / pipe).read_bytes())
    secrets.learn(content["secrets"])
    return list(content["tasks"])
