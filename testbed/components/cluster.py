"""The cluster, behind its guard. Everything inside it is deleted with it."""

import os
from dataclasses import dataclass
from typing import Literal, TypedDict

import pulumi
import pulumi_kubernetes
from msgspec.structs import asdict
from pulumi import Output, ResourceOptions, ResourceTransformationArgs, ResourceTransformationResult
from pulumi_command import local

from testbed import catalog, clusters
from testbed.catalog.planner import Planner
from testbed.clusters import guard, interface, ports, registry
from testbed.components._wiring import format_1, guest, naming, parts
from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import children
from testbed.components._wiring.registrar import Registrar
from testbed.config.settings import Settings
from testbed.core.data import Data, digest
from testbed.core.errors import NOTE
from testbed.images import room
from testbed.lifecycle import consent, doctor, last_up
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.state import instance
from testbed.state.environment import Environment
from testbed.steps.cluster import Claim, Create, Resume
from testbed.steps.task import Task


class ClusterArgs(TypedDict, total=False):
    hardware: Literal["cpu", "gpu", "sim"]
    cluster: Literal["kind", "k3d", "existing"]
    kind_config: str
    kubeconfig: str
    context: str
    push_to: str
    stock: bool
    engine: Literal["docker", "podman"]
    kubernetes: str
    workers: int
    gpus: int
    fake_nodes: int
    fake_node_cpus: int
    fake_node_memory: str
    fake_node_gpus: int
    registry: bool
    registry_port: int
    preload: list[str]
    versions: dict[str, str]
    ttl: str
    ready_timeout: str
    # Shapes the nodes as that project's suite expects them. It installs nothing.
    workload: str


@dataclass(frozen=True)
class Planned:
    given: Data
    environment: Environment
    planner: Planner

    @classmethod
    def of(cls, name: str, given: Data, settings: Settings) -> "Planned":
        environment, environment_id = naming.identify(name, settings)
        return cls(given, environment, Planner(settings, Reader(Mirror(), settings.kubernetes), environment_id))


def _refuse_if_impossible(cluster: interface.Cluster, planner: Planner, tokens: last_up.Tokens) -> None:
    """Asked before a cluster is made, and before the one that it replaces is removed."""
    ports.refuse_if_taken(planner.shape, cluster.environment.cluster, cluster.engine)
    if takers := cluster.layout(planner.shape).takers:
        room.refuse_if_short(cluster.engine, [one for part in planner.parts for one in part.images], len(takers))
    # Plain `pulumi up` has shown the replacement in its preview.
    if tokens.changed and instance.VARIABLE in os.environ and not os.environ.get(instance.CONSENT):
        consent.require(cluster, tokens.changed)


def _identity(planner: Planner) -> dict[str, str]:
    settings = planner.settings
    return {
        "cluster shape": planner.shape.identity,
        "scheduler": settings.scheduler,
        "scheduler's version or queue": digest(catalog.scheduler(settings).identity),
        # What its toolkit changes on a node stays.
        "GPU Operator": settings.version("gpu-operator") if planner.shape.real_gpus else "",
    }


