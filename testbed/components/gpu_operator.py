"""NVIDIA's GPU Operator, on a cluster with `hardware: gpu`."""

from typing import Any, TypedDict

from pulumi import Output, ResourceOptions

from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.cluster import Cluster
from testbed.core.errors import Refusal


class GpuOperatorArgs(TypedDict, total=False):
    cluster: Cluster
    gpu_slices: int
    versions: dict[str, str]
    values: dict[str, dict[str, Any]]


class GpuOperator(Installation):
    """It is ready when each node offers the slices of exactly the GPUs that it was given."""

    runtime_class: Output[str]

    def __init__(self, name: str, args: GpuOperatorArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, GpuOperatorArgs)
            cluster = arguments.take("cluster", Cluster)
            settings = arguments.settings(cluster._given, arguments.layer(cluster._given))
            if settings.hardware != "gpu":
                raise Refusal(f"{arguments.where}: its cluster has hardware {settings.hardware}. Give that one gpu.")
            super().__init__(name, cluster._registrar, cluster._registrar.planner.gpu_operator(settings), opts)
        self._publish(runtime_class="nvidia")
