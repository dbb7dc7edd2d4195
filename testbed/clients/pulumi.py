"""Drives the `pulumi` program.

The Automation API would do, but it offers no handle on the process, which a signal or a timeout needs, and it
spends about a second on calls of its own.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from filelock import FileLock

from testbed.clients import processes, shell
from testbed.core import scratch
from testbed.core.data import Data, dig, digest
from testbed.core.errors import Failure, tail
from testbed.core.home import PROJECT, backend, home, own_backend

# The salt of the empty passphrase. Every shipped stack file carries it, or Pulumi would write one.
SALT = "v1:HIsQDQi5Vyw=:v1:65s/TYj8wQA1P8Sm:lR4cE1hzVRjWrHkT0cL+VNvGPwjpjg=="
_CANCEL_SECONDS = 5
# Where the program listens, in the folder that Pulumi runs in.
_HOST = "unix:program.socket"
_PATH_VARIABLES = [f"TESTBED_{name}" for name in ("SOURCE", "STACKS", "MIRROR", "BUILDS", "KIND_CONFIG", "KUBECONFIG")]


def variables() -> dict[str, str]:
    """What plain `pulumi` needs in order to work on testbed's stacks."""
    (home() / "state").mkdir(mode=0o700, parents=True, exist_ok=True)
    # Another backend's credentials are in the user's own Pulumi home.
    own = {"PULUMI_HOME": os.environ.get("PULUMI_HOME") or str(home() / "pulumi")} if backend() == own_backend() else {}
    return own | {
        "TESTBED_HOME": str(home()),
        "PULUMI_BACKEND_URL": backend(),
        "PULUMI_CONFIG_PASSPHRASE": "",
        "PULUMI_PYTHON_CMD": sys.executable,
        # A step that waits holds a slot, and by default two cores get only eight.
        "PULUMI_PARALLEL": "64",
        # gRPC would send the program's calls to Pulumi, which are on loopback, to a lower-case http_proxy.
        "no_grpc_proxy": "127.0.0.1,localhost",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
    }


