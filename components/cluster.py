"""The cluster, behind its guard. Everything inside it is deleted with it."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict

import pulumi
import pulumi_kubernetes
from pulumi import Input, Output, Resource, ResourceOptions
from pulumi_command import local

from testbed.host import drift, guard
from testbed.host.drivers import DRIVERS
from testbed.planning import Request
from testbed.tasks import Claim, Task


class Cluster(pulumi.ComponentResource):
    def __init__(self, request: Request, tokens: drift.Tokens) -> None:
        super().__init__("testbed:index:Cluster", "cluster")
        self.request, self.tokens = request, tokens
        environment, plan = request.environment, request.plan

        # Pulumi runs no `delete` for a `create` that failed or was killed, so deleting is a resource of its own.
        self.guard = local.Command(
            "guard",
            delete=guard.SCRIPT,
            environment=guard.variables(environment, request.engine),
            dir="/",
            add_previous_output_in_env=False,
            opts=ResourceOptions(
                parent=self,
                custom_timeouts=pulumi.CustomTimeouts(delete=f"{guard.TIMEOUT}s"),
                ignore_changes=["environment.GUARD_TMP"],  # each run of `testbed` has its own, and removes it
            ),
        )

        def claim(_: str) -> list[Task]:
            if not pulumi.runtime.is_dry_run():
                drift.note_start(environment, tokens, plan)
            nodes = DRIVERS[plan.cluster.driver].nodes(environment.cluster, plan.cluster.workers)
            return [Claim(request.settings.ttl, nodes)]

        anew = ResourceOptions(parent=self, delete_before_replace=True)
        self.claim = self.step("claim the name", self.guard.urn.apply(claim), anew, once=True)
        after_claim = anew.merge(ResourceOptions(depends_on=[self.claim, self.guard]))
        self.nodes = self.step("create the cluster", [plan.cluster], after_claim, once=True)

        # The provider decides once whether its cluster is reachable. An unknown path makes a preview skip that.
        path = str(environment.kubeconfig)
        self.provider = pulumi_kubernetes.Provider(
            "kubernetes",
            kubeconfig=self.nodes.stdout.apply(lambda _: path) if tokens.is_new else path,
            cluster_identifier=tokens.generation,
            delete_unreachable=True,
            upsert_existing_objects=True,  # a killed run leaves objects that the state does not know
            suppress_deprecation_warnings=True,
            opts=ResourceOptions(parent=self, depends_on=[self.nodes]),
        )
        self.register_outputs({})

    def inside(self, parent: Resource | None, after: Sequence[Resource]) -> ResourceOptions:
        return ResourceOptions(parent=parent, depends_on=[self.nodes, *after], deleted_with=self.nodes)

    def step(
        self,
        name: str,
        tasks: Input[list[Task]],
        options: ResourceOptions,
        because: Input[object] = "",
        once: bool = False,
    ) -> local.Command:
        """Tasks for `testbed.host.steps`. They run again when they or `because` change, and in each new epoch."""
        environment = self.request.environment
        order = {
            "name": name,
            "stack": environment.stack,
            "cluster": environment.cluster,
            "home": str(environment.home),
            "engine": asdict(self.request.engine),
            "timeout": self.request.settings.ready_timeout,
            "generation": self.tokens.generation,
            "epoch": "" if once else self.tokens.epoch,
        }
        details = Output.all(tasks=tasks, because=because)
        return local.Command(
            name,
            interpreter=[sys.executable, "-m", "testbed.host.steps"],
            create="create",
            update="update",
            stdin=details.apply(lambda known: json.dumps(order | known, default=Task.encoded)),
            triggers=[self.tokens.generation] if once else None,
            dir="/",
            add_previous_output_in_env=False,
            opts=options,
        )
