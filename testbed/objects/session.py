"""Work on one environment's objects: the way to its cluster, the rule of what is ours, and one way to wait."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_fixed

from testbed.core import labels, objects
from testbed.core.data import Data
from testbed.core.errors import ApiError, Failure
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.objects import inventory
from testbed.objects.ownership import Ownership
from testbed.state.environment import Environment

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

# An API server may stay silent for this share of a wait's limit.
_SILENT_SHARE = 0.1
_LEAST_SILENT_SECONDS = 60

Result = TypeVar("Result")


def _trouble(state: RetryCallState, timeout: int) -> Trouble:
    error = state.outcome and state.outcome.exception()
    if isinstance(error, Pending):
        return error.trouble
    is_silent = isinstance(error, ApiError) and not error.code
    return Trouble(str(error), max(_LEAST_SILENT_SECONDS, timeout * _SILENT_SHARE) if is_silent else None)


@dataclass
class Session:
    environment: Environment
    connect: Callable[[], "Kube"]
    # Whether the cluster is somebody else's.
    is_shared: bool
    say: Callable[[str], None]
    timeout: int

    @cached_property
    def kube(self) -> "Kube":
        return self.connect()

    @cached_property
    def ownership(self) -> Ownership:
        made = inventory.made(inventory.of_all(self.environment))
        return Ownership(self.kube, self.environment.record.id, made)

    @property
    def namespace(self) -> str:
        return labels.namespace(self.ownership.id)

    def owns(self, live: Data) -> bool:
        return self.ownership.is_ours(live)

    def marked(self, item: Data) -> Data:
        return labels.marked(item, self.ownership.id)

    def is_another_stacks(self, live: Data) -> bool:
        return labels.label(live, labels.ENVIRONMENT) not in ("", self.ownership.id)

    def is_own_namespace(self, live: Data) -> bool:
        """Whether it is one for the tests, named after the ID. It goes with all that is in it."""
        is_named = re.fullmatch(rf"{self.namespace}(-.+)?", live["metadata"]["name"])
        return bool(is_named and self.ownership.id and objects.is_a(live, "", "Namespace"))

    def wait(
        self,
        what: str,
        check: Callable[[], Result],
        timeout: float | None = None,
        interval: float = 0.25,
        patient: bool = False,
    ) -> Result:
        """Repeats a check until it passes. Unless patient, it gives up early on trouble that has not healed."""
        last_said, first_seen = "", dict[float, float]()

        def should_stop(state: RetryCallState) -> bool:
            nonlocal last_said
            trouble, elapsed = _trouble(state, self.timeout), state.seconds_since_start or 0
            if trouble.patience is None or patient:
                first_seen.clear()
            # Neither a slow check nor an earlier trouble of another kind may use up a trouble's patience.
            elif elapsed - first_seen.setdefault(trouble.patience, elapsed) >= trouble.patience:
                return True
            if elapsed > 1 and (line := trouble.reason.partition("\n")[0][:200]) != last_said:
                self.say(f"waiting for {what}: {(last_said := line)}")
            return elapsed > (timeout or self.timeout)

        def give_up(state: RetryCallState) -> None:
            reason = _trouble(state, self.timeout).reason
            raise Failure(f"Gave up waiting for {what} after {state.seconds_since_start:.0f} s: {reason}")

        retry = retry_if_exception_type((Pending, ApiError))
        return Retrying(retry=retry, wait=wait_fixed(interval), stop=should_stop, retry_error_callback=give_up)(check)
