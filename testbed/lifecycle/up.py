"""Brings an environment up. The caller holds its lock."""

from contextlib import suppress
from dataclasses import asdict

from testbed.errors import Failure
from testbed.host import lease, pods, processes, pulumi, tools
from testbed.host.kube import ApiError, Kube
from testbed.lifecycle.timeline import Timeline
from testbed.planning import Request


def prepare(request: Request) -> None:
    """Everything that can refuse, before anything exists."""
    request.preflight()
    pulumi.install()
    tools.ensure("kubectl")  # for the user


def bring_up(request: Request, timeline: Timeline) -> None:
    environment = request.environment
    if environment.folder.exists():
        processes.end_marked(environment.cluster)  # we hold the lock, so these are a dead run's
    (environment.folder / "kept").unlink(missing_ok=True)
    request.instance.record()
    pulumi.create_stacks([environment])
    try:
        pulumi.operate(environment, "up", timeline.listen)
    except pulumi.Locked:
        raise
    except Failure as error:
        raise Failure(_cause(request, timeline) or str(error)) from None
    finally:
        if environment.folder.exists() and timeline.spans:
            environment.write("timeline", {"steps": [asdict(span) for span in timeline.spans.values()]})
    if "claim the name" not in timeline.spans:
        lease.renew(environment, request.engine, request.settings.ttl)


def _cause(request: Request, timeline: Timeline) -> str:
    """A step's own words, without the steps that it cancelled and without Pulumi's wrapping."""
    failure = request.environment.read("failure")
    if failure and failure["step"] in timeline.spans:
        return "{step}: {message}".format(**failure)
    errors = [error for error in timeline.errors if error != "update failed"]
    if any("Helm release" in error for error in errors):  # Helm names a failed hook, but not why it failed
        with suppress(ApiError):
            kube = Kube(request.environment.kubeconfig, timeout=5)
            if trouble := pods.worst(kube, kube.all("v1", "Pod", labels="job-name")):
                errors.append(trouble.reason)
    return "\n".join(errors)
