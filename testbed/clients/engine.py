"""The container engine."""

import json
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from testbed.clients import shell
from testbed.core.data import Data
from testbed.core.errors import Failure

_ADDRESS = [
    *["DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"],
    *["CONTAINER_HOST", "CONTAINER_CONNECTION"],
]
_CLUSTER_LABELS = r"(?:^|[,\[ ])(?:io\.x-k8s\.kind|k3d|testbed)\.cluster[=:]"


def csv_field(text: str) -> str:
    """Some flags are read as CSV, and a path may hold a comma or a quote."""
    return '"{}"'.format(text.replace('"', '""'))


def _only_one_that_answers() -> str:
    """Docker, unless that is Podman."""
    if not shutil.which("podman"):
        return "docker"
    if not shutil.which("docker"):
        return "podman"
    with suppress(Failure):  # Podman has a package that lends it Docker's name
        return "podman" if "Podman" in shell.run("docker", "version", timeout=20).partition("\n")[0] else "docker"
    with suppress(Failure):
        shell.run("podman", "version", timeout=20)
        return "podman"
    return "docker"


@dataclass(frozen=True)
class Engine:
    program: str
    # An empty value means unset.
    address: dict[str, str]

    @classmethod
    def current(cls, program: str | None = None) -> "Engine":
        program = program or os.environ.get("TESTBED_ENGINE", "").strip().lower() or _only_one_that_answers()
        address = {name: os.environ.get(name, "") for name in _ADDRESS}
        if program == "docker" and not (address["DOCKER_HOST"] or address["DOCKER_CONTEXT"]):
            with suppress(Failure):
                address["DOCKER_CONTEXT"] = shell.run("docker", "context", "show", timeout=10).strip()
        return cls(program, address)

    def environ(self, **more: str) -> dict[str, str]:
        """Without the run's mark: Podman's helpers inherit this, and live as long as their container."""
        inherited = {name: value for name, value in os.environ.items() if name not in (*self.address, shell.MARK)}
        if self.program == "podman":  # conmon makes a socket there, and a step's folder is too long a path for one
            inherited.pop("TMPDIR", None)
        return inherited | {name: value for name, value in self.address.items() if value} | more

    @property
    def own_builder(self) -> dict[str, str]:
        """The variable that chooses the engine's builder over one in a container."""
        return {"BUILDX_BUILDER": self.address.get("DOCKER_CONTEXT") or "default"}

    def run(self, *arguments: str | Path, stdin: str = "", timeout: float | None = 60, check: bool = True) -> str:
        return shell.run(self.program, *arguments, stdin=stdin, env=self.environ(), timeout=timeout, check=check)

    def inspect(self, kind: str, *names: str) -> list[Data]:
        """Describes those of the containers, images or volumes that exist."""
        return (json.loads(self.run(kind, "inspect", *names, check=False) or "[]") or []) if names else []

    def containers(self, cluster: str, timeout: float = 60) -> dict[str, str]:
        """The name and state of each container that carries the cluster's label."""
        listing = self.run(
            "ps",
            "--all",
            "--filter",
            f"name={cluster}-",
            "--format",
            "{{.Names}} {{.State}} {{.Labels}}",
            timeout=timeout,
        )
        label = rf"{_CLUSTER_LABELS}{cluster}(?![\w-])"
        rows = [line.split(" ", 2) for line in listing.splitlines()]
        return {name: state.lower() for name, state, labels in rows if re.search(label, labels)}

    def programs(self, container: str) -> set[str]:
        """The names of those that run in it, as seen from outside."""
        heading, *rows = self.run("top", container).splitlines()
        command = len(heading.split()) - 1
        return {Path(word).name for row in rows for word in row.split()[command : command + 1]}

    def logs(self, container: str, lines: int, timeout: float) -> str:
        command = [self.program, "logs", f"--tail={lines}", container]
        return shell.run("/bin/sh", "-c", 'exec "$@" 2>&1', "sh", *command, env=self.environ(), timeout=timeout)

    def info(self, timeout: float = 60) -> Data:
        return dict(json.loads(self.run("info", "--format", "{{json .}}", timeout=timeout)))

    def has_classic_store(self) -> bool:
        """Docker's older store keeps layers unpacked only."""
        return self.program == "docker" and "io.containerd.snapshotter" not in str(self.info().get("DriverStatus"))

    def memory_mib(self) -> int:
        field = "{{.Host.MemTotal}}" if self.program == "podman" else "{{.MemTotal}}"
        return int(self.run("info", "--format", field)) >> 20
