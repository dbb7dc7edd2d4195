"""A real API server on loopback, with no nodes and no container engine."""

import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

from testbed.clients import processes, shell
from testbed.clients.kube import Kube
from testbed.clients.watchdog import Watchdog
from testbed.core import yamlfile
from testbed.core.errors import Refusal
from testbed.core.home import home
from testbed.sources import releases


def _ports() -> dict[str, int]:
    """kwokctl counts down from 32767, so two checks at once would choose the same."""
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for name in ("etcdPort", "etcdPeerPort", "kubeApiserverPort", "kwokControllerPort")
        }


def _config(kubernetes: str, flags: dict[str, str]) -> str:
    options = {
        "bindAddress": "127.0.0.1",
        "runtime": "binary",
        "kubeVersion": f"v{kubernetes}",
        "cacheDir": str(home() / "tools/kwok"),
        "securePort": True,
        "kubeAdmission": False,  # it would ask for accounts and classes that only a running cluster has
        "disableKubeScheduler": True,
        "disableKubeControllerManager": True,
    }
    # Without these it does not start on a machine that has no default route.
    arguments = {"advertise-address": "127.0.0.1", "endpoint-reconciler-type": "none", "allow-privileged": "true"}
    arguments |= flags
    patch = {"name": "kube-apiserver", "extraArgs": [{"key": key, "value": value} for key, value in arguments.items()]}
    head = {"apiVersion": "config.kwok.x-k8s.io/v1alpha1", "kind": "KwokctlConfiguration"}
    return yamlfile.dump(head | {"options": options | _ports(), "componentsPatches": [patch]})


def _remove(folder: Path) -> None:
    processes.end_marked(folder.name)
    shutil.rmtree(folder, ignore_errors=True)


def _start(folder: Path, kubernetes: str) -> None:
    """kwokctl would wait four minutes for a server that has refused its flags, and then report success."""
    # kwokctl cuts KWOK_WORKDIR at its first space, so it is left to work under HOME.
    env = shell.environ({"HOME": str(folder), processes.MARK: folder.name})
    env.pop("KWOK_WORKDIR", None)
    files = ["--config=config.yaml", f"--kubeconfig={folder}/kubeconfig"]  # it reads --config as CSV
    with ThreadPoolExecutor(1) as pool:
        command = ["kwokctl", "create", "cluster", "--wait=2m", *files]
        started = pool.submit(shell.run, *command, env=env, cwd=folder, timeout=900)
        try:
            while not wait([started], 0.5).done:
                for log in folder.glob(".kwok/clusters/*/logs/kube-apiserver.log"):
                    if said := re.search(r'^Error: (.*)|"command failed" err=(.*)', log.read_text("latin-1"), re.M):
                        raise Refusal(
                            f"The API server of Kubernetes {kubernetes} does not start: {said[1] or said[2]}\n"
                            "If that comes from the kindConfig, set `kubernetes` to a version that knows it."
                        )
        except BaseException:
            processes.end_marked(folder.name)
            raise
        started.result()


@contextmanager
def running(kubernetes: str, flags: dict[str, str]) -> Iterator[Kube]:
    releases.ensure("kwokctl", "kubectl")
    folder = Path(tempfile.mkdtemp(prefix="testbed-check-"))
    watchdog = Watchdog(folder, [sys.executable, "-m", __spec__.name, str(folder)])
    try:
        (folder / "config.yaml").write_text(_config(kubernetes, flags), "utf-8")
        _start(folder, kubernetes)
        yield Kube(folder / "kubeconfig")
    finally:
        _remove(folder)
        watchdog.dismiss()


if __name__ == "__main__":
    _remove(Path(sys.argv[1]))
