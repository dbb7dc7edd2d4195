"""Which cluster a stack means, and the way in. The user's kubeconfig is only ever read."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.clients import connection, shell
from testbed.clients.kube import Kube
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError, Failure, Refusal, suggestion
from testbed.state.environment import Environment
from testbed.state.records import Location

if TYPE_CHECKING:
    from testbed.config.settings import Settings


def _view(kubeconfig: str, *flags: str) -> Data:
    env = shell.environ({"KUBECONFIG": kubeconfig})
    return dict(json.loads(shell.run("kubectl", "config", "view", "--output=json", *flags, env=env)))


def _identity(kube: Kube) -> str:
    """What tells a cluster from another behind the same context. A namespace's admin may not be able to read it."""
    try:
        return str(dig(kube.get("v1", "Namespace", "kube-system"), "metadata.uid"))
    except ApiError as error:
        if error.code != 403:
            raise
        return ""


def _refuse_another(environment: Environment, location: Location, uid: str) -> None:
    if uid and location.uid and uid != location.uid:
        raise Refusal(
            f"The context {location.context} leads to another cluster than the one that {environment.stack} is up on, "
            f"so testbed leaves it alone. Point it back, or if that cluster is gone for good, delete "
            f"{environment.folder} and run `pulumi stack rm --force --preserve-config`."
        )


def connect(environment: Environment, location: Location, timeout: float) -> Kube:
    kube = Kube(connection.through_kubectl(location.kubeconfig, location.context), timeout)
    _refuse_another(environment, location, _identity(kube))
    return kube


def locate(environment: Environment, settings: "Settings") -> Location:
    before = environment.record.location
    ambient = os.pathsep.join(
        str(Path(one).absolute()) for one in os.environ.get("KUBECONFIG", "").split(os.pathsep) if one
    )
    kubeconfig = settings.kubeconfig or (before and before.kubeconfig) or ambient or str(Path.home() / ".kube/config")
    if settings.kubeconfig and not Path(kubeconfig).is_file():
        raise Refusal(f"kubeconfig: {kubeconfig} does not exist. Paths start at the stack file's folder.")
    try:
        contexts = [one["name"] for one in _view(kubeconfig)["contexts"] or []]
    except Failure as error:
        raise Refusal(f"kubeconfig: {kubeconfig} cannot be read. {error}") from None
    if settings.context not in contexts:
        raise Refusal(f"{kubeconfig} has no context {settings.context!r}. {suggestion(settings.context, contexts)}")
    try:
        uid = _identity(Kube(connection.through_kubectl(kubeconfig, settings.context), 15))
    except ApiError as error:
        raise Refusal(f"Cannot use the context {settings.context}: {error}. Check it with kubectl.") from None
    if before:
        _refuse_another(environment, Location(kubeconfig, settings.context, before.uid), uid)
    return Location(kubeconfig, settings.context, uid)


def namespace(location: Location) -> str:
    [context] = _view(location.kubeconfig, "--minify", f"--context={location.context}")["contexts"]
    return str(dig(context, "context.namespace", ""))


def write_kubeconfig(environment: Environment, location: Location) -> None:
    """Tests and Helm get a private kubeconfig in which the context is the only one, and the current one."""
    own = _view(location.kubeconfig, "--minify", "--flatten", "--raw", f"--context={location.context}")
    # By this name the copies that Pulumi's provider leaves can be found.
    own["clusters"][0]["name"] = own["contexts"][0]["context"]["cluster"] = environment.cluster
    environment.kubeconfig.touch(mode=0o600)
    environment.kubeconfig.write_text(json.dumps(own))
