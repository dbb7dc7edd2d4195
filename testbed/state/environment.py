"""An environment's names, its phase and its record. The names must never change: they find older clusters."""

import fcntl
import os
import re
import shutil
import sys
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from testbed.clients.engine import Engine
from testbed.core.data import Data, digest
from testbed.core.errors import Failure, Refusal
from testbed.core.home import backend, home
from testbed.state import files, migrations
from testbed.state.records import FORMAT, Phase, Record

if TYPE_CHECKING:
    from testbed.clients.pulumi import State


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def _slug(name: str, length: int) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain)[:length].strip("-") or "stack"


@dataclass(frozen=True)
class Environment:
    stack: str
    cluster: str
    home: Path

    @classmethod
    def named(cls, name: str) -> "Environment":
        """That of a stack of testbed's own program."""
        name = unicodedata.normalize("NFC", name.strip())
        if not name:
            raise Refusal("The name is empty. Give a stack or an instance, such as cpu-default.")
        valid = re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name)
        stack = name if valid else f"{_slug(name, 40)}-{digest(name)[:8]}"
        # k3d allows 32 characters. The digest keeps apart long names, and homes that share an engine.
        return cls(stack, f"tb-{_slug(stack, 19)}-{digest(backend(), stack)[:8]}", home())

    @classmethod
    def of_component(cls, state: str, project: str, stack: str, name: str) -> "Environment":
        """That of a cluster in somebody's own program, whose state is kept at `state`."""
        label = f"{project}/{stack}/{name}"
        return cls(label, f"tb-{_slug(f'{stack}-{name}', 19)}-{digest(state, label)[:8]}", home())

    @property
    def folder(self) -> Path:
        """Everything in it goes with the cluster."""
        return self.home / "environments" / self.cluster

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def commands_mark(self) -> str:
        """That of a server which an add-on's command leaves running. It lasts until `down`, past any run."""
        return f"{self.cluster}/commands"

    @property
    def state(self) -> "State":
        from testbed.clients.pulumi import State  # no step needs it

        return State(self.stack, self.cluster)

    def engine(self, program: str | None = None) -> Engine:
        """The one that it was made on, whatever the shell says later. Every format keeps it alike, for `down`."""
        return files.read(self.folder / "engine.json", Engine) or Engine.current(program)

    def keep(self, engine: Engine) -> None:
        files.write(self.folder / "engine.json", engine)

    @property
    def phase(self) -> Phase:
        """It has a file of its own, because the guard's shell script writes it too."""
        try:
            return Phase((self.folder / "phase").read_text().strip())
        except (OSError, ValueError):
            return migrations.phase(self.folder)

    def enter(self, phase: Phase) -> None:
        with suppress(FileNotFoundError):  # it has just been removed
            files.write_text(self.folder / "phase", phase.value)

    @property
    def record(self) -> Record:
        """As it is now, in the present format."""
        path = self.folder / "cluster.json"
        try:
            stored = msgspec.json.decode(path.read_bytes(), type=Data) if path.exists() else {}
            if stored.get("format", 0) > FORMAT:
                raise Refusal(f"{path} was written by a newer testbed. Upgrade, or run `testbed down {self.stack}`.")
            return msgspec.convert(stored, Record) if stored.get("format") == FORMAT else migrations.record(self.folder)
        except FileNotFoundError:
            return Record()
        except (OSError, msgspec.DecodeError, TypeError):
            raise Failure(
                f"The record of the cluster in {self.folder} cannot be read. The cluster is untouched: "
                f"save what you need, and run `testbed down {self.stack}`."
            ) from None

    @property
    def readable_record(self) -> Record:
        """An empty one in place of one that cannot be read, so that none can block a cleanup."""
        try:
            return self.record
        except Failure:
            return Record()

    @property
    def pulse(self) -> Path:
        """Running steps touch it, so its time is when an `up` ended, even one that was killed."""
        return self.folder / "steps"

    @property
    def windows(self) -> list[tuple[float, float]]:
        """When each `up` since the last good one was at work."""
        record = self.record
        if (began := record.last_up.began) is None or not self.pulse.exists():
            return record.windows
        return [*record.windows, (began, self.pulse.stat().st_mtime)]

    def begin(self) -> None:
        """Nothing else makes the folder, so a late write cannot bring a removed environment back."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # What Pulumi runs on a delete was stored by an earlier run, whose Python may have moved since.
        files.write_text(self.folder / "python", sys.executable)

    @contextmanager
    def changing(self) -> Iterator[Record]:
        """Steps run side by side, so each changes the record under a lock. An older format is rewritten."""
        try:
            lock = (self.folder / "record.lock").open("a")
        except FileNotFoundError:
            yield Record()
            return
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            record = self.record
            if not (self.folder / "phase").exists():
                self.enter(self.phase)
            yield record
            record.stack = record.stack or self.stack
            with suppress(FileNotFoundError):
                files.write(self.folder / "cluster.json", record)
            migrations.clear(self.folder)

    def forget_killed_runs(self) -> None:
        """A killed `testbed` leaves the folder that it ran Pulumi in. That of the present one is TMPDIR."""
        for folder in self.home.glob(f"runs/{self.cluster}-????????"):
            if str(folder) != os.environ.get("TMPDIR"):
                shutil.rmtree(folder, ignore_errors=True)
