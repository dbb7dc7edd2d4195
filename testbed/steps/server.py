"""Holds the tasks of one `up`, and forks a process for each step, which so need not import testbed again.

Tasks may hold Secrets, and are too big for Pulumi's state. A Command's input is only their digest.
"""

import gc
import json
import marshal
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from testbed.core import secrets
from testbed.steps import client


class Server:
    """The program's end. The server ends with the program, and the steps that it has started do not."""

    def __init__(self, folder: Path) -> None:
        pipe = subprocess.PIPE
        command = [sys.executable, "-m", __name__, str(folder)]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd="/", text=True)

    def offer(self, name: str, tasks: str) -> None:
        """`tasks` is one line of JSON. Nothing reaches a disk. The folder must exist by now."""
        assert self._process.stdin and self._process.stdout
        print(name, json.dumps(secrets.known()), tasks, sep="\t", file=self._process.stdin, flush=True)
        self._process.stdout.readline()


def _listen(folder: str) -> socket.socket:
    os.chdir(folder)
    Path(client.SOCKET).unlink(missing_ok=True)
    (listener := socket.socket(socket.AF_UNIX)).bind(client.SOCKET)
    listener.listen()
    os.chdir("/")
    return listener


def _end_with(asker: socket.socket) -> None:
    with suppress(OSError):
        asker.recv(1)
    os.killpg(0, signal.SIGKILL)


def _stand_in_for(asker: socket.socket, offers: dict[str, str]) -> None:
    from testbed.steps import worker

    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for place, stream in enumerate(socket.recv_fds(asker, 1, 3)[1]):
        os.dup2(stream, place)
        os.close(stream)
    os.environ.clear()
    os.environ.update(marshal.load(asker.makefile("rb")))
    threading.Thread(target=_end_with, args=(asker,), daemon=True).start()
    known, tasks = map(json.loads, offers[sys.stdin.read()].split("\t"))
    secrets.learn(known)
    worker.work(json.loads(os.environ.pop(client.ORDER)), tasks, lambda: asker.sendall(client.SUCCESS))


def _take_offer(offers: dict[str, str]) -> bool:
    """There is none when the program has ended."""
    name, _, offer = sys.stdin.readline().partition("\t")
    offers[name] = offer
    return bool(offer)


def _serve(folder: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that a step that has ended is gone at once, as the guard asks
    gc.disable()
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if module.name not in ("__main__", "server"):
            import_module(f"{__package__}.{module.name}")
    import_module("testbed.clients.kube")
    gc.freeze()  # or each fork would copy what a collection touches
    gc.enable()
    if not _take_offer(offers := dict[str, str]()):
        return
    listener = _listen(folder)
    print(flush=True)
    while True:
        if listener in select.select([sys.stdin, listener], [], [])[0]:
            with listener.accept()[0] as asker:
                if not os.fork():
                    listener.close()
                    _stand_in_for(asker, offers)
        elif _take_offer(offers):
            print(flush=True)
        else:
            return Path(folder, client.SOCKET).unlink(missing_ok=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
