"""The plan for an environment, which depends on what it has become: its version, and whether it was upgraded."""

from collections.abc import Callable
from contextlib import suppress

from testbed import clusters
from testbed.catalog.model import Plan
from testbed.catalog.planner import Planner
from testbed.config.settings import Settings
from testbed.core.data import Data
from testbed.core.errors import Refusal
from testbed.lifecycle import last_up
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.state import migrations
from testbed.state.environment import Environment


def planner(
    environment: Environment, given: Data, settings: Settings, environment_id: str, namespace: str = ""
) -> Planner:
    def of(chosen: Settings) -> Planner:
        made = Planner(chosen, Reader(Mirror(), chosen.kubernetes), environment_id, namespace)
        made.is_upgraded = environment.phase.has_cluster and environment.record.is_upgraded
        return made

    return _at_live_version(environment, given, settings, of) or of(settings)


def whole(environment: Environment, planner: Planner) -> tuple[Planner, Plan]:
    """A cluster that has to be made anew starts at its `upgradeFrom` again, and so with another planner."""
    plan, record = planner.whole(), environment.record
    if not planner.is_upgraded or record.location:
        return planner, plan
    is_there = record.layout.nodes[0] in clusters.of(environment).containers()
    if is_there and not last_up.differences(record.identity, planner.identity):
        return planner, plan
    fresh = Planner(planner.settings, Reader(Mirror(), planner.settings.kubernetes), planner.environment_id)
    fresh.has_generated = planner.has_generated
    return fresh, fresh.whole()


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
