"""Grove's operator. Its suite also needs a cluster with `workload: grove`, which shapes the nodes."""

from pulumi import ResourceOptions

from testbed.components._wiring.workload import Workload, WorkloadArgs


class GroveArgs(WorkloadArgs, total=False):
    prepare_only: bool


class Grove(Workload):
    _workload, _arguments = "grove", GroveArgs

    def __init__(self, name: str, args: GroveArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, args, opts)