def _is_cut_off(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        return isinstance(error, ValueError)
    return False


@dataclass(frozen=True)
class State:
    """One stack of testbed's own program. Each process that works on it has `mark` in its environment."""

    stack: str
    mark: str

    @contextmanager
    def _project(self, config: Data | None = None) -> Iterator[tuple[Path, dict[str, str]]]:
        """Pulumi writes beside its project, so it gets a private one. Its temporary files go there too."""
        with scratch.of_a_run(self.mark) as folder:
            file = {"encryptionsalt": SALT} | (config or {})
            shutil.copyfile(PROJECT / "Pulumi.yaml", folder / "Pulumi.yaml")
            (folder / "__main__.py").symlink_to(PROJECT / "__main__.py")
            (folder / "stacks").mkdir()
            (folder / "stacks" / f"Pulumi.{self.stack}.yaml").write_text(json.dumps(file))
            # A path in a variable was typed in the user's folder, not in this one.
            paths = {key: os.environ.get(key, "").strip() for key in _PATH_VARIABLES}
            absolute = {key: str(Path(path).resolve()) for key, path in paths.items() if path and Path(path).exists()}
            configs = filter(None, os.environ.get("KUBECONFIG", "").split(os.pathsep))
            absolute["KUBECONFIG"] = os.pathsep.join(str(Path(path).absolute()) for path in configs)
            # Pulumi and its plugins spend a fifth of their time collecting garbage.
            own = {"TMPDIR": str(folder), "GOGC": "400", processes.MARK: self.mark}
            if file["encryptionsalt"] != SALT:  # the user's own, for their secret values
                own["PULUMI_CONFIG_PASSPHRASE"] = os.environ.get("PULUMI_CONFIG_PASSPHRASE", "")
            yield folder, shell.environ(variables() | absolute | own)

    def call(self, *arguments: str, timeout: float | None = 120) -> str:
        with self._project() as (folder, env):
            command = ["pulumi", *arguments, "--stack", self.stack, "--non-interactive"]
            return shell.run(*command, env=env, cwd=folder, timeout=timeout, shielded=True)

    def _files(self) -> list[Path]:
        """Its checkpoint first, and the folder of its locks last."""
        root = home() / "state/.pulumi"
        suffixes, kinds = ("", ".attrs", ".bak", ".bak.attrs"), ("history", "backups", "locks/organization")
        checkpoints = [root / "stacks/testbed" / f"{self.stack}.json{suffix}" for suffix in suffixes]
        return [*checkpoints, *(root / kind / "testbed" / self.stack for kind in kinds)]

    def may_exist(self) -> bool:
        return backend() != own_backend() or any(map(os.path.lexists, self._files()))

    def mentions(self, text: str) -> bool:
        with suppress(Failure, OSError):
            return text in (
                self._files()[0].read_text() if backend() == own_backend() else self.call("stack", "export")
            )
        return False

    def digest(self) -> str:
        """It changes when Pulumi locks the stack or writes to it. Only a state in our own backend has one."""
        checkpoint, *_, locks = self._files()
        with suppress(OSError):
            return digest(checkpoint.read_text("utf-8"), sorted(locks.glob("*"))) if backend() == own_backend() else ""
        return ""

    def is_absent(self) -> bool:
        return backend() != own_backend() or not self._files()[0].exists()

    def repair(self) -> None:
        """A kill while Pulumi writes leaves a file that it cannot read, and then it does not start."""
        checkpoint, attributes, backup, _, history, _, locks = self._files()
        others = [attributes, *locks.glob("*.json"), *locks.glob("*.attrs"), *history.glob("*.attrs")]
        if backend() != own_backend() or not (broken := [one for one in [checkpoint, *others] if _is_cut_off(one)]):
            return
        self.refuse_if_in_use()
        time.sleep(0.2)  # a Pulumi that has no lock yet may be writing it now
        earlier = [backup, *sorted(history.glob("*.checkpoint.json"), reverse=True)]
        for path in filter(_is_cut_off, broken):
            path.unlink()
            if path == checkpoint and (whole := next((p for p in earlier if p.exists() and not _is_cut_off(p)), None)):
                shutil.copyfile(whole, checkpoint)
                attributes.unlink(missing_ok=True)

    def is_protected(self) -> bool:
        with suppress(Failure, OSError, ValueError):
            text = self._files()[0].read_text() if backend() == own_backend() else self.call("stack", "export")
            resources = dig(state := json.loads(text), "checkpoint.latest.resources") or dig(
                state, "deployment.resources"
            )
            return any(one.get("protect") for one in resources or [])
        return False

    def remove(self) -> None:
        """Our own backend's files are simply deleted: Pulumi cannot remove a state that it cannot read."""
        try:
            if backend() != own_backend():
                self.unlocked(lambda: self.call("stack", "rm", "--yes", "--force"))
            for path in self._files() if backend() == own_backend() else []:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        except (Failure, OSError) as error:
            if "no stack named" not in str(error):
                raise Failure(f"The cluster is gone, but its state is not. {error}") from None

    def _refuse_live(self, holders: Iterable[tuple[str, int]]) -> None:
        for host, pid in holders:
            if host != socket.gethostname() or processes.is_pulumi(pid):
                raise Locked(
                    f"{self.stack} is in use by pulumi, process {pid} on {host}. Wait for it, or end it. "
                    f"If it is gone, run `pulumi cancel -s {self.stack}`."
                )

    def refuse_if_in_use(self) -> None:
        for file in self._files()[-1].glob("*.json") if backend() == own_backend() else []:
            with suppress(OSError, ValueError, KeyError):
                lock = json.loads(file.read_bytes())
                self._refuse_live([(lock["hostname"], lock["pid"])])

    def unlocked(self, operation: Callable[[], object]) -> None:
        """It clears the lock of a process that has died, but never that of one that may live."""
        try:
            operation()
        except Failure as error:
            if not (holders := re.findall(r"created by \S*@(\S+) \(pid (\d+)\)", str(error))):
                raise
            self._refuse_live((host, int(pid)) for host, pid in holders)
            processes.end_orphaned_plugins(backend())
            self.call("cancel", "--yes")
            operation()

    @contextmanager
    def program(self, variables: dict[str, str], config: Data) -> Iterator["Program"]:
        """It starts at once, so that it has loaded by the time that it is needed."""
        with self._project(config) as (folder, env), TemporaryFile(dir=folder) as errors:
            start = partial(subprocess.Popen, stdout=subprocess.PIPE, stderr=errors, env=env | variables, cwd=folder)
            command = [sys.executable, "-m", "testbed.clients.host", _HOST]
            with start(command, stdin=subprocess.PIPE, start_new_session=True) as host:
                try:
                    yield Program(self, host, start, errors)
                finally:
                    host.kill()


@dataclass(frozen=True)
class Program:
    """testbed's own, for one `up`."""

    state: State
    host: "subprocess.Popen[Any]"
    start: Callable[..., "subprocess.Popen[Any]"]
    errors: IO[bytes]

    def up(self, listen: Callable[[Data], None]) -> None:
        assert self.host.stdout
        if not self.host.stdout.readline():  # which says that it listens
            raise self._failure("The program did not start.")
        self.state.unlocked(lambda: self._up(listen))

    def _up(self, listen: Callable[[Data], None]) -> None:
        flags = ["--yes", "--skip-preview", "--json", "--color=never", f"--client={_HOST}"]
        process = self.start(
            ["pulumi", "up", "--stack", self.state.stack, *flags], stdin=subprocess.DEVNULL, start_new_session=True
        )
        assert process.stdout
        try:
            for line in process.stdout:
                with suppress(json.JSONDecodeError):
                    listen(json.loads(line))
        except BaseException:
            process.send_signal(signal.SIGINT)  # so that it saves its state and frees its lock
            self.host.kill()  # or Pulumi would wait for it
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_CANCEL_SECONDS)
            processes.end_marked(self.state.mark)
            raise
        if process.wait():
            raise self._failure("pulumi up failed.")

    def _failure(self, what: str) -> Failure:
        """It takes what has been said, so that a second try does not repeat that."""
        self.errors.seek(0)
        said = self.errors.read().decode(errors="replace")
        self.errors.truncate(self.errors.seek(0))
        return Failure(f"{what}\n{tail(said)}")


class Locked(Failure):
    """Another `pulumi` is at work on the stack."""


def create_stacks(states: Iterable[State]) -> None:
    """Makes those that are absent, and clears away what a killed attempt left."""

    def create(state: State) -> None:
        try:
            if state.is_absent():  # still, now that we hold the lock
                replace(state, mark="init").call("stack", "init", "--no-select")
        except Failure as error:
            if "already exists" not in str(error):
                raise

    for state in (states := list(states)):
        with suppress(Locked):
            state.repair()
    absent, drafts = [state for state in states if state.is_absent()], "runs/init-????????"
    if not (absent or any(home().glob(drafts))):
        return
    # Pulumi fails the second of two commands that make one stack at once, such as `up` and `env`.
    with FileLock(home() / "stacks.lock"), ThreadPoolExecutor(4) as pool:
        for folder in home().glob(drafts):  # none is in use, since we hold the lock
            shutil.rmtree(folder, ignore_errors=True)
        for batch in (absent[:1], absent[1:]):  # the first also sets the backend up, which is not safe side by side
            list(pool.map(create, batch))
