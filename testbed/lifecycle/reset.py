"""Leaves an environment as a first `up` would. The caller holds the lock."""

from testbed import clusters
from testbed.clusters import faults
from testbed.config.stacks import Stack
from testbed.lifecycle.timeline import Timeline
from testbed.lifecycle.up import bring_up
from testbed.state import locks
from testbed.state.environment import Environment
from testbed.state.records import Phase


def afresh(stack: Stack, timeline: Timeline) -> None:
    """It removes what tests have made, and `up` mends the rest. That needs no consent: this is the user's word."""
    environment = Environment.named(stack.name)
    locks.refuse_if_pulumi_runs(environment)
    if environment.phase.has_cluster and environment.record.is_upgraded:  # no release can be downgraded for sure
        timeline.warn(f"{stack.name} has been upgraded, so it is made anew at its `upgradeFrom`.")
        cluster = clusters.of(environment)
        cluster.remove(timeline.warn) if cluster.is_shared else environment.enter(Phase.REMOVING)
    if environment.phase.has_cluster:
        cluster, record = clusters.of(environment), environment.record
        if record.inheritance and record.has_doubtful_baseline:
            timeline.warn(
                "An earlier release made this cluster, so what it holds now counts as made by `up`, and stays."
            )
        if record.inheritance or not cluster.answers():
            bring_up(stack, timeline, replace=True)
        session = cluster.session(lambda text: timeline.warn(text[6:]) if text.startswith("note: ") else None, 120)
        faults.heal(cluster, session)
        if count := cluster.reset(session):
            timeline.warn(f"Removed {count} object(s) that were made since `up`.")
    bring_up(stack, timeline, replace=True)
