"""The first steps of an environment."""

from dataclasses import dataclass

from testbed.core.blueprint import Blueprint
from testbed.core.data import Data
from testbed.state.records import Layout, Phase
from testbed.steps.context import Step
from testbed.steps.task import Task


@dataclass(frozen=True)
class Claim(Task):
    """Clear away what an earlier cluster of this name left, and record the owner."""

    ttl: int
    layout: Data
    identity: dict[str, str]

    def run(self, step: Step) -> None:
        environment = step.environment
        is_new = not step.is_claimed
        if is_new:
            step.cluster.claim(step.generation, Layout(**self.layout))
        environment.pulse.mkdir(exist_ok=True)
        step.cluster.renew(self.ttl)
        with environment.changing() as record:
            record.identity = self.identity
        if is_new:
            environment.enter(Phase.CLAIMED)


@dataclass(frozen=True)
class Create(Task, Blueprint):
    def run(self, step: Step) -> None:
        if not step.environment.phase.has_cluster:
            made = step.cluster.create(self, step.say)
            with step.environment.changing() as record:
                record.made = made
            if step.is_claimed:
                step.environment.enter(Phase.INSTALLING)


@dataclass(frozen=True)
class Resume(Task):
    """See that the cluster answers, is healed, and that all that is ours in it carries the ID."""

    def run(self, step: Step) -> None:
        from testbed.clusters import faults
        from testbed.objects import inheritance

        step.cluster.resume(step)
        faults.heal(step.cluster, step)
        step.wait("what an older release made to be marked", lambda: inheritance.claim(step))
