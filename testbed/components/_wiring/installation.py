"""A component that installs parts into a cluster."""

from typing import Any

import pulumi
from pulumi import Output, Resource, ResourceOptions

from testbed.catalog.model import Part
from testbed.components._wiring import parts
from testbed.components._wiring.registrar import Registrar
from testbed.components._wiring.transforms import Transforms
from testbed.core.data import Data


def children(parent: Resource, opts: ResourceOptions | None) -> ResourceOptions:
    """Pulumi passes `depends_on` on to no child; and `protect`, which would stop pruning, to each."""
    return ResourceOptions(parent=parent, depends_on=opts.depends_on if opts else None, protect=False)


class Installation(pulumi.ComponentResource):
    def __init__(self, name: str, registrar: Registrar, planned: list[Part], opts: ResourceOptions | None) -> None:
        if taken := [part.name for part in planned if part.name in registrar.last]:
            raise pulumi.RunError(f"{type(self).__name__} {name!r}: the cluster already has {taken[0]}. Keep one.")
        transforms = Transforms(opts, registrar.transformed)
        transforms.reach(planned, registrar.scope, self, registrar.planner.notes)
        registrar.check(planned)
        kind = next(one for one in type(self).__mro__ if one.__module__.startswith("testbed.")).__name__
        super().__init__(f"testbed:index:{kind}", name, parts.described(planned), transforms.for_pulumi)
        registrar.tell_notes()
        self._registrar, self._parts = registrar, planned
        self._last = [one for part in planned for one in self._register(part, children(self, opts))]

    def _register(self, part: Part, options: ResourceOptions) -> list[Resource]:
        return parts.register(self._registrar, part, options)

    def _images(self) -> Any:
        return self._registrar.shown({name: image for part in self._parts for name, image in part.named_images.items()})

    def _publish(self, **outputs: Any) -> "Output[Data]":
        """Each output is known only once the component is ready, so whatever uses one waits for that."""
        ready = self._registrar.when_ready(self._last, outputs)
        for name in outputs:
            setattr(self, name, ready[name])
        self.register_outputs({name: getattr(self, name) for name in outputs})
        return ready
