"""Which environment a Cluster stands for: one for each backend, project, stack and name."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from weakref import WeakKeyDictionary

import psutil
import pulumi
from pulumi.runtime.settings import get_root_resource

from testbed.clients import shell
from testbed.config.settings import Settings
from testbed.core import yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal
from testbed.state import instance
from testbed.state.environment import Environment, new_id

# testbed's own program, and the name of its one cluster.
OWN = "testbed"

_taken: "WeakKeyDictionary[pulumi.Resource, set[str]]" = WeakKeyDictionary()


def scope(name: str) -> str:
    """It keeps apart the resources of several clusters."""
    return "" if pulumi.get_project() == name == OWN else f"{name}/"


def _backend() -> str:
    """A program is not told its backend, so this looks where Pulumi does."""
    root, url = Path(pulumi.get_root_directory() or Path.cwd()), os.environ.get("PULUMI_BACKEND_URL", "")
    for project in root.glob("Pulumi.y*ml") if not url else []:
        url = dig(yamlfile.document(project), "backend.url", "")
    with suppress(OSError, ValueError):
        home = Path(os.environ.get("PULUMI_HOME") or Path.home() / ".pulumi")
        url = url or json.loads((home / "credentials.json").read_bytes()).get("current", "")
    place = url.partition("?")[0].rstrip("/")
    return (
        str((root / Path(place.removeprefix("file://")).expanduser()).resolve())
        if "://" not in place.removeprefix("file://")
        else place
    )


def _engine() -> str:
    """The Pulumi that runs this program. Under mocks there is none."""
    if instance.VARIABLE in os.environ:  # the command has started both
        return "pulumi"
    return next((one.exe() for one in psutil.Process().parents() if one.name() == "pulumi"), "")


def _stored_guard(name: str) -> Data:
    """The variables of the cluster's guard in Pulumi's state, which a program cannot read by itself."""
    if not (engine := _engine()):
        return {}
    stack, owner = pulumi.get_stack(), pulumi.get_organization()
    stack = stack if owner == "organization" else f"{owner}/{pulumi.get_project()}/{stack}"
    command = [engine, "stack", "export", f"--stack={stack}", "--non-interactive"]
    state = json.loads(shell.run(*command, cwd=Path(pulumi.get_root_directory() or Path.cwd()), timeout=120))
    suffix = f"command:local:Command::{scope(name)}guard"
    guards = [one for one in dig(state, "deployment.resources", []) if one["urn"].endswith(suffix)]
    return next((dig(one, "inputs.environment", {}) for one in guards if not one.get("delete")), {})


def identify(name: str, settings: Settings) -> tuple[Environment, str]:
    """The environment and its ID. Where there is no record, the state may know both: its folder may have moved."""
    taken = _taken.setdefault(root, set()) if (root := get_root_resource()) else set()
    if name in taken:
        raise Refusal(f"Two clusters of this program are called {name!r}. Rename one.")
    taken.add(name)
    if scope(name):
        environment = Environment.of_component(_backend(), pulumi.get_project(), pulumi.get_stack(), name)
    else:
        environment = Environment.named(pulumi.get_stack())
    stored: Data = {}
    if not environment.record.generation and (scope(name) or settings.cluster == "existing"):
        stored = _stored_guard(name)
        cluster = stored.get("GUARD_CLUSTER") or json.loads(stored.get("GUARD_ORDER", "{}")).get("cluster")
        environment = replace(environment, cluster=cluster) if cluster and scope(name) else environment
    drawn = "(new)" if pulumi.runtime.is_dry_run() else new_id()
    return environment, environment.record.id or stored.get("GUARD_ID") or drawn
