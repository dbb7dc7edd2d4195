"""One step: its tasks, progress on stderr, its result on stdout."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

from testbed import clusters
from testbed.clients.engine import Engine
from testbed.core.data import Data
from testbed.core.errors import CANCELLED, Failure
from testbed.state.environment import Environment
from testbed.steps import handover
from testbed.steps.cluster import Claim
from testbed.steps.context import Step
from testbed.steps.task import Task


def _tie_children_to_us() -> None:
    """Pulumi kills only its direct child. This shell sees our end of the pipe close, and ends the whole group."""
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
    step.say(CANCELLED)
    step.pid_file.unlink(missing_ok=True)
    os.killpg(0, signal.SIGKILL)


def _work(step: Step, order: Data) -> None:
    inline = list(map(Task.decoded, order.get("tasks", [])))
    if not any(isinstance(task, Claim) for task in inline):
        if not step.is_claimed:
            raise Failure(CANCELLED)
        step.pid_file.touch()
        os.environ["TMPDIR"] = str(step.environment.pulse)
        threading.Thread(target=_stop_when_unwanted, args=(step,), daemon=True).start()
    try:
        for task in inline or map(Task.decoded, handover.receive(step.environment, order["pipe"])):
            print(task.run(step) or "", end="", flush=True)
    finally:
        step.pid_file.unlink(missing_ok=True)


def main() -> None:
    _tie_children_to_us()
    given, shared = sys.stdin.read(), os.environ.pop(handover.ORDER, "")
    order = json.loads(shared) | {"pipe": given} if shared else json.loads(given)
    environment = Environment(order["stack"], order["cluster"], Path(order["home"]))
    os.environ["TESTBED_HOME"] = order["home"]
    os.environ["PATH"] = os.pathsep.join([str(environment.home / "bin"), os.environ["PATH"]])
    step = Step(
        clusters.of(environment, Engine(**order["engine"])), order["generation"], order["timeout"], order["part"]
    )
    try:
        # What was to be deleted from an earlier cluster has gone with it.
        if sys.argv[1] != "delete" or step.is_claimed:
            _work(step, order)
    except Exception as error:
        step.fail(order["name"], str(error) if isinstance(error, Failure) else traceback.format_exc())
        os._exit(1)
    os._exit(0)  # without waiting for threads


if __name__ == "__main__":
    main()
