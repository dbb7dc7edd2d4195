"""An inference pool, its endpoint picker, Envoy and a model server."""

from typing import Literal

from pulumi import ResourceOptions

from testbed.components._wiring.workload import Workload, WorkloadArgs


class InferenceArgs(WorkloadArgs, total=False):
    model_server: Literal["simulator", "vllm"]
    model: str
    prepare_only: bool


class Inference(Workload):
    _workload, _arguments = "inference", InferenceArgs

    def __init__(self, name: str, args: InferenceArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, args, opts)
