"""Turns settings into the plan of one cluster: all at once for a stack, or a component at a time."""

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from functools import partial

from testbed import catalog
from testbed.catalog import addons, builds, cluster, install, load_balancer, shape, topology
from testbed.catalog.contracts import Parts, Site
from testbed.catalog.hardware import dra, fake_nodes, gpu_operator, sim_gpus
from testbed.catalog.model import Part, Plan, Reader
from testbed.config.addons import Addon, AddonImage
from testbed.config.settings import Settings
from testbed.core import labels, objects
from testbed.core.data import Data, digest, merged
from testbed.core.errors import Missing, Refusal
from testbed.core.images import qualified_image


class Stage(IntEnum):
    """A part is offered those of all earlier stages to wait for."""

    CLUSTER = 0
    PLATFORM = 1
    BEFORE_WORKLOAD = 2
    WORKLOAD = 3
    ADDONS = 4


class Owners(dict[str, tuple[str, Data]]):
    """By an object's key, the first part that declares it, and how."""

    def first(self, part: str, item: Data) -> tuple[str, Data]:
        """Two owners that differ would undo each other's work."""
        owner, first = self.setdefault(objects.key(item), (part, item))
        if first is not item and not objects.is_a(item, "", "Namespace") and objects.body(first) != objects.body(item):
            one, other = (f"{name} ({it.get(objects.ORIGIN, 'itself')})" for name, it in ((owner, first), (part, item)))
            raise Refusal(
                f"{objects.title(item)} is defined twice, and differently: by {one} and by {other}. Keep one."
            )
        return owner, first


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
        # Who declares each object: at first, and after the upgrade.
        self._owners, self._later_owners = Owners(), Owners()
        self._replaceable: list[str] = []
        self._has_network = any(one.before == "nodes" for one in settings.addons)
        self._namespaces: dict[str, list[Data]] = {}
        self._crds: list[Data] = []
        self._spellings: dict[str, set[str]] = {}
        self._lacking: set[str] = set()
        # The images of the releases that are upgraded from, which no build may answer for.
        self._published: set[str] = set()
        # Whether the environment is past `upgradeFrom`, and whether the add-ons' generators have run.
        self.is_upgraded = self.has_generated = False
        self._built = builds.references([image for addon in settings.addons for image in builds.with_ko(addon).images])
        self.shape = shape.of(self._site(Stage.CLUSTER, settings))
        reader.kubernetes = self.shape.kubernetes
        # What the cluster cannot change. Each component adds its share.
        self.identity = {"cluster shape": self.shape.identity}

    def cluster(self) -> list[Part]:
        def parts(site: Site) -> list[Part]:
            return [*cluster.parts(site), *sim_gpus.parts(site), *fake_nodes.parts(site), *load_balancer.parts(site)]

        return self._add("cluster", Stage.CLUSTER, parts, self.settings)

    def gpu_operator(self, settings: Settings) -> list[Part]:
        if self.shape.real_gpus:  # what its toolkit changes on a node stays
            self.identity["GPU Operator"] = settings.version("gpu-operator")
        return self._add("GPU Operator", Stage.PLATFORM, gpu_operator.parts, settings)

    def scheduler(self, settings: Settings) -> list[Part]:
        chosen = catalog.scheduler(settings)
        self.identity |= {"scheduler": settings.scheduler, "scheduler's version or queue": digest(chosen.identity)}
        if chosen.features.gates and settings.cluster != "existing" and self.settings.scheduler != settings.scheduler:
            raise Refusal(f"scheduler {settings.scheduler} needs feature gates. Give the Cluster that `scheduler` too.")

        def parts(site: Site) -> list[Part]:
            found = chosen.parts(site)
            return [*found, *topology.parts(site, [part.name for part in found])]

        return self._add(f"scheduler {settings.scheduler}", Stage.PLATFORM, parts, settings)

    def workload(self, settings: Settings) -> list[Part]:
        parts = partial(self._of_workload, catalog.workload(settings.workload).parts, settings.workload != "trainer")
        return self._add(
            f"workload {settings.workload}", Stage.WORKLOAD, lambda site: [*parts(site), *dra.proof(site)], settings
        )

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
            if not addon.upgrade_from:
                return found
            own = {build.reference for part in found for build in part.builds}
            others = replace(site, built={name: one for name, one in site.built.items() if one not in own})
            return self._upgradable(
                addon.upgrade_from, found, lambda: addons.parts(addon.earlier, may_be_network, others)
            )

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
        site = self._site(Stage.ADDONS, settings)
        builds.alias(site, [build for part in self.parts for build in part.builds], self._published)
        for name in builds.unused(site, self.parts):
            self.notes.append(
                f"The image {name} is built, but nothing names it. Correct its `name`, or give it `tags`."
            )
        scheduler, capabilities = (
            site.scheduler,
            [one for one in catalog.capabilities(settings) if one not in self._lacking],
        )
        return Plan(
            self.shape,
            self.parts,
            scheduler.name,
            scheduler.queue,
            capabilities,
            self.variables,
            list(dict.fromkeys(self.notes)),
            self.namespace,
        )

    def _of_workload(self, module: Parts, is_last: bool, site: Site) -> list[Part]:
        if earlier := site.settings.upgrade_from:  # a user's own install has none of our tunings
            site = replace(site, settings=site.settings.model_copy(update={"stock": True}))
        parts = module(site)
        early = [name for name, stage in self._stages.items() if stage == Stage.BEFORE_WORKLOAD]
        for part in parts:
            self._replaceable += builds.use_prebuilt(site, part)
        if earlier:
            parts = self._upgradable(
                earlier,
                parts,
                lambda: module(
                    replace(site, settings=site.settings.model_copy(update={"source": earlier}), variables={})
                ),
            )
        for part in parts:
            part.after = list(dict.fromkeys([*part.after, *early]))
        if is_last and not site.settings.addons:
            builds.refuse_unknown(site.settings.images, self._replaceable)
        return parts

    def _upgradable(self, release: object, new: list[Part], old: Callable[[], list[Part]]) -> list[Part]:
        """The parts of the earlier release, each with its upgrade and that one's images."""
        self.identity["release to upgrade from"] = digest(self.identity.get("release to upgrade from"), release)
        if self.is_upgraded:
            return new
        parts = {part.name: part for part in old()}
        if any(part.builds for part in parts.values()):
            raise Refusal(f"upgradeFrom: {release} has no published images. Give a release, such as v1.2.3.")
        self._published |= {qualified_image(one) for part in parts.values() for one in objects.images(part.manifest())}
        for upgrade in new:
            part = parts.setdefault(upgrade.name, Part(upgrade.name))
            part.upgrade, part.builds = upgrade, upgrade.builds
            part.images, part.optional_images = (
                part.images + upgrade.images,
                part.optional_images + upgrade.optional_images,
            )
            part.on_demand = sorted({*part.on_demand, *upgrade.on_demand})
        return list(parts.values())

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
            self._spellings,
            self._lacking,
            self.has_generated,
        )

    def _add(self, what: str, stage: Stage, module: Parts, settings: Settings) -> list[Part]:
        if what not in self._planned:
            self._planned[what] = module(site := self._site(stage, settings))
            for part in self._planned[what]:
                self._admit(part)
                self._stages[part.name] = stage
                self.parts.append(part)
            builds.alias(site, [build for part in self._planned[what] for build in part.builds], self._published)
        return self._planned[what]

    def _admit(self, part: Part) -> None:
        if part.name in self._stages:
            raise Refusal(f"The name {part.name!r} is used twice in this stack. Rename the add-on.")
        if part.builds:
            builds.check([build for other in [*self.parts, part] for build in other.builds])
        self._skip_repeated_crds(part)
        self._built |= install.references(part.builds)
        self._crds += filter(objects.is_crd, part.manifest())
        for item in (part.upgrade or part).objects:
            self._later_owners.first(part.name, item)
        kept = []
        for item in part.objects:
            owner, first = self._owners.first(part.name, item)
            if objects.is_a(item, "", "Namespace"):
                self._share(self._namespaces.setdefault(objects.key(item), []), item)
            elif first is not item:  # as when two kustomizations share a base
                part.after = list(dict.fromkeys([*part.after, *([owner] if owner != part.name else [])]))
                continue
            kept.append(item)
        part.objects = kept
        # An upgrade's Namespace takes what the others have, and gives them nothing early.
        for upgrade in (one.upgrade for one in [*self.parts, part] if one.upgrade):
            for namespace in objects.of_kind(upgrade.objects, "Namespace"):
                namespace.update(merged(*self._namespaces.get(objects.key(namespace), []), namespace))

    def _skip_repeated_crds(self, part: Part) -> None:
        for one in (part, part.upgrade):
            if one and one.chart and (skipped := one.chart.skip_crds_among([*self._crds, *one.objects])):
                makers = [other.name for other in self.parts if skipped & set(map(objects.key, other.manifest()))]
                part.after = list(dict.fromkeys([*part.after, *makers]))

    @staticmethod
    def _share(copies: list[Data], namespace: Data) -> None:
        """Each part applies the whole namespace, or a bare copy would strip another part's labels."""
        copies.append(namespace)
        whole = merged(*copies)
        for copy in copies:
            copy.update(whole)
