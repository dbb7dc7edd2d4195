"""A scheduler, with its queue."""

from typing import Any, TypedDict

from pulumi import Output, ResourceOptions

from testbed import catalog
from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.cluster import Cluster
from testbed.config.settings import SchedulerName


class SchedulerArgs(TypedDict, total=False):
    cluster: Cluster
    scheduler: SchedulerName
    versions: dict[str, str]
    values: dict[str, dict[str, Any]]


class Scheduler(Installation):
    scheduler_name: Output[str]
    queue: Output[str]

    def __init__(self, name: str, args: SchedulerArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, SchedulerArgs)
            self._cluster = arguments.take("cluster", Cluster)
            self._given = arguments.layer(self._cluster._given)
            settings, registrar = arguments.settings(self._cluster._given, self._given), self._cluster._registrar
            super().__init__(name, registrar, registrar.planner.scheduler(settings), opts)
            chosen = catalog.scheduler(settings)
        self._publish(scheduler_name=chosen.name, queue=chosen.queue)
