"""One step: its tasks, progress on stderr, its result on stdout."""

import os
import signal
import subprocess
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from testbed import clusters
from testbed.clients.engine import Engine
from testbed.core.data import Data
from testbed.core.errors import CANCELLED, Failure
from testbed.state.environment import Environment
from testbed.steps.cluster import Claim
from testbed.steps.context import Step
from testbed.steps.task import Task


def _tie_children_to_us() -> None:
    """This shell sees our end of the pipe close, however we end, and ends the whole group."""
    os.setpgid(0, 0)
    theirs, _ours = os.pipe()
    subprocess.Popen(
        ["/bin/sh", "-c", "read _; kill -9 0"], stdin=theirs, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )


def _stop_when_unwanted(step: Step) -> None:
    """Pulumi waits for every running step, even after one has failed; and after SIGKILL it stops none."""
    environment = step.environment
    program = environment.readable_record.last_up.program
    while step.is_claimed and not (record := environment.readable_record).failure and record.last_up.program == program:
        with suppress(OSError):
            os.utime(environment.pulse)
        time.sleep(0.2)
    with suppress(OSError):  # after a kill, nobody may be reading
        step.say(CANCELLED)
    step.pid_file.unlink(missing_ok=True)
    os.killpg(0, signal.SIGKILL)


def _run(step: Step, tasks: list[Task]) -> None:
    if not any(isinstance(task, Claim) for task in tasks):
        if not step.is_claimed:
            raise Failure(CANCELLED)
        step.pid_file.touch()
        os.environ["TMPDIR"] = str(step.environment.pulse)
        threading.Thread(target=_stop_when_unwanted, args=(step,), daemon=True).start()
    try:
        for task in tasks:
            print(task.run(step) or "", end="", flush=True)
    finally:
        step.pid_file.unlink(missing_ok=True)


def work(order: Data, tasks: list[Data], done: Callable[[], None] = lambda: None, is_removal: bool = False) -> NoReturn:
    """It takes this process over, and ends it without waiting for threads."""
    _tie_children_to_us()
    environment = Environment(order["stack"], order["cluster"], Path(order["home"]))
    os.environ["TESTBED_HOME"] = order["home"]
    os.environ["PATH"] = os.pathsep.join([str(environment.home / "bin"), os.environ["PATH"]])
    step = Step(
        clusters.of(environment, Engine(**order["engine"])), order["generation"], order["timeout"], order["part"]
    )
    try:
        # What was to be deleted from an earlier cluster has gone with it.
        if not is_removal or step.is_claimed:
            _run(step, list(map(Task.decoded, tasks)))
    except Exception as error:
        step.fail(order["name"], str(error) if isinstance(error, Failure) else traceback.format_exc())
        os._exit(1)
    done()
    os._exit(0)
