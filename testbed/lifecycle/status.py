"""How an environment is now. Nothing here changes it."""

from dataclasses import dataclass

from testbed import clusters
from testbed.lifecycle import health
from testbed.objects import inventory
from testbed.objects.drift import Finding
from testbed.state import locks
from testbed.state.environment import Environment
from testbed.state.records import Phase


@dataclass(frozen=True)
class PartStatus:
    name: str
    health: str
    problems: list[str]
    drift: list[str]


@dataclass(frozen=True)
class Status:
    name: str
    cluster: str
    healthy: bool
    expires: int | None
    parts: list[PartStatus]


def of(environment: Environment) -> Status:
    cluster, record = clusters.of(environment), environment.record
    found = health.findings(cluster)
    is_unseen = any(one.part == health.CLUSTER and not one.text.startswith(("node ", "GPU ")) for one in found)
    inventories = inventory.of_all(environment)
    names = [health.CLUSTER, *(held.part for held in inventories)]
    if environment.phase is not Phase.READY:
        why = "`up` is at work" if locks.up_runs(environment) else "the last `up` did not finish"
        # A step is named after its part, behind its component's name.
        blamed = record.failure.step.partition(": ")[0].rpartition("/")[2] if record.failure else ""
        text = f"{why}: {record.failure.message}" if record.failure else why
        found.append(Finding(blamed if blamed in names else health.CLUSTER, text))

    def part(name: str) -> PartStatus:
        problems, changes = (
            [one.text for one in found if (one.part, one.is_drift) == (name, is_drift)] for is_drift in (False, True)
        )
        is_pending = bool(problems) and all(one.is_note for one in found if one.part == name)
        verdict = (
            "pending"
            if is_pending
            else "unhealthy"
            if problems
            else "drifted"
            if changes
            else "unknown"
            if is_unseen
            else "healthy"
        )
        return PartStatus(name, verdict, problems, changes)

    expires = held.expires if (held := cluster.lease()) else None
    name = record.instance.name if record.instance else environment.stack
    return Status(name, environment.cluster, all(one.is_note for one in found), expires, list(map(part, names)))
