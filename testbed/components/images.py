"""Images on a cluster's nodes, built or pulled while it starts. Later add-ons that name one get the built image."""

from pathlib import Path
from typing import Any, TypedDict

from pulumi import Output, Resource, ResourceOptions

from testbed.catalog.model import Part
from testbed.components._wiring import parts
from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import Installation
from testbed.components.cluster import Cluster
from testbed.config import paths
from testbed.config.addons import AddonImage
from testbed.config.schema import Schema, Words


class ImagesArgs(TypedDict, total=False):
    cluster: Cluster
    images: list[dict[str, Any]]
    preload: list[str]


class _Wanted(Schema):
    images: list[AddonImage] = []
    preload: Words = []


class Images(Installation):
    images: Output[dict[str, str]]

    def __init__(self, name: str, args: ImagesArgs, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, ImagesArgs)
            registrar = arguments.take("cluster", Cluster)._registrar
            with arguments.checking():
                given = paths.of_images(arguments.rest, Path.cwd())
            wanted = _Wanted.checked(given, lambda _: arguments.where)
            super().__init__(name, registrar, registrar.planner.images(name, wanted.images, wanted.preload), opts)
        self._publish(images=self._images())

    def _register(self, part: Part, options: ResourceOptions) -> list[Resource]:
        return parts.register(self._registrar, part, options, own_holder=False)
