"""From a stack's name to its plan, and whether this machine can carry it out. Every verb and the program start here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from testbed import catalog, stacks
from testbed.errors import Missing, Refusal
from testbed.host import doctor, images, lease, secrets, tools
from testbed.host.drivers import DRIVERS, host_images
from testbed.host.engine import Engine
from testbed.host.mirror import Mirror
from testbed.host.reader import HostReader
from testbed.model import Plan
from testbed.stacks import Instance


@dataclass
class Request:
    """One instance, with its settings checked."""

    instance: Instance

    def __post_init__(self) -> None:
        self.environment = self.instance.environment
        self.settings = self.instance.settings()
        self.mirror = Mirror()

    @cached_property
    def plan(self) -> Plan:
        reader = HostReader(self.mirror, self.settings.kubernetes)
        return catalog.plan(self.settings, reader, self.instance.file.parent)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        if not self.plan.builds:
            return {}
        from testbed.host.build_inputs import fingerprint

        return {build.name: fingerprint(build) for build in self.plan.builds}

    @cached_property
    def engine(self) -> Engine:
        engine = Engine.of(self.environment, self.settings.engine)
        if engine.program != self.settings.engine:
            raise Refusal(f"{self.instance.name} is up on {engine.program}. Take it down before changing `engine`.")
        return engine

    @property
    def tools(self) -> list[str]:
        return ["pulumi", *DRIVERS[self.plan.cluster.driver].tools(self.plan.cluster)]

    def _check_machine(self) -> list[str]:
        findings = doctor.machine(self.settings, self.engine)
        if errors := [one for one in findings if one.level == "error"]:
            raise Refusal(f"This machine cannot run {self.instance.base}:" + "".join(f"\n  {one}" for one in errors))
        lease.refuse_if_foreign(self.environment, self.engine)
        return [str(one) for one in findings if one.level == "warning"]

    def preflight(self) -> list[str]:
        """Refuses what cannot work before anything is made, installs missing tools, and returns warnings."""
        for variable in catalog.WORKLOADS[self.settings.workload].secrets(self.settings):
            secrets.require(variable)
        warnings = [] if self.environment.read("cluster") else self._check_machine()
        _ = self.fingerprints
        missing = images.unobtainable(self.engine, [*host_images(self.plan.cluster), *self.plan.images], self.mirror)
        try:
            tools.ensure(*self.tools)
        except Missing as error:
            missing += error.things
        if missing:
            raise Missing(missing)
        return warnings


def select(names: Sequence[str], assignments: Sequence[str], folder: Path | None) -> list[Request]:
    """The named stacks. With none named: all in the folder, or all shipped, that fit the checkout if there is one."""
    if names:
        return [Request(Instance.fresh(name, assignments, folder)) for name in names]
    chosen = []
    for name, file in stacks.files(folder).items():
        instance = Instance.fresh(name, assignments, folder)
        if (not folder or file.parent == folder) and _fits(instance):
            chosen.append(Request(instance))
    if not chosen:
        raise Refusal("No stack fits. Name one, or check --source and --stacks.")
    return chosen


def _fits(instance: Instance) -> bool:
    given = instance.given()
    source, workload = Path(str(given.get("source", ""))), catalog.WORKLOADS[given.get("workload", "trainer")]
    return (
        not source.is_absolute()
        or not source.is_dir()
        or bool(workload.landmark and (source / workload.landmark).exists())
    )
