"""An environment, and the planner of its cluster."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import pulumi

from testbed import clusters
from testbed.catalog.model import Plan
from testbed.catalog.planner import Planner
from testbed.components._wiring import guest, naming
from testbed.components._wiring.transforms import Transformed
from testbed.config.addons import Addon
from testbed.config.settings import Settings
from testbed.core.data import Data
from testbed.core.errors import NOTE, Refusal
from testbed.lifecycle import generators, last_up
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.state import migrations
from testbed.state.environment import Environment


@dataclass(frozen=True)
class Planned:
    given: Data
    environment: Environment
    planner: Planner
    transformed: Transformed = field(default_factory=dict)

    @classmethod
    def of(cls, name: str, given: Data, settings: Settings) -> "Planned":
        environment, environment_id = naming.identify(name, settings)
        namespace = guest.lent_namespace(environment, settings) if settings.cluster == "existing" else ""

        def planner(chosen: Settings) -> Planner:
            made = Planner(chosen, Reader(Mirror(), chosen.kubernetes), environment_id, namespace)
            made.is_upgraded = environment.phase.has_cluster and environment.record.is_upgraded
            made.has_generated = not pulumi.runtime.is_dry_run()
            return made

        return cls(given, environment, _at_live_version(environment, given, settings, planner) or planner(settings))

    def whole(self) -> tuple["Planned", Plan]:
        """A cluster that has to be made anew starts at its `upgradeFrom` again."""
        planner, plan, record = self.planner, self.planner.whole(), self.environment.record
        if not planner.is_upgraded or record.location:
            return self, plan
        is_there = record.layout.nodes[0] in clusters.of(self.environment).containers()
        if is_there and not last_up.differences(record.identity, planner.identity):
            return self, plan
        fresh = Planner(planner.settings, Reader(Mirror(), planner.settings.kubernetes), planner.environment_id)
        fresh.has_generated = planner.has_generated
        return replace(self, planner=fresh), fresh.whole()


def _at_live_version(
    environment: Environment, given: Data, settings: Settings, planner: Callable[[Settings], Planner]
) -> Planner | None:
    """A live cluster keeps its Kubernetes if the settings leave that open, and ask for no other cluster."""
    record, asked = environment.record, str(given.get("kubernetes", "1")).strip().lower().removeprefix("v")
    if not environment.phase.has_cluster or record.kubernetes == settings.kubernetes or record.location:
        return None
    if "scheduler" in given and record.identity.get("scheduler", settings.scheduler) != settings.scheduler:
        return None
    for version in [record.kubernetes] if record.kubernetes else migrations.KUBERNETES:
        with suppress(Refusal):
            if version.startswith(f"{asked}."):
                chosen = Settings.model_construct(settings.model_fields_set, **dict(settings) | {"kubernetes": version})
                if (found := planner(chosen)).shape.identity == record.identity.get("cluster shape"):
                    return found
    return None


def generate(environment: Environment, addons: list[Addon], timeout: int) -> dict[str, str]:
    if pulumi.runtime.is_dry_run():
        return {}
    before = environment.record.generated

    def announce(text: str) -> None:
        pulumi.warn(NOTE + text)
        with environment.changing() as record:  # should this `up` fail, the next one must run it again
            record.generated = before

    return generators.run(addons, timeout, before, environment.kubeconfig, announce)
