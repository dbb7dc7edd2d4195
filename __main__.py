"""The Pulumi program: settings, then a plan, then components."""

import sys

import pulumi

from components import Cluster, Part, publish
from testbed.errors import Failure
from testbed.host import drift, processes
from testbed.planning import Request
from testbed.stacks import Instance

processes.die_with_pulumi()
try:
    request = Request(Instance.find(pulumi.get_stack()))
    warnings = [] if pulumi.runtime.is_dry_run() else request.preflight()
    plan = request.plan
    tokens = drift.examine(request.environment, request.engine, plan)
    fingerprints = request.fingerprints
except Failure as error:
    pulumi.error(str(error))
    sys.exit(error.status)

for warning in [*warnings, *plan.notes, *([f"Making the cluster anew: {tokens.reason}."] if tokens.reason else [])]:
    pulumi.warn(f"testbed: {warning}")

cluster = Cluster(request, tokens)
parts: dict[str, Part] = {}
for part in plan.parts:
    parts[part.name] = Part(part, cluster, parts)
publish(cluster, parts)
