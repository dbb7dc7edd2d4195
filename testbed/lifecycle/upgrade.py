"""Moves an environment from `upgradeFrom` to its own source."""

from contextlib import nullcontext

from testbed import clusters
from testbed.clients import tools
from testbed.clusters.interface import Say
from testbed.core import objects, pods, secrets
from testbed.core.data import Data, dig
from testbed.core.errors import Failure, Refusal
from testbed.lifecycle import last_up
from testbed.objects import inventory
from testbed.objects.session import Session
from testbed.state import locks
from testbed.state.environment import Environment
from testbed.state.records import FailedStep, Phase
from testbed.steps.context import Step
from testbed.steps.task import Task
from testbed.steps.upgrade import staged


def _running(session: Session) -> dict[str, set[tuple[str, int]]]:
    """By workload, each pod that is not on its way out, with its restarts."""
    places = {*inventory.namespaces(inventory.of_all(session.environment)), session.environment.record.namespace}
    found: dict[str, set[tuple[str, int]]] = {}
    for pod in (
        pod for place in (places if session.is_shared else [""]) for pod in session.kube.all("v1", "Pod", place)
    ):
        if not (dig(pod, "metadata.deletionTimestamp") or dig(pod, "status.phase") in ("Succeeded", "Failed")):
            owner = objects.title(session.kube.lineage(pod)[0])
            found.setdefault(owner, set()).add((pod["metadata"]["uid"], pods.restart_count(pod)))
    return found


def _staged(environment: Environment) -> dict[str, list[Data]]:
    record, name = environment.record, environment.stack
    if record.is_upgraded:
        raise Refusal(f"{name} has been upgraded. `testbed reset` makes it anew at its `upgradeFrom`.")
    if environment.phase is not Phase.READY:
        raise Refusal(f"{name} is not ready. Run `testbed up` first.")
    if not record.upgrades:
        raise Refusal(f"{name} has no `upgradeFrom`. Give its workload or an add-on one, and run `testbed up`.")
    session = clusters.of(environment).session()
    return {part: staged(session, record.namespace, part) for part in record.upgrades}


def upgrade(environment: Environment, say: Say) -> list[str]:
    """Returns the workloads whose pods were replaced or restarted."""
    with nullcontext() if locks.is_held_by_a_run(environment) else locks.held(environment, "upgrade"):
        parts, cluster = _staged(environment), clusters.of(environment)
        tools.extend_path()
        before = _running(cluster.session())
        with environment.changing() as record:
            record.is_upgraded = True
        for part, tasks in parts.items():
            say(f"upgrading {part}")
            secrets.learn(secrets.held_by(item for task in tasks for item in dig(task, "objects", [])))
            step = Step(cluster, record.generation, record.ready_timeout, part)
            step.may_mend, step.inventory.commands = False, {}
            try:
                for task in tasks:
                    Task.decoded(task).run(step)
            except Failure as error:
                message = secrets.redacted(str(error))
                with environment.changing() as record:
                    record.failure, record.last_up.surroundings = FailedStep(f"{part}: upgrade", message), None
                environment.enter(Phase.INSTALLING)
                raise Failure(f"The upgrade of {part} failed. {message}") from None
            finally:
                step.pid_file.unlink(missing_ok=True)
        last_up.settle(cluster)
        after = _running(cluster.session())
    return sorted(name for name, was in before.items() if name in after and not was <= after[name])
