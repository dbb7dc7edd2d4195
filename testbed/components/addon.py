"""A project's own images, charts and manifests."""

from pathlib import Path
from typing import Any, Literal, TypedDict

from pulumi import Output, ResourceOptions

from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.cluster import Cluster
from testbed.config import paths, settings
from testbed.core.errors import Refusal


class AddonArgs(TypedDict, total=False):
    cluster: Cluster
    name: str
    namespace: str
    images: list[dict[str, Any]]
    manifests: list[str]
    kustomize: list[str]
    chart: str
    version: str
    values_files: list[str]
    values: dict[str, Any]
    after: list[str]
    before: Literal["", "workload", "nodes"]
    ready: list[dict[str, Any]]
    proof: str
    env: dict[str, str]


class Addon(Installation):
    """It waits for the scheduler and the workload that the program has given its cluster so far."""

    namespace: Output[str]
    images: Output[dict[str, str]]

    def __init__(self, name: str, args: AddonArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, AddonArgs)
            registrar = arguments.take("cluster", Cluster)._registrar
            with arguments.checking():
                given = paths.addon({"name": name} | arguments.rest, Path.cwd())
            addon = settings.Addon.checked(given, lambda _: arguments.where)
            for other in set(addon.after) - set(registrar.last):
                raise Refusal(f"{arguments.where}: `after` names {other!r}, which is no earlier add-on of its cluster.")
            super().__init__(name, registrar, registrar.planner.addon(addon), opts)
        self._publish(namespace=addon.namespace or addon.name, images=self._images())
