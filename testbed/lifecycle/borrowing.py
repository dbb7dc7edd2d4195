"""An environment for a test run: the one that is up, one that is reset and kept, or one that lasts for the run."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from testbed.clients import processes, tools
from testbed.config.stacks import Stack
from testbed.core.data import Data
from testbed.lifecycle import reset
from testbed.lifecycle.run import reused, temporary
from testbed.lifecycle.timeline import Timeline
from testbed.lifecycle.up import bring_up, prepare
from testbed.state import locks, outputs
from testbed.state.environment import Environment


def _update(stack: Stack, environment: Environment, timeline: Timeline, say: Callable[[str], None]) -> bool:
    """Returns whether it is up. Its files may have changed since."""
    if os.environ.get(processes.MARK) == environment.cluster:  # `testbed run` has just done so, and holds the lock
        return True
    with locks.held(environment, "up", waiting=say):
        if is_up := environment.phase.has_cluster and not environment.record.is_temporary:
            prepare(stack)
            bring_up(stack, timeline)
    return is_up


@contextmanager
def borrowed(stack: Stack, reuse: bool, say: Callable[[str], None]) -> Iterator[Data]:
    """Gives its `outputs`, and the `variables` that `testbed run` would export."""
    environment, timeline = Environment.named(stack.name), Timeline.in_lines(say)
    tools.extend_path()
    with ExitStack() as cleanup:
        if reuse:
            cleanup.enter_context(reused(stack, say))
            reset.afresh(stack, timeline)
        elif not _update(stack, environment, timeline, say):
            cleanup.enter_context(temporary(stack, say))
            say(f"bringing {stack.name} up")
            bring_up(stack, timeline)
        yield {"outputs": environment.record.outputs, "variables": outputs.variables(environment)}
