"""The cluster, behind its guard. Everything inside it is deleted with it."""

from typing import Any, Literal, TypedDict

import pulumi
import pulumi_kubernetes
from msgspec.structs import asdict
from pulumi import Output, ResourceOptions, ResourceTransformationArgs, ResourceTransformationResult
from pulumi_command import local

from testbed import clusters
from testbed.clusters import guard, registry
from testbed.components._wiring import format_1, guest, naming, parts
from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import children
from testbed.components._wiring.planned import Planned
from testbed.components._wiring.registrar import Registrar
from testbed.components._wiring.transforms import Transforms
from testbed.config.settings import SchedulerName
from testbed.lifecycle import doctor, last_up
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
    gpu_api: Literal["device-plugin", "dra"]
    topology: list[dict[str, Any]]
    load_balancer: bool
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
    # Turns on the feature gates that this scheduler needs. It installs nothing.
    scheduler: SchedulerName


class Cluster(pulumi.ComponentResource):
    """A throw-away cluster whose nodes are Ready and whose DNS answers."""

    kubeconfig: Output[str]
    cluster_name: Output[str]
    registry: Output[str]
    namespace: Output[str]
    # A resource that takes it goes with the cluster, whatever state that is in.
    provider: pulumi_kubernetes.Provider

    def __init__(
        self, name: str, args: ClusterArgs | Planned | None = None, opts: ResourceOptions | None = None
    ) -> None:
        with reported():
            whole = args if isinstance(args, Planned) else self._plan(name, args)
            self._given, environment, planner = whole.given, whole.environment, whole.planner
            planned, settings = planner.cluster(), planner.settings
            transforms = Transforms(opts, whole.transformed)
            transforms.reach(planned, naming.scope(name), self, planner.notes)
            engine = doctor.engine_of(environment, settings)
            cluster = clusters.driver(settings.cluster)(environment, engine)
            guest.locate(cluster, settings)
            planner.notes += [] if pulumi.runtime.is_dry_run() else doctor.admit(environment, settings, engine)
            self._registrar = registrar = Registrar(planner, cluster, naming.scope(name), whole.transformed)
            if whole is args:  # every component's share of the cluster's identity is known
                _ = registrar.tokens
            registrar.check(planner.parts, planner.shape)
        registrar.tell_notes()
        inputs = planner.shape.described | parts.described(planned)
        super().__init__("testbed:index:Cluster", name, inputs, transforms.for_pulumi)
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
            whole = options.merge(registrar.aliases("cluster", format_1.COMMAND, name)).merge(more)
            whole.protect = None  # these three are the cluster, so they inherit it
            return whole

        # Pulumi runs no `delete` for a `create` that failed or was killed, so deleting is a resource of its own.
        # Under another name it is another cluster, so the guard of the old one has to run.
        lasting = ResourceOptions(
            custom_timeouts=pulumi.CustomTimeouts(delete=None if registrar.cluster.is_shared else f"{guard.TIMEOUT}s"),
            ignore_changes=["environment.GUARD_TMP"],  # each run of `testbed` has its own, and removes it
            replace_on_changes=["environment.GUARD_CLUSTER"],
        )
        # Whatever takes `self.urn` depends on all of the component's children, so the guard takes its bare value.
        owner = Output.all(self.urn.future(), registrar.later(lambda _: "")).apply(lambda known: str(known[0]))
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
                with cluster.environment.changing() as record:
                    record.kubernetes, record.is_upgraded = planner.settings.kubernetes, planner.is_upgraded
                    record.is_protected = bool(recorded._protect)  # no public name tells what a resource inherits
            return [Claim(planner.settings.ttl, asdict(cluster.layout(planner.shape)), registrar.identity)]

        anew = ResourceOptions(delete_before_replace=True, depends_on=[recorded])
        name = "claim the name"
        registrar.begun = Output.all(owner, recorded.urn).apply(claim)
        registrar.claim = registrar.step(name, registrar.begun, own(name, anew), once=True)
        name, anew = "create the cluster", anew.merge(ResourceOptions(depends_on=[registrar.claim]))
        registrar.nodes = registrar.step(name, [Create(**planner.shape.creation)], own(name, anew), once=True)
        after_nodes = ResourceOptions(
            depends_on=[registrar.nodes], deleted_with=registrar.nodes, ignore_changes=["create"]
        )
        # A new cluster has just answered kind.
        at_first = registrar.later(lambda tokens: None if tokens.is_new else "run")
        registrar.running = registrar.step("reach the cluster", [Resume()], options.merge(after_nodes), create=at_first)

    def _connect(self, options: ResourceOptions) -> pulumi_kubernetes.Provider:
        registrar = self._registrar
        path = str(registrar.environment.kubeconfig)
        options = options.merge(registrar.aliases("cluster", "pulumi:providers:kubernetes", "kubernetes"))
        return pulumi_kubernetes.Provider(
            f"{registrar.scope}kubernetes",
            # The provider decides once whether its cluster is reachable. An unknown path makes a preview skip that.
            kubeconfig=registrar.later(
                lambda tokens: registrar.nodes.stdout.apply(lambda _: path) if tokens.is_new else path
            ),
            cluster_identifier=registrar.later(lambda tokens: tokens.generation),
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
        for made_before in filter(None, parents):  # they have copied the stack's, and no public name adds one
            made_before._transformations.append(transformation)
