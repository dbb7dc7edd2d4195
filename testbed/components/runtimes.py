"""Trainer's ClusterTrainingRuntimes, patched for the cluster's hardware and for Trainer's scheduler."""

from typing import TypedDict

from pulumi import Output, ResourceOptions

from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.trainer import Trainer


class RuntimesArgs(TypedDict, total=False):
    trainer: Trainer
    runtimes: list[str]


class Runtimes(Installation):
    runtimes: Output[list[str]]
    images: Output[dict[str, str]]

    def __init__(self, name: str, args: RuntimesArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, RuntimesArgs)
            trainer = arguments.take("trainer", Trainer)
            settings, registrar = (
                arguments.settings(trainer._given, arguments.layer(trainer._given)),
                trainer._registrar,
            )
            super().__init__(name, registrar, registrar.planner.runtimes(settings), opts)
        names = [item["metadata"]["name"] for part in self._parts for item in part.objects]
        self._publish(runtimes=names, images=self._images())
