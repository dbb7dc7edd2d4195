"""What Pulumi cannot see: whether the cluster is still there, and whether it is as the last `up` left it."""

import os
import uuid
from contextlib import suppress
from dataclasses import dataclass

from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from testbed import objects
from testbed.data import Data, dig, digest
from testbed.home import Environment
from testbed.host import images, processes, secrets
from testbed.host.engine import Engine
from testbed.host.kube import ApiError, Kube
from testbed.model import Plan

_RESTART_SECONDS = 60
_HUNG_SECONDS = 10


@dataclass(frozen=True)
class Tokens:
    # A new generation makes the cluster anew. A new epoch repeats every step, waits and proof included.
    generation: str
    epoch: str
    is_new: bool = False
    # Why an existing cluster is given up.
    reason: str = ""


def answers(environment: Environment, patience: float) -> bool:
    retry = retry_if_exception_type(ApiError)
    try:
        ask = Retrying(retry=retry, wait=wait_fixed(0.5), stop=stop_after_delay(patience), reraise=True)
        ask(Kube(environment.kubeconfig, timeout=3).request, "GET", "/readyz")
    except ApiError:
        return False
    return True


def _surroundings(environment: Environment, engine: Engine, plan: Plan) -> Data:
    containers = engine.inspect("container", *environment.read("cluster").get("containers", []))
    running = [one["State"]["StartedAt"] for one in containers if one["State"]["Status"] == "running"]
    return {"started": running, "images": digest(images.ids(engine, plan.images))}


def _secret_differs(environment: Environment, plan: Plan) -> bool:
    for task in plan.secrets:
        stored = Kube(environment.kubeconfig).get("v1", "Secret", task.name, task.namespace)
        if (value := secrets.value(task.variable)) and dig(stored, "data", {}).get(task.key) != secrets.encoded(value):
            return True
    return False


def _presence(environment: Environment, plan: Plan) -> dict[str, bool]:
    """Whether each of the plan's lasting objects exists. A kind that cannot be listed just now is left out."""
    items = [item for part in plan.parts for item in part.manifest() if item["kind"] not in ("Job", "Pod")]
    kube, presence = Kube(environment.kubeconfig, _HUNG_SECONDS), {}
    for api_version, kind in {(item["apiVersion"], item["kind"]) for item in items}:
        with suppress(ApiError):
            names = kube.names(api_version, kind)
            for item in (item for item in objects.of_kind(items, kind) if item["apiVersion"] == api_version):
                places = (dig(item, "metadata.namespace"), "")  # a custom kind may turn out to have no namespace
                presence[objects.title(item)] = any((place, item["metadata"]["name"]) in names for place in places)
    return presence


def examine(environment: Environment, engine: Engine, plan: Plan) -> Tokens:
    last, cluster, fresh = environment.read("last-up"), environment.read("cluster"), uuid.uuid4().hex[:12]

    def anew(reason: str = "") -> Tokens:
        return Tokens(fresh, fresh, True, reason)

    if not cluster or cluster["generation"] != last.get("generation"):
        return anew()
    identity = plan.identity
    if changed := [name for name, value in last["identity"].items() if identity.get(name) != value]:
        return anew(f"{', '.join(changed)} cannot be changed or removed in place")
    if any(environment.folder.glob("installing-*.json")):
        return anew("a Helm operation did not finish")
    now = _surroundings(environment, engine, plan)
    if len(now["started"]) != len(cluster["containers"]):
        engine.containers(environment.cluster)  # fails if it is the engine that is down
        return anew("a node is stopped or missing")
    restarted = now["started"] != dig(last, "surroundings.started")
    if not answers(environment, _RESTART_SECONDS if restarted else _HUNG_SECONDS):
        return anew("its API server does not answer")
    presence = _presence(environment, plan)
    if gone := [title for title in environment.read("made").get("objects", []) if presence.get(title) is False]:
        return anew(f"{gone[0]} was deleted")
    unchanged = (
        now == last.get("surroundings") and environment.read("outputs") and not _secret_differs(environment, plan)
    )
    return Tokens(last["generation"], last["epoch"] if unchanged else fresh)


def note_start(environment: Environment, tokens: Tokens, plan: Plan) -> None:
    started = {
        "generation": tokens.generation,
        "epoch": tokens.epoch,
        "identity": plan.identity,
        "program": os.getpid(),
    }
    environment.write("last-up", started)
    environment.forget("failure")


def note_success(environment: Environment, engine: Engine, plan: Plan) -> None:
    """Without this, the next `up` starts a new epoch."""
    environment.write("made", {"objects": [title for title, exists in _presence(environment, plan).items() if exists]})
    environment.write(
        "last-up", environment.read("last-up") | {"surroundings": _surroundings(environment, engine, plan)}
    )


def is_starting(environment: Environment) -> bool:
    """Whether Pulumi is running the program now. Plain `pulumi up` takes none of our locks."""
    return not is_ready(environment) and processes.is_under_pulumi(environment.read("last-up").get("program", 0))


def is_ready(environment: Environment) -> bool:
    return "surroundings" in environment.read("last-up")
