"""What every task is given. The catalog's tasks import nothing that has effects, so they reach those through it."""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from testbed.clusters.interface import Cluster
from testbed.core import secrets
from testbed.core.data import Data
from testbed.core.errors import CANCELLED
from testbed.objects import inventory
from testbed.objects.delete import delete
from testbed.objects.session import Session
from testbed.state.records import Entry, FailedStep, Inventory

# pulumi-command stops reading at a line of 64 KiB, and then the step hangs.
_LONGEST_LINE = 8000


def _say(text: str) -> None:
    lines = [line[:_LONGEST_LINE] for line in secrets.redacted(text).splitlines()]
    print("\n".join(lines), file=sys.stderr, flush=True)


class Step(Session):
    # Whether its waits may replace pods that would otherwise stay as they are.
    may_mend = True

    def __init__(self, cluster: Cluster, generation: str, timeout: int, part: str = "") -> None:
        super().__init__(cluster.environment, cluster.connect, cluster.is_shared, _say, timeout)
        self.cluster, self.engine, self.generation, self.part = cluster, cluster.engine, generation, part

    @property
    def is_claimed(self) -> bool:
        """Whether the cluster that it was ordered for is still the environment's."""
        return self.environment.phase.is_claimed and self.environment.readable_record.generation == self.generation

    @property
    def nodes(self) -> list[str]:
        """The real nodes, the control plane first."""
        return self.environment.record.layout.nodes

    @property
    def hosts(self) -> list[str]:
        """The real nodes that take the tests' pods."""
        return self.environment.record.layout.hosts

    @cached_property
    def inventory(self) -> Inventory:
        """What its part has in the cluster."""
        return inventory.of(self.environment, self.part)

    def watch(self, workloads: Iterable[Data]) -> dict[str, Entry]:
        """From now on they count as the part's, though another has made them."""
        entries = {key: Entry(one.api_version, runs_pods=True) for key, one in inventory.entries(workloads).items()}
        self.inventory.watched |= entries
        self.save()
        return entries

    def save(self) -> None:
        inventory.save(self.environment, self.inventory)

    @property
    def pid_file(self) -> Path:
        """It exists while the step runs, and holds a word while the step is stuck."""
        return self.environment.pulse / str(os.getpid())

    def are_others_at_work(self, is_stuck: bool) -> bool:
        """Two stuck steps must not wait for each other."""
        import psutil

        with suppress(OSError):
            self.pid_file.write_text("stuck" * is_stuck)
            others = [one for one in self.environment.pulse.glob("[0-9]*") if one != self.pid_file]
            return is_stuck and any(psutil.pid_exists(int(one.name)) and not one.read_text() for one in others)
        return is_stuck  # one has just ended, and the next may be starting

    def run(self, words: list[str], folder: str, variables: dict[str, str], timeout: int) -> None:
        """A program of the user's, with the environment's variables."""
        from testbed.clients import commands, shell
        from testbed.state import late_values

        environment, path = self.environment, str(self.environment.kubeconfig)
        own = {"KUBECONFIG": path, "TESTBED_OUT_KUBECONFIG": path, "TESTBED_OUT_CLUSTER_NAME": environment.cluster}
        own |= {"KUBECACHEDIR": str(environment.pulse / "kube"), shell.MARK: environment.commands_mark}
        commands.run(words, folder, self.engine.environ(**late_values.filled(variables, environment) | own), timeout)

    def forward(self, forwards: dict[str, Data]) -> None:
        from testbed.clusters import forwarder

        forwarder.ensure(self.environment, self.inventory, forwards)

    def live(self, entries: Mapping[str, Entry]) -> dict[str, Data]:
        return inventory.live(self.kube, entries, brief=False)

    def delete(self, items: list[Data], at_once: bool = False) -> None:
        for spared in delete(self, items, at_once=at_once):
            self.say(f"note: {spared}")

    def fail(self, name: str, message: str) -> None:
        self.say(message)
        if message != CANCELLED:
            with self.environment.changing() as record:
                record.failure = FailedStep(name, secrets.redacted(message))