class Cluster(pulumi.ComponentResource):
    """A throw-away cluster whose nodes are Ready and whose DNS answers."""

    kubeconfig: Output[str]
    cluster_name: Output[str]
    registry: Output[str]
    namespace: Output[str]
    # A resource that takes it goes with the cluster, whatever state that is in.
    provider: pulumi_kubernetes.Provider

    def __init__(self, name: str, args: ClusterArgs | None = None, opts: ResourceOptions | None = None) -> None:
        with reported():
            whole = self._plan(name, args)
            self._given, environment, planner = whole.given, whole.environment, whole.planner
            planned, settings, is_preview = planner.cluster(), planner.settings, pulumi.runtime.is_dry_run()
            engine = doctor.engine_of(environment, settings)
            cluster = clusters.driver(settings.cluster)(environment, engine)
            guest.locate(cluster, settings)
            warnings = [] if is_preview else doctor.admit(environment, settings, engine)
            tokens = last_up.examine(cluster, _identity(planner), is_preview)
            if tokens.is_new and not is_preview:
                _refuse_if_impossible(cluster, planner, tokens)
            self._registrar = registrar = Registrar(planner, cluster, tokens, naming.scope(name))
            registrar.check(planner.parts, planner.shape)
        for text in [*warnings, *tokens.news]:
            pulumi.warn(NOTE + text)
        registrar.tell_notes()

        super().__init__("testbed:index:Cluster", name, planner.shape.described | parts.described(planned), opts)
        options = children(self, opts)
        self._make(options)
        self.provider = registrar.provider = self._connect(options)
        self._take_along(self, opts.parent if opts else None)
        last = [resource for part in planned for resource in parts.register(registrar, part, options)]
        ready = registrar.when_ready(last, registrar.running.stdout)
        self.kubeconfig = ready.apply(lambda _: str(environment.kubeconfig))
        self.cluster_name = ready.apply(lambda _: environment.cluster)
        self.registry = ready.apply(lambda _: registry.address(environment, engine))
        self.namespace = ready.apply(lambda _: planner.namespace)
        names = ("kubeconfig", "cluster_name", "registry", "namespace")
        self.register_outputs({one: getattr(self, one) for one in names})

    def _plan(self, name: str, args: ClusterArgs | None) -> Planned:
        arguments = Arguments(self, name, args, ClusterArgs)
        given = {"workload": "none"} | arguments.layer()
        return Planned.of(name, given, arguments.settings(given))

    def _make(self, options: ResourceOptions) -> None:
        registrar = self._registrar
        cluster, planner = registrar.cluster, registrar.planner

        def own(name: str, more: ResourceOptions) -> ResourceOptions:
            return options.merge(registrar.aliases("cluster", format_1.COMMAND, name)).merge(more)

        # Pulumi runs no `delete` for a `create` that failed or was killed, so deleting is a resource of its own.
        # Under another name it is another cluster, so the guard of the old one has to run.
        lasting = ResourceOptions(
            custom_timeouts=pulumi.CustomTimeouts(delete=None if registrar.cluster.is_shared else f"{guard.TIMEOUT}s"),
            ignore_changes=["environment.GUARD_TMP"],  # each run of `testbed` has its own, and removes it
            replace_on_changes=["environment.GUARD_CLUSTER"],
        )
        # As the Output that it is, its URN would depend on all that is inside it.
        owner = Output.all(self.urn.future()).apply(lambda known: str(known[0]))
        script, variables = cluster.guard()
        recorded = local.Command(
            f"{registrar.scope}guard",
            delete=script,
            environment={**variables, "GUARD_ID": planner.environment_id, "GUARD_OWNER": owner},
            dir="/",
            add_previous_output_in_env=False,
            opts=own("guard", lasting),
        )

        def claim(urns: list[str]) -> list[Task]:
            if not registrar.is_preview:
                last_up.note_start(cluster, planner.environment_id, registrar.tokens, urns[0])
                guest.record(cluster)
            return [Claim(planner.settings.ttl, asdict(cluster.layout(planner.shape)), _identity(planner))]

        anew = ResourceOptions(delete_before_replace=True, depends_on=[recorded])
        name = "claim the name"
        registrar.claim = registrar.step(name, Output.all(owner, recorded.urn).apply(claim), own(name, anew), once=True)
        name, anew = "create the cluster", anew.merge(ResourceOptions(depends_on=[registrar.claim]))
        creation = registrar.handed(name, [Create(**planner.shape.creation)])  # a kindConfig may hold a password
        registrar.nodes = registrar.step(name, creation, own(name, anew), once=True)
        after_nodes = ResourceOptions(
            depends_on=[registrar.nodes], deleted_with=registrar.nodes, ignore_changes=["create"]
        )
        is_old = not registrar.tokens.is_new  # a new cluster has just answered kind
        registrar.running = registrar.step("reach the cluster", [Resume()], options.merge(after_nodes), at_first=is_old)

    def _connect(self, options: ResourceOptions) -> pulumi_kubernetes.Provider:
        registrar = self._registrar
        path, tokens = str(registrar.environment.kubeconfig), registrar.tokens
        options = options.merge(registrar.aliases("cluster", "pulumi:providers:kubernetes", "kubernetes"))
        return pulumi_kubernetes.Provider(
            f"{registrar.scope}kubernetes",
            # The provider decides once whether its cluster is reachable. An unknown path makes a preview skip that.
            kubeconfig=registrar.nodes.stdout.apply(lambda _: path) if tokens.is_new else path,
            cluster_identifier=tokens.generation,
            delete_unreachable=not registrar.cluster.is_shared,
            upsert_existing_objects=True,  # our steps make the objects, and a killed run leaves some unrecorded
            suppress_deprecation_warnings=True,
            # It asks once for the schema, which a busy server takes more than the usual 32 s to put together.
            kube_client_settings={"timeout": 180},
            opts=options.merge(ResourceOptions(depends_on=[registrar.nodes, registrar.running])),
        )

    def _take_along(self, *parents: pulumi.Resource | None) -> None:
        """Whatever uses the provider is `deleted_with` the cluster, so that no API server has to answer a destroy."""

        def transformation(args: ResourceTransformationArgs) -> ResourceTransformationResult | None:
            opts = args.opts
            offered = opts.providers.values() if isinstance(opts.providers, dict) else opts.providers or []
            own = next((one for one in [opts.provider, *offered] if one and one.package == "kubernetes"), None)
            provider = own or (opts.parent and opts.parent.get_provider(args.type_))
            if provider is not self.provider or opts.deleted_with or not args.type_.startswith("kubernetes:"):
                return None
            return ResourceTransformationResult(args.props, self._registrar.inside(opts))

        if self._registrar.cluster.is_shared:  # nothing takes them along there, so Pulumi has to delete them
            return
        pulumi.runtime.register_stack_transformation(transformation)
        for made_before in filter(None, parents):  # these have already copied the stack's transformations
            made_before._transformations.append(transformation)
