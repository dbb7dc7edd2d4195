"""Kubeflow Trainer's control plane, with JobSet."""

from testbed.catalog import install, proof
from testbed.catalog.contracts import Site, Source, Workload
from testbed.catalog.model import NODES, SYSTEM, Part
from testbed.catalog.workloads import runtime_patches, runtimes
from testbed.core import objects
from testbed.core.data import Data, dig, walk
from testbed.core.images import Build, placeholder, split_image
from testbed.steps.proof import Prove
from testbed.steps.waits import ReleaseLease

NAMESPACE = "kubeflow-system"
CONTROLLER = "trainer-controller-manager"
# The controller's Dockerfile mounts the whole checkout, but compiles only the Go code and the templates it embeds.
_NOT_COMPILED = [
    *(f"/{folder}" for folder in ["docs", "proposals", "examples", "manifests", "charts", "test", "hack", "bin"]),
    *(f"/{folder}" for folder in ["artifacts", ".git", ".github", ".venv", "api/python_api", "api/openapi-spec"]),
    *(f"/{top}/{name}" for top in ("cmd", "pkg") for name in ("initializers", "data_cache")),
    *["/cmd/runtimes", "/cmd/trainers", "*.md", "*_test.go"],
]
# The chart's section for each runtime image whose tag it lets one set.
_RUNTIME_VALUES = {
    "deepspeed-runtime": "deepspeedDistributed",
    "mlx-runtime": "mlxDistributed",
    "xgboost-runtime": "xgboostDistributed",
    "torchtune-trainer": "torchtuneDistributed",
}


def _gates(site: Site, source: Source) -> list[str]:
    """An unknown gate stops the controller. A mirror may hold no Go code, so the CRD is asked too."""
    crd = "manifests/base/crds/trainer.kubeflow.org_trainjobs.yaml"
    features = site.reader.text(source.folder / "pkg/features/features.go")
    has_status = "TrainJobStatus" in features if features else "trainerStatus" in site.reader.text(source.folder / crd)
    is_native = site.settings.scheduler == "native" and runtime_patches.knows_native_gangs(site)
    return [*["TrainJobStatus"] * has_status, *[runtime_patches.NATIVE_GATE] * is_native]


def _by_kustomize(site: Site, source: Source, builds: list[Build], after: list[str]) -> Part:
    items = site.reader.kustomize(source.folder / "manifests/overlays/manager")
    for container in objects.containers(items):
        repository, tag = split_image(container["image"])
        if repository.endswith("/k8s-staging-images/jobset/jobset"):  # v2.1.0 and v2.2.0; staging images expire
            container["image"] = f"registry.k8s.io/jobset/jobset:{tag}"
        if repository.endswith(CONTROLLER) and (gates := _gates(site, source)):
            container.setdefault("args", []).append("--feature-gates=" + ",".join(f"{one}=true" for one in gates))
    install.start_promptly(site, items)
    for deployment in objects.of_kind(items, "Deployment") if site.settings.is_tuned else []:
        # The status server never reports that it has stopped, so an old controller would stay leader for 30 s.
        deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 1
        # The old one stops while the new one starts.
        deployment["spec"]["strategy"] = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "100%"}}
    return install.manifests(site, "trainer", items, after, builds)


def _by_helm(site: Site, source: Source, builds: list[Build], after: list[str]) -> Part:
    gates = {"config": {"featureGates": dict.fromkeys(names, True)}} if (names := _gates(site, source)) else {}
    # The chart's runtimes come from a hook that no value can patch, so ours are applied unless the stack wants those.
    asked = walk(site.values("trainer").get("runtimes"))
    as_upstream = any(dig(section, switch) for section in asked for switch in ("defaultEnabled", "enabled"))
    needed = runtimes.builds_for(source, runtimes.chosen(site, source)) if as_upstream else []
    tagged = [build for build in needed if build.name in _RUNTIME_VALUES]
    values = {
        "image": {"tag": source.published or placeholder(CONTROLLER)},
        "manager": gates,
        "runtimes": {
            "defaultEnabled": False,
            **{_RUNTIME_VALUES[build.name]: {"image": {"tag": placeholder(build.name)}} for build in tagged},
        },
        **({"jobset": {"controller": {"resources": install.SMALL_REQUESTS}}} if site.settings.is_tuned else {}),
    }
    # `trainer` is the release that upstream's Helm job installs, and later uninstalls by name.
    folder, release = source.folder / "charts/kubeflow-trainer", "trainer" if as_upstream else "kubeflow-trainer"
    part = install.chart(site, "trainer", folder, release, NAMESPACE, values, after)
    part.builds = [*builds, *tagged]
    return part


def _proof(site: Site) -> list[Data]:
    """A TrainJob on a runtime of its own, which is patched like the others, since any of those may be left out."""
    pod = {"spec": {"containers": [proof.container(site, "node")]}}
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
    job = {"name": "node", "template": {"metadata": {"labels": labels}, "spec": {"backoffLimit": 0, "template": pod}}}
    spec = {"mlPolicy": {"numNodes": 1}, "template": {"spec": {"replicatedJobs": [job]}}}
    runtime = objects.make(runtimes.API, "TrainingRuntime", "proof", site.namespace, spec=spec)
    runtime_patches.apply(site, runtime)
    reference = {"runtimeRef": {"kind": "TrainingRuntime", "name": "proof"}}
    return [runtime, objects.make(runtimes.API, "TrainJob", "proof", site.namespace, spec=reference)]


def parts(site: Site) -> list[Part]:
    source = site.source()
    builds = [] if source.published else [runtimes.build(source, CONTROLLER, f"cmd/{CONTROLLER}", _NOT_COMPILED)]
    if site.settings.scheduler == "native" and not runtime_patches.knows_native_gangs(site):
        site.notes.append(
            "This revision of Trainer makes no PodGroup for Kubernetes' scheduler: TrainJobs are not gangs."
        )
        site.lacking.update(site.scheduler.capabilities)
    # The controller looks for PodGroup CRDs once, when it starts.
    after: list[str] = [site.settings.scheduler] if site.scheduler.pod_group_policy else []
    trainer = (_by_helm if site.settings.install == "helm" else _by_kustomize)(site, source, builds, after)
    # Without DNS the controller reports ready, and then exits while the runtimes are being applied.
    trainer.pods_after = [NODES, SYSTEM]
    # An old controller may stop before the new one is ready, or after it.
    release = ReleaseLease(NAMESPACE, "trainer.kubeflow.org")
    trainer.ready = [release, *trainer.ready, release] if site.settings.is_tuned else trainer.ready
    prove = Prove(_proof(site), site.namespace, site.scheduler.name, has_one_stage=True)
    return [trainer, Part("proof", [*site.earlier, "trainer"], ready=[prove])]


WORKLOAD = Workload(parts, "github.com/kubeflow/trainer", runtimes.parts, "manifests/overlays/manager")
