"""Turns settings into the plan of one cluster: all at once for a stack, or a component at a time."""

from collections.abc import Callable
from enum import IntEnum
from functools import partial

from testbed import catalog
from testbed.catalog import addons, builds, cluster, install, shape
from testbed.catalog.contracts import Parts, Site
from testbed.catalog.hardware import fake_nodes, gpu_operator, sim_gpus
from testbed.catalog.model import Part, Plan, Reader
from testbed.config.settings import Addon, AddonImage, Settings
from testbed.core import labels, objects
from testbed.core.data import Data, digest, merged
from testbed.core.errors import Missing, Refusal


class Stage(IntEnum):
    """A part is offered those of all earlier stages to wait for."""

    CLUSTER = 0
    PLATFORM = 1
    BEFORE_WORKLOAD = 2
    WORKLOAD = 3
    ADDONS = 4


class Planner:
    """Each method plans one component's parts, once."""

    def __init__(self, settings: Settings, reader: Reader, environment_id: str = "id", namespace: str = "") -> None:
        self.settings, self._reader = settings, reader
        self.environment_id, self.namespace = environment_id, namespace or labels.namespace(environment_id)
        self.variables: dict[str, str] = {}
        self.notes: list[str] = []
        self.parts: list[Part] = []
        self._stages: dict[str, Stage] = {}
        self._planned: dict[str, list[Part]] = {}
        self._owners: dict[str, str] = {}
        self._replaceable: list[str] = []
        self._has_network = any(one.before == "nodes" for one in settings.addons)
        self._namespaces: dict[str, list[Data]] = {}
        self._crds: list[Data] = []
        self._built = builds.references([image for addon in settings.addons for image in addon.images])
        self.shape = shape.of(self._site(Stage.CLUSTER, settings))
        reader.kubernetes = self.shape.kubernetes
        # What the cluster cannot change. Each component adds its share.
        self.identity = {"cluster shape": self.shape.identity}

    def cluster(self) -> list[Part]:
        def parts(site: Site) -> list[Part]:
            return [*cluster.parts(site), *sim_gpus.parts(site), *fake_nodes.parts(site)]

        return self._add("cluster", Stage.CLUSTER, parts, self.settings)

    def gpu_operator(self, settings: Settings) -> list[Part]:
        if self.shape.real_gpus:  # what its toolkit changes on a node stays
            self.identity["GPU Operator"] = settings.version("gpu-operator")
        return self._add("GPU Operator", Stage.PLATFORM, gpu_operator.parts, settings)

    def scheduler(self, settings: Settings) -> list[Part]:
        chosen = catalog.scheduler(settings)
        self.identity |= {"scheduler": settings.scheduler, "scheduler's version or queue": digest(chosen.identity)}
        return self._add(f"scheduler {settings.scheduler}", Stage.PLATFORM, chosen.parts, settings)

    def workload(self, settings: Settings) -> list[Part]:
        parts = partial(self._of_workload, catalog.workload(settings.workload).parts, settings.workload != "trainer")
        return self._add(f"workload {settings.workload}", Stage.WORKLOAD, parts, settings)

    def runtimes(self, settings: Settings) -> list[Part]:
        is_last = f"workload {settings.workload}" in self._planned
        parts = partial(self._of_workload, catalog.workload(settings.workload).runtimes, is_last)
        return self._add("runtimes", Stage.WORKLOAD, parts, settings)

    def addon(self, addon: Addon) -> list[Part]:
        stage = Stage.BEFORE_WORKLOAD if addon.before else Stage.ADDONS
        # Nodes wait for the network plugin. If no add-on says that it is that one, none can wait for the nodes.
        self._has_network |= addon.before == "nodes"
        may_be_network = self.shape.needs_network and not self._has_network

        def parts(site: Site) -> list[Part]:
            found = addons.parts(addon, may_be_network, site)
            self._replaceable += [image for part in found for image in builds.use_prebuilt(site, part)]
            return found

        return self._add(f"add-on {addon.name}", stage, parts, self.settings)

    def images(self, name: str, images: list[AddonImage], preload: list[str]) -> list[Part]:
        return self._add(f"images {name}", Stage.PLATFORM, partial(addons.images, name, images, preload), self.settings)

    def whole(self) -> Plan:
        """Every part of the settings. One message names all that the mirror lacks."""
        settings, missing = self.settings, list[str]()
        ordered = addons.in_order(settings.addons)
        if self.shape.needs_network and not ordered:
            raise Refusal("kindConfig turns the network plugin off. Add one as an add-on, with `before: nodes`.")
        calls: list[Callable[[], object]] = [
            self.cluster,
            partial(self.gpu_operator, settings),
            partial(self.scheduler, settings),
            *(partial(self.addon, addon) for addon in ordered if addon.before),
            partial(self.workload, settings),
            partial(self.runtimes, settings),
            *(partial(self.addon, addon) for addon in ordered if not addon.before),
        ]
        for call in calls:
            try:
                call()
            except Missing as error:
                missing += error.things
        if missing:
            raise Missing(missing)
        builds.refuse_unknown(settings.images, self._replaceable)
        scheduler, capabilities = catalog.scheduler(settings), catalog.capabilities(settings)
        return Plan(
            self.shape,
            self.parts,
            scheduler.name,
            scheduler.queue,
            capabilities,
            self.variables,
            self.notes,
            self.namespace,
        )

    def _of_workload(self, module: Parts, is_last: bool, site: Site) -> list[Part]:
        parts = module(site)
        early = [name for name, stage in self._stages.items() if stage == Stage.BEFORE_WORKLOAD]
        for part in parts:
            part.after = list(dict.fromkeys([*part.after, *early]))
            self._replaceable += builds.use_prebuilt(site, part)
        if is_last and not site.settings.addons:
            builds.refuse_unknown(site.settings.images, self._replaceable)
        return parts

    def _site(self, stage: Stage, settings: Settings) -> Site:
        earlier = [name for name, other in self._stages.items() if other < stage]
        scheduler, workload = catalog.scheduler(settings), catalog.workload(settings.workload)
        return Site(
            settings,
            self._reader,
            scheduler,
            workload,
            self.namespace,
            earlier,
            [*self.parts],
            self.variables,
            self.notes,
            self._crds,
            self._built,
        )

    def _add(self, what: str, stage: Stage, module: Parts, settings: Settings) -> list[Part]:
        if what not in self._planned:
            self._planned[what] = module(self._site(stage, settings))
            for part in self._planned[what]:
                self._admit(part)
                self._stages[part.name] = stage
                self.parts.append(part)
            builds.alias(self.parts)
        return self._planned[what]

    def _admit(self, part: Part) -> None:
        """Two owners of one object would undo each other's work."""
        if part.name in self._stages:
            raise Refusal(f"The name {part.name!r} is used twice in this stack. Rename the add-on.")
        if part.builds:
            builds.check([build for other in [*self.parts, part] for build in other.builds])
        self._built |= install.references(part.builds)
        self._crds += filter(objects.is_crd, part.manifest())
        for item in part.objects:
            key, origin = objects.key(item), item.get(objects.ORIGIN, part.name)
            if objects.is_a(item, "", "Namespace"):
                self._share(self._namespaces.setdefault(key, []), item)
            elif key in self._owners:
                raise Refusal(
                    f"{objects.title(item)} is defined twice, by {self._owners[key]} and by {origin}. Keep one."
                )
            self._owners[key] = origin

    @staticmethod
    def _share(copies: list[Data], namespace: Data) -> None:
        """Each part applies the whole namespace, or a bare copy would strip another part's labels."""
        copies.append(namespace)
        whole = merged(*copies)
        for copy in copies:
            copy.update(whole)
