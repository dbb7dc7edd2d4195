"""The last step, which makes a proven environment known."""

import json

import pulumi
from pulumi import Output

from components.cluster import Cluster
from components.part import Part
from testbed import model
from testbed.data import Data, merged
from testbed.host import drift
from testbed.tasks import Publish, Task


def publish(cluster: Cluster, parts: dict[str, Part]) -> None:
    request, plan = cluster.request, cluster.request.plan

    def tasks(tags: dict[str, str]) -> list[Task]:
        return [Publish(model.filled(plan.outputs, tags), model.filled(plan.variables, tags))]

    def finish(published: str) -> Data:
        if not pulumi.runtime.is_dry_run():
            drift.note_success(request.environment, request.engine, plan)
        return dict(json.loads(published))

    tags = Output.from_input(merged(*(part.tags for part in parts.values())))
    after = [resource for part in parts.values() for resource in part.last]
    outputs = cluster.step("publish the outputs", tags.apply(tasks), cluster.inside(None, after)).stdout.apply(finish)
    for name in ["kubeconfig", "cluster_name", "registry", *plan.outputs]:
        pulumi.export(name, outputs[name])
