"""Brings an environment up. The caller holds its lock."""

import json

from testbed.clients import processes, pulumi
from testbed.config.stacks import Stack
from testbed.core import secrets
from testbed.core.errors import FAILED, REFUSED, Failure, Refusal
from testbed.images import archives
from testbed.lifecycle import doctor, unchanged
from testbed.lifecycle.timeline import Timeline
from testbed.sources import releases
from testbed.state import files, instance
from testbed.state.environment import Environment


def prepare(stack: Stack, replace: bool = False) -> None:
    """Refuses what can be refused without a plan, and installs the tools that make one."""
    for variable in stack.settings.credentials:
        secrets.require(variable)
    archives.given()
    environment = Environment.named(stack.name)
    if not replace:
        instance.refuse_a_takeover(stack)
    doctor.admit(environment, stack.settings, doctor.engine_of(environment, stack.settings))
    releases.ensure_pulumi()
    releases.ensure("kubectl")  # for the user
    if environment.record.is_temporary:  # its run is dead, since we hold the lock; a sweep would take it for an orphan
        with environment.changing() as record:
            record.is_temporary = False


def bring_up(stack: Stack, timeline: Timeline, replace: bool = False) -> None:
    """`replace` is the user's consent to lose what the cluster holds, should it have to be made anew."""
    environment = Environment.named(stack.name)
    if environment.folder.exists():
        processes.end_marked(environment.cluster)  # we hold the lock, so these are a dead run's
    state = environment.state
    had_stack = state.may_exist()
    order = {instance.VARIABLE: json.dumps(instance.described(stack)), instance.CONSENT: "yes" if replace else ""}
    try:
        with state.program(order, instance.config(stack)) as program:
            circumstances = unchanged.circumstances(stack)
            if unchanged.renew(stack, environment, circumstances, timeline.warn):
                return
            pulumi.create_stacks([state])
            program.up(timeline.listen)
        unchanged.seal(environment, circumstances)
    except pulumi.Locked:
        raise
    except Failure as error:
        cause = _cause(environment, timeline) or error
        if isinstance(cause, Refusal) and not had_stack:
            state.remove()
        raise cause from None
    finally:
        if environment.folder.exists() and timeline.spans:
            files.write(environment.folder / "timeline.json", {"steps": list(timeline.spans.values())})


def _cause(environment: Environment, timeline: Timeline) -> Failure | None:
    """The program's or a step's own words, without the steps that it cancelled and without Pulumi's wrapping."""
    for mark, kind in ((REFUSED, Refusal), (FAILED, Failure)):
        if said := [error.partition(mark)[2] for error in timeline.errors if mark in error]:
            return kind(said[0])
    failure = environment.readable_record.failure
    if failure and (failure.step in timeline.spans or failure.step.endswith(": prune")):
        return Failure(f"{failure.step}: {failure.message}")
    errors = [error for error in timeline.errors if error != "update failed"]
    return Failure("\n".join(errors)) if errors else None
