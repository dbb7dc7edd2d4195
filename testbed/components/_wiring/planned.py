"""An environment, and the planner of its cluster."""

from dataclasses import dataclass, field, replace

import pulumi

from testbed.catalog.model import Plan
from testbed.catalog.planner import Planner
from testbed.components._wiring import guest, naming
from testbed.components._wiring.transforms import Transformed
from testbed.config.addons import Addon
from testbed.config.settings import Settings
from testbed.core.data import Data
from testbed.core.errors import NOTE
from testbed.lifecycle import generators, planning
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
        planner = planning.planner(environment, given, settings, environment_id, namespace)
        planner.has_generated = not pulumi.runtime.is_dry_run()
        return cls(given, environment, planner)

    def whole(self) -> tuple["Planned", Plan]:
        planner, plan = planning.whole(self.environment, self.planner)
        return replace(self, planner=planner), plan


def generate(environment: Environment, addons: list[Addon], timeout: int) -> dict[str, str]:
    if pulumi.runtime.is_dry_run():
        return {}
    before = environment.record.generated

    def announce(text: str) -> None:
        pulumi.warn(NOTE + text)
        with environment.changing() as record:  # should this `up` fail, the next one must run it again
            record.generated = before

    return generators.run(addons, timeout, before, environment.kubeconfig, announce)
