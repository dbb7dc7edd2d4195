"""Changes to Trainer's runtimes. Each is idempotent, and can be deleted alone."""

from testbed.catalog.contracts import Scheduler, Site
from testbed.core import objects
from testbed.core.data import Data, dig, merged

NATIVE_GATE = "TrainJobWorkloadAwareScheduling"


def _jobs(runtime: Data) -> list[Data]:
    return list(dig(runtime, "spec.template.spec.replicatedJobs", []))


def use_nvidia_runtime(runtime: Data) -> None:
    """nvkind does not make `nvidia` containerd's default handler, and a TrainJob cannot choose one.

    Remove this when nvkind makes it the default, or when every supported GPU Operator uses CDI.
    """
    for pod in objects.pod_specs([runtime]):
        pod["runtimeClassName"] = "nvidia"


def share_memory(runtime: Data) -> None:
    """NCCL needs more than the 64 MiB of /dev/shm that a container gets.

    Remove this when Trainer's runtimes mount it themselves.
    """
    for pod in objects.pod_specs([runtime]):
        for container in pod["containers"]:
            mounts = container.setdefault("volumeMounts", [])
            if all(mount["mountPath"] != "/dev/shm" for mount in mounts):
                mounts.append({"name": "dshm", "mountPath": "/dev/shm"})
                if all(volume["name"] != "dshm" for volume in pod.setdefault("volumes", [])):
                    pod["volumes"].append({"name": "dshm", "emptyDir": {"medium": "Memory"}})


def schedule_as_gang(runtime: Data, scheduler: Scheduler) -> None:
    """A gang waits for all its pods, but JobSet makes a dependent job's pods only after the others are ready.

    So `dependsOn` goes, as before v2.3, and MPI's launcher retries until its nodes answer.
    """
    for job in _jobs(runtime):
        job.pop("dependsOn", None)
    for pod in objects.pod_specs([runtime]):
        pod["schedulerName"] = scheduler.name
    if scheduler.labels:
        runtime["spec"] = merged(runtime["spec"], {"template": {"metadata": {"labels": scheduler.labels}}})
    if scheduler.pod_group_policy:
        runtime["spec"]["podGroupPolicy"] = scheduler.pod_group_policy


def schedule_natively(runtime: Data) -> None:
    """The controller then makes a PodGroup as large as the job. `dependsOn` goes, as for any gang."""
    for job in _jobs(runtime):
        job.pop("dependsOn", None)
    runtime["spec"]["scheduling"] = {"schedulingPolicy": {"gang": {}}}


def knows_native_gangs(site: Site) -> bool:
    return NATIVE_GATE in site.reader.text(site.source().folder / "pkg/features/features.go")


def _makes_gangs(site: Site) -> bool:
    return knows_native_gangs(site) if site.settings.scheduler == "native" else site.settings.scheduler != "default"


def is_left_to_default(site: Site, runtime: Data) -> bool:
    """A job that needs another's finished work can never run beside it."""
    waits = [dependency["status"] for job in _jobs(runtime) for dependency in job.get("dependsOn", [])]
    return "Complete" in waits and _makes_gangs(site)


def apply(site: Site, runtime: Data) -> None:
    if site.gpu_runtime:
        use_nvidia_runtime(runtime)
    if site.settings.hardware != "cpu":
        share_memory(runtime)
    if _makes_gangs(site) and not is_left_to_default(site, runtime):
        schedule_natively(runtime) if site.settings.scheduler == "native" else schedule_as_gang(runtime, site.scheduler)
