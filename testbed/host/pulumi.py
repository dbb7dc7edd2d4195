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
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from testbed import pins
from testbed.data import Data
from testbed.errors import Failure
from testbed.home import PROJECT, Environment, backend, home, own_backend
from testbed.host import cache, processes, secrets, shell, tools
from testbed.host.mirror import Mirror

# The state holds no secret, so the passphrase is empty. Every stack file carries this salt, or Pulumi would write one.
SALT = "v1:HIsQDQi5Vyw=:v1:65s/TYj8wQA1P8Sm:lR4cE1hzVRjWrHkT0cL+VNvGPwjpjg=="
_CANCEL_SECONDS = 5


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
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS": "true",
    }


def install() -> None:
    """Pulumi downloads its own providers, except from a mirror."""
    tools.ensure("pulumi")
    plugins = Path(shell.environ(variables()).get("PULUMI_HOME") or Path.home() / ".pulumi", "plugins")
    for name, version in pins.PLUGINS.items():
        program, folder = f"pulumi-resource-{name}", plugins / f"resource-{name}-v{version}"
        if (mirror := Mirror()).offline and not shutil.which(program) and not folder.exists():
            archive = tools.download(program, mirror)
            cache.create(folder, lambda draft: tools.unpack(archive, draft, program))  # noqa: B023


@contextmanager
def _project(stack: str, mark: str) -> Iterator[tuple[Path, dict[str, str]]]:
    """Pulumi writes beside its project, so it gets a private one. Its temporary files go there too."""
    (home() / "runs").mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home() / "runs", prefix=f"{mark}-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        shutil.copyfile(PROJECT / "Pulumi.yaml", folder / "Pulumi.yaml")
        for part in ("__main__.py", "components"):
            (folder / part).symlink_to(PROJECT / part)
        (folder / "stacks").mkdir()
        (folder / "stacks" / f"Pulumi.{stack}.yaml").write_text(f"encryptionsalt: {SALT}\n")
        # A path in a variable was typed in the user's folder, not in this one.
        paths = {key: os.environ.get(key, "").strip() for key in ("TESTBED_SOURCE", "TESTBED_STACKS", "TESTBED_MIRROR")}
        absolute = {key: str(Path(path).resolve()) for key, path in paths.items() if path and Path(path).is_dir()}
        # Pulumi and its plugins spend a fifth of their time collecting garbage.
        own = {"TMPDIR": name, "GOGC": "400", processes.MARK: mark}
        yield folder, shell.environ(variables() | absolute | own)


def _call(environment: Environment, *arguments: str, mark: str = "") -> str:
    with _project(environment.stack, mark or environment.cluster) as (folder, env):
        command = ["pulumi", *arguments, "--stack", environment.stack, "--non-interactive"]
        return shell.run(*command, env=env, cwd=folder, timeout=120, shielded=True)


def _state_files(environment: Environment) -> list[Path]:
    root, name = environment.home / "state/.pulumi", environment.stack
    checkpoints = [root / "stacks/testbed" / f"{name}.json{suffix}" for suffix in ("", ".attrs", ".bak", ".bak.attrs")]
    return [
        *checkpoints,
        *(root / kind / name for kind in ("history/testbed", "backups/testbed", "locks/organization/testbed")),
    ]


def may_exist(environment: Environment) -> bool:
    return backend() != own_backend() or _state_files(environment)[0].exists()


def create_stacks(environments: Iterable[Environment]) -> None:
    def create(environment: Environment) -> None:
        try:
            _call(environment, "stack", "init", "--no-select", mark="init")
        except Failure as error:
            if "already exists" not in str(error):
                raise

    absent = [one for one in environments if backend() != own_backend() or not may_exist(one)]
    for first in absent[:1]:  # it also sets the backend up, which is not safe side by side
        create(first)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(create, absent[1:]))


def remove_stack(environment: Environment) -> None:
    """Our own backend's files are simply deleted: Pulumi cannot remove a state that it cannot read."""
    if backend() == own_backend():
        for path in _state_files(environment):
            cache.remove(path)
        return
    try:
        _call(environment, "stack", "rm", "--yes", "--force")
    except Failure as error:
        if "no stack named" not in str(error):
            raise Failure(f"The cluster is gone, but its state is not. {error}") from None


class Locked(Failure):
    """Another `pulumi` is at work on the stack."""


def _operate(environment: Environment, verb: str, listen: Callable[[Data], None]) -> None:
    command = ["pulumi", verb, "--stack", environment.stack, "--yes", "--skip-preview", "--json", "--color=never"]
    with _project(environment.stack, environment.cluster) as (folder, env), TemporaryFile(dir=folder) as errors:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
            env=env,
            cwd=folder,
            start_new_session=True,
        )
        assert process.stdout
        try:
            for line in process.stdout:
                with suppress(json.JSONDecodeError):
                    listen(json.loads(secrets.redacted(line.decode(errors="replace"))))
        except BaseException:
            process.send_signal(signal.SIGINT)  # so that it saves its state and frees its lock
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=_CANCEL_SECONDS)
            processes.end_marked(environment.cluster)
            raise
        if process.wait():
            errors.seek(0)
            said = secrets.redacted(errors.read().decode(errors="replace"))
            raise (Locked if "currently locked" in said else Failure)(f"pulumi {verb} failed.\n{shell.tail(said)}")


def operate(environment: Environment, verb: str, listen: Callable[[Data], None] = lambda _: None) -> None:
    """Runs `up` or `destroy`. It clears the lock of a process that has died, but never that of one that may live."""
    try:
        _operate(environment, verb, listen)
    except Locked as error:
        holders = re.findall(r"created by \S*@(\S+) \(pid (\d+)\)", str(error))
        for host, pid in holders:
            if host != socket.gethostname() or processes.is_pulumi(int(pid)):
                raise Locked(
                    f"{environment.stack} is in use by pulumi, process {pid} on {host}. Wait for it, or end it. "
                    f"If it is gone, run `pulumi cancel -s {environment.stack}`."
                ) from None
        if not holders:
            raise
        processes.end_orphaned_plugins(backend())
        _call(environment, "cancel", "--yes")
        _operate(environment, verb, listen)
