"""One process for each forward. It holds a port on loopback for as long as its part's inventory lists it.

`kubectl port-forward` stays with one pod, so each connection first asks which pods are ready now.
"""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from testbed import clusters
from testbed.clients import shell
from testbed.core.data import Data, dig
from testbed.core.errors import Failure
from testbed.objects import inventory
from testbed.state.environment import Environment
from testbed.state.records import Forward, Inventory

# How long a connection waits for a pod, as during a rollout.
_POD_SECONDS = 30
# The shell sees our end of its input close, however we end.
_TUNNEL = 'exec 3<&0; (read _ <&3; kill $$) >/dev/null 2>&1 & exec kubectl port-forward "$@"'


def _lock(environment: Environment, forward: Forward) -> FileLock:
    return FileLock(environment.folder / f"forward-{forward.local}.lock", timeout=0)


def is_running(environment: Environment, forward: Forward) -> bool:
    try:
        with _lock(environment, forward):
            return False
    except Timeout:
        return True


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise Failure(
            f"Cannot forward port {port}: {error.strerror}. Free it, or choose another `localPort`."
        ) from None


def _wait(environment: Environment, forward: Forward, to_run: bool) -> None:
    deadline = time.monotonic() + 30
    while is_running(environment, forward) != to_run:
        if time.monotonic() > deadline:
            raise Failure(f"The forward of {forward.service} does not {'start' if to_run else 'end'}.")
        time.sleep(0.05)


def ensure(environment: Environment, held: Inventory, wanted: dict[str, Data]) -> None:
    """A forward keeps its port, even after this machine has restarted, unless another program has taken that."""
    declared = environment.record.parts or [held.part]
    for gone in (one for one in inventory.of_all(environment) if one.forwards and one.part not in declared):
        ended, gone.forwards = gone.forwards, {}  # it is pruned only later, and this part may want its port
        inventory.save(environment, gone)
        for old in ended.values():
            _wait(environment, old, to_run=False)
    before, held.forwards = held.forwards, {name: Forward(**one) for name, one in wanted.items()}
    for name, one in held.forwards.items():
        one.local = before[name].local if name in before and one.asked in (0, before[name].local) else 0
    inventory.save(environment, held)
    for old in (one for one in before.values() if one.local not in [kept.local for kept in held.forwards.values()]):
        _wait(environment, old, to_run=False)
    for one in (one for one in held.forwards.values() if not (one.local and is_running(environment, one))):
        try:
            server = _listen(one.asked or one.local)
        except Failure:
            server = _listen(one.asked)
        with server:
            one.local = server.getsockname()[1]
            inventory.save(environment, held)
            place = [environment.stack, environment.cluster, str(environment.home), held.part, str(server.fileno())]
            # Without the run's mark, it outlives the `up` that starts it.
            env = {name: value for name, value in os.environ.items() if name != shell.MARK}
            quiet, command = subprocess.DEVNULL, [sys.executable, "-m", __name__, *place]
            subprocess.Popen(
                command,
                stdin=quiet,
                stdout=quiet,
                stderr=quiet,
                env=env,
                cwd="/",
                pass_fds=[server.fileno()],
                start_new_session=True,
            )
        _wait(environment, one, to_run=True)


class _Relay:
    def __init__(self, environment: Environment, forward: Forward) -> None:
        self.environment, self.forward, self._lock = environment, forward, threading.Lock()
        self._tunnels: dict[tuple[str, str, int], tuple[subprocess.Popen[bytes], int]] = {}

    def _targets(self) -> list[tuple[str, str, int]]:
        """The UID, the name and the port of each pod that the Service sends to."""
        kube, forward = clusters.of(self.environment).connect(5), self.forward
        ports = dig(kube.get("v1", "Service", forward.service, forward.namespace), "spec.ports", [])
        names = [one.get("name", "") for one in ports if forward.port in ("", str(one["port"]), one.get("name"))]
        label = f"kubernetes.io/service-name={forward.service}"
        return [
            (endpoint["targetRef"]["uid"], endpoint["targetRef"]["name"], port["port"])
            for one in kube.all("discovery.k8s.io/v1", "EndpointSlice", forward.namespace, label)
            for port in one.get("ports") or []
            for endpoint in one.get("endpoints") or []
            if port.get("name", "") in names[:1] and dig(endpoint, "conditions.ready") and "targetRef" in endpoint
        ]

    def _open(self, pod: str, port: int) -> tuple["subprocess.Popen[bytes]", int]:
        flags = [f"--kubeconfig={self.environment.kubeconfig}", f"--cache-dir={self.environment.pulse}/kube"]
        flags += [f"--namespace={self.forward.namespace}", "--address=127.0.0.1", f"pod/{pod}", f":{port}"]
        tunnel = subprocess.Popen(
            ["/bin/sh", "-c", _TUNNEL, "sh", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        assert tunnel.stdout
        if not (found := re.search(rb":(\d+) ->", tunnel.stdout.readline())):
            tunnel.communicate()
            raise Failure("kubectl has ended")
        threading.Thread(
            target=sum, args=(map(len, tunnel.stdout),), daemon=True
        ).start()  # it tells of each connection
        return tunnel, int(found[1])

    def _connect(self) -> socket.socket:
        targets = self._targets()
        with self._lock:
            for target, (tunnel, _) in list(self._tunnels.items()):
                if target not in targets or tunnel.poll() is not None:
                    assert tunnel.stdin
                    tunnel.stdin.close()
                    del self._tunnels[target]
            if targets and not self._tunnels:
                self._tunnels[targets[0]] = self._open(*targets[0][1:])
            for _, port in self._tunnels.values():
                return socket.create_connection(("127.0.0.1", port))
        raise Failure("no pod is ready")

    def serve(self, client: socket.socket) -> None:
        deadline = time.monotonic() + _POD_SECONDS
        with client:
            while time.monotonic() < deadline:
                try:
                    pod = self._connect()
                except (Failure, OSError):
                    time.sleep(0.25)
                    continue
                with pod:
                    threading.Thread(target=_copy, args=(client, pod), daemon=True).start()
                    return _copy(pod, client)


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _main(stack: str, cluster: str, home: str, part: str, descriptor: str) -> None:
    environment, server = Environment(stack, cluster, Path(home)), socket.socket(fileno=int(descriptor))
    port = server.getsockname()[1]

    def listed() -> Forward | None:
        forwards = inventory.of(environment, part).forwards.values() if environment.phase.has_cluster else []
        return next((one for one in forwards if one.local == port), None)

    def accept() -> None:
        while True:
            threading.Thread(target=relay.serve, args=(server.accept()[0],), daemon=True).start()

    if forward := listed():
        relay, lock = _Relay(environment, forward), _lock(environment, forward)
        lock.acquire(timeout=5)
        threading.Thread(target=accept, daemon=True).start()
        while forward := listed():
            relay.forward = forward
            time.sleep(0.25)
    os._exit(0)


if __name__ == "__main__":
    _main(*sys.argv[1:])
