"""A project under test. One that has no class of its own is registered as this."""

from collections.abc import Mapping
from typing import Any, TypedDict

from pulumi import Output, ResourceOptions

from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.cluster import Cluster
from testbed.components.scheduler import Scheduler
from testbed.core.data import merged
from testbed.core.errors import Refusal


class WorkloadArgs(TypedDict, total=False):
    cluster: Cluster
    scheduler: Scheduler
    source: str
    upgrade_from: str
    images: list[dict[str, str]]
    values: dict[str, dict[str, Any]]


class Workload(Installation):
    """It is ready when a pod has gone the way that the tests' pods will go."""

    images: Output[dict[str, str]]

    _workload = ""
    _arguments: type = WorkloadArgs

    def __init__(self, name: str, args: Mapping[str, object], opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, self._arguments)
            self._cluster, scheduler = arguments.take("cluster", Cluster), arguments.optional("scheduler", Scheduler)
            if scheduler and scheduler._cluster is not self._cluster:
                raise Refusal(f"{arguments.where}: its scheduler is on another cluster. Give each cluster its own.")
            own = arguments.layer(self._cluster._given) | ({"workload": self._workload} if self._workload else {})
            self._given = merged(self._cluster._given, scheduler._given if scheduler else {}, own)
            settings, registrar = arguments.settings(self._given), self._cluster._registrar
            if registrar.planner.shape.real_gpus and "gpu-operator" not in registrar.last:
                raise Refusal(f"{arguments.where}: its cluster has hardware gpu. Give that a GpuOperator first.")
            super().__init__(name, registrar, registrar.planner.workload(settings), opts)
        self._publish(images=self._images())
