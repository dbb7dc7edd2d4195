"""Sees that Pulumi would find nothing to do, in a third of the time that it takes. Any doubt is left to Pulumi."""

import shutil
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path

import testbed
from testbed import clusters
from testbed.catalog.model import Plan
from testbed.config.stacks import Stack
from testbed.core import scratch, secrets
from testbed.core.data import digest
from testbed.core.errors import Failure
from testbed.core.home import PROJECT
from testbed.lifecycle import generators, last_up, planning
from testbed.sources import build_inputs
from testbed.state import builds, instance
from testbed.state.environment import Environment
from testbed.state.records import Phase


def fingerprint(plan: Plan) -> str:
    """The program records it when it succeeds."""
    values = [secrets.value(one.variable) for part in plan.parts for one in part.secrets]
    return digest(plan, values, default=lambda one: [type(one).__name__, vars(one)] if is_dataclass(one) else str(one))


def circumstances(stack: Stack) -> str:
    """What decides Pulumi's work besides the plan and the state: the settings, this testbed, and the guard's engine."""
    package = Path(testbed.__file__).parent
    code = [*package.rglob("*.py"), *package.rglob("*.sh"), PROJECT / "__main__.py", PROJECT / "Pulumi.yaml"]
    programs = [sys.executable, shutil.which("docker"), shutil.which("podman")]
    versions = sorted((path, path.stat().st_mtime_ns) for path in code)
    return digest(instance.described(stack), stack.file, stack.given, programs, versions)


def _seal(environment: Environment, circumstances: str) -> str:
    return digest(state, circumstances) if (state := environment.state.digest()) else ""


def seal(environment: Environment, circumstances: str) -> None:
    """Only once Pulumi has ended well, since it prunes after the program has succeeded."""
    with environment.changing() as record:
        record.last_up.seal = _seal(environment, circumstances)


def _notes(stack: Stack, environment: Environment, circumstances: str) -> list[str] | None:
    """What the program would say, if it would do nothing."""
    record, cluster = environment.record, clusters.of(environment)
    if environment.phase is not Phase.READY or cluster.is_shared or stack.ciphers:
        return None
    if not record.last_up.seal or record.last_up.seal != _seal(environment, circumstances):
        return None
    if generators.are_due(stack.settings.addons, record.generated):
        return None
    planner = planning.planner(environment, stack.given, stack.settings, record.id)
    planner.has_generated = True
    planner, plan = planning.whole(environment, planner)
    for build in plan.builds:
        inputs = build_inputs.digests(build, builds.doubt(environment, build.name).exists())
        if inputs != builds.inputs(environment, build.name):
            return None
    if fingerprint(plan) != record.last_up.plan:
        return None
    tokens = last_up.examine(cluster, planner.identity, is_preview=False)
    return [*tokens.news, *dict.fromkeys(planner.notes)] if tokens.epoch == record.last_up.epoch else None


def renew(stack: Stack, environment: Environment, circumstances: str, warn: Callable[[str], None]) -> bool:
    """If the environment is as `up` would leave it, this does all that is left: it extends the lease."""
    with suppress(Failure), scratch.of_a_run(environment.cluster):
        if (notes := _notes(stack, environment, circumstances)) is not None:
            clusters.of(environment).renew(stack.settings.ttl)
            for note in notes:
                warn(secrets.redacted(note))
            return True
    return False
