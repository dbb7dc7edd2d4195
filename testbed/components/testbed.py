"""A whole environment from a stack's settings: the other components, in order."""

import json
from typing import Any, Literal, cast

import pulumi
import pulumi_kubernetes
from pulumi import Output, ResourceOptions

from testbed.catalog import addons
from testbed.components._wiring import naming
from testbed.components._wiring.arguments import Arguments, reported
from testbed.components._wiring.installation import children
from testbed.components._wiring.planned import Planned, generate
from testbed.components._wiring.transforms import Transforms
from testbed.components._wiring.workload import Workload
from testbed.components.addon import Addon, AddonArgs
from testbed.components.cluster import Cluster, ClusterArgs
from testbed.components.gpu_operator import GpuOperator
from testbed.components.grove import Grove
from testbed.components.inference import Inference
from testbed.components.runtimes import Runtimes
from testbed.components.scheduler import Scheduler
from testbed.components.trainer import Trainer
from testbed.lifecycle import unchanged
from testbed.steps.publish import Publish

OUTPUTS = ["kubeconfig", "cluster_name", "registry", "namespace", "scheduler_name", "queue", "capabilities", "images"]
_WORKLOADS: dict[str, type[Workload]] = {"trainer": Trainer, "grove": Grove, "inference": Inference}


class TestbedArgs(ClusterArgs, total=False):
    gpu_slices: int
    source: str
    upgrade_from: str
    images: list[dict[str, str]]
    install: Literal["kustomize", "helm"]
    runtimes: list[str]
    model_server: Literal["simulator", "vllm"]
    model: str
    prepare_only: bool
    values: dict[str, dict[str, Any]]
    addons: list[AddonArgs]
    timeout: str


class Testbed(pulumi.ComponentResource):
    """Its outputs are known once the environment is proven."""

    __test__ = False

    kubeconfig: Output[str]
    cluster_name: Output[str]
    registry: Output[str]
    namespace: Output[str]
    scheduler_name: Output[str]
    queue: Output[str]
    capabilities: Output[list[str]]
    images: Output[dict[str, str]]
    provider: pulumi_kubernetes.Provider

    def __init__(self, name: str, args: TestbedArgs | None = None, opts: ResourceOptions | None = None) -> None:
        with reported():
            arguments = Arguments(self, name, args, TestbedArgs)
            given = arguments.layer()
            whole = Planned.of(name, given, arguments.settings(given))
            settings = whole.planner.settings
            generated = generate(whole.environment, addons.in_order(settings.addons), settings.ready_timeout)
            whole, plan = whole.whole()
            fingerprint = unchanged.fingerprint(plan)
            transforms = Transforms(opts, whole.transformed)
            transforms.reach(plan.parts, naming.scope(name), self, whole.planner.notes)
        super().__init__("testbed:index:Testbed", name, None, transforms.for_pulumi)
        options = children(self, opts)
        cluster = Cluster(name, whole, ResourceOptions(parent=self, depends_on=options.depends_on))
        cluster._take_along(self, opts.parent if opts else None)
        self.provider = cluster.provider
        self._registrar = registrar = cluster._registrar
        registrar.generated |= generated
        registrar.fingerprint = fingerprint
        self._install(cluster, options)

        last = [resource for resources in registrar.last.values() for resource in resources]
        tasks, because = [Publish(plan.outputs, plan.variables)], registrar.revisions
        step = registrar.step("publish the outputs", tasks, registrar.inside(options, last), because=because)
        outputs = registrar.when_ready([step], step.stdout).apply(json.loads)
        for output in OUTPUTS:
            setattr(self, output, outputs[output])
        self.register_outputs({output: getattr(self, output) for output in OUTPUTS})

    @staticmethod
    def _install(cluster: Cluster, options: ResourceOptions) -> None:
        """Each component finds its settings on the cluster, and its parts in the plan."""
        scope, settings = cluster._registrar.scope, cluster._registrar.planner.settings

        def add_ons(are_early: bool) -> None:
            for addon in (one for one in addons.in_order(settings.addons) if bool(one.before) == are_early):
                args = {"name": addon.name, "cluster": cluster}
                Addon(scope + addon.name, cast(AddonArgs, args), options)

        if settings.hardware == "gpu":
            GpuOperator(f"{scope}gpu-operator", {"cluster": cluster}, options)
        scheduler = Scheduler(f"{scope}scheduler", {"cluster": cluster}, options)
        add_ons(are_early=True)
        kind = _WORKLOADS.get(settings.workload, Workload)
        workload = kind(scope + settings.workload, {"cluster": cluster, "scheduler": scheduler}, options)
        if isinstance(workload, Trainer):
            Runtimes(f"{scope}runtimes", {"trainer": workload}, options)
        add_ons(are_early=False)
