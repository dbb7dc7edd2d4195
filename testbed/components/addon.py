"""A project's own images, charts and manifests."""

from pathlib import Path
from typing import Any, Literal, TypedDict

from pulumi import Output, ResourceOptions

from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components._wiring.planned import generate
from testbed.components.cluster import Cluster
from testbed.config import addons, paths
from testbed.core.errors import Refusal
from testbed.state import late_values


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
    variables: dict[str, str]
    patches: list[dict[str, Any]]
    commands: list[dict[str, Any]]
    forward: list[dict[str, Any]]
    upgrade_from: dict[str, Any]


class Addon(Installation):
    """It waits for the scheduler and the workload that the program has given its cluster so far."""

    namespace: Output[str]
    images: Output[dict[str, str]]
    # Each forward's, by its variable.
    addresses: Output[dict[str, str]]

    def __init__(self, name: str, args: AddonArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, AddonArgs)
            registrar = arguments.take("cluster", Cluster)._registrar
            with arguments.checking():
                given = paths.addon({"name": name} | arguments.rest, Path.cwd())
            planner = registrar.planner
            if not (addon := next((one for one in planner.settings.addons if [one.name] == [*given.values()]), None)):
                addon = addons.Addon.checked(given, lambda _: arguments.where)  # a Testbed gives only the name
                registrar.generated |= generate(registrar.environment, [addon], planner.settings.ready_timeout)
            for other in set(addon.after) - set(registrar.last):
                raise Refusal(f"{arguments.where}: `after` names {other!r}, which is no earlier add-on of its cluster.")
            super().__init__(name, registrar, registrar.planner.addon(addon), opts)
        names = [one.variable for one in addon.forward]
        addresses = Output.all(*(one.urn for one in self._last)).apply(
            lambda _: {name: late_values.forwards(registrar.environment).get(name, "") for name in names}
        )
        self._publish(
            namespace=addon.namespace or addon.name, images=self._images(), addresses=addresses if names else {}
        )
