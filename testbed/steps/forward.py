"""Makes Services answer on this machine's loopback."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from testbed.core.data import Data, dig
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.steps.task import Task

if TYPE_CHECKING:
    from testbed.steps.context import Step

# A controller may be about to make the Service.
_PATIENCE_SECONDS = 30


def _exists(step: "Step", forward: Data) -> None:
    if not (service := step.kube.get("v1", "Service", forward["service"], forward["namespace"])):
        raise Pending("", Trouble(f"it is not in {forward['namespace']}. Correct `forward`.", _PATIENCE_SECONDS))
    ports = [str(one[key]) for one in dig(service, "spec.ports", []) for key in ("port", "name") if key in one]
    if forward["port"] not in ["", *ports] or not ports:
        raise Pending("", Trouble(f"it has no port {forward['port']}. Choose from: {', '.join(ports)}.", 0))


@dataclass(frozen=True)
class Forward(Task):
    """The part's forwards, by their variables. Any other that it had ends."""

    forwards: dict[str, Data]

    def run(self, step: "Step") -> None:
        for one in self.forwards.values():
            step.wait(f"the Service {one['service']}", partial(_exists, step, one))
        if self.forwards or step.inventory.forwards:
            step.forward(self.forwards)
