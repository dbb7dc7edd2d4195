"""Kubeflow Trainer's control plane, with JobSet. Its runtimes are a component of their own."""

from typing import Literal

from pulumi import ResourceOptions

from testbed.components._wiring.workload import Workload, WorkloadArgs


class TrainerArgs(WorkloadArgs, total=False):
    install: Literal["kustomize", "helm"]


class Trainer(Workload):
    _workload, _arguments = "trainer", TrainerArgs

    def __init__(self, name: str, args: TrainerArgs, opts: ResourceOptions | None = None) -> None:
        super().__init__(name, args, opts)
