"""What a suite needs of a machine, and what a runner or this machine lacks of it."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from testbed.clients.engine import Engine
from testbed.config.schema import Count, Schema, Words
from testbed.config.settings import Settings
from testbed.core.data import dig
from testbed.core.errors import Failure, Refusal

_SHIFTS = {"M": 20, "G": 30, "T": 40}
# testbed installs these itself.
_SUPPLIED = ["kubectl", "helm"]


def _size(value: object) -> str:
    if not (found := re.fullmatch(r"([1-9][0-9]*) *([MGT])IB?", str(value).strip().upper())):
        raise ValueError(f"{value!r} is not a size. Give one such as 512Mi or 16Gi.")
    return f"{found[1]}{found[2]}i"


def _bytes(size: str) -> int:
    return int(size[:-2]) << _SHIFTS[size[-2]]


Size = Annotated[str, BeforeValidator(_size)]


class Machine(Schema):
    cpus: Count | None = Field(default=None, ge=1)
    """CPUs."""
    memory: Size | None = None
    """Memory, such as `16Gi`."""
    disk: Size | None = None
    """Free disk, such as `60Gi`."""
    programs: Words = []
    """Programs on PATH."""


class Needs(Machine):
    variables: Words = []
    """Environment variables that must be set."""
    files: Words = []
    """Paths that the checkout must have."""

    @classmethod
    def typed(cls, assignments: Sequence[str]) -> "Needs":
        given: dict[str, str] = {}
        for assignment in assignments:
            key, equals, value = (piece.strip() for piece in assignment.partition("="))
            if not equals:
                raise Refusal(f"--needs {assignment}: give KEY=VALUE, such as cpus=4 or programs=uv,make.")
            given[key] = f"{given[key]},{value}" if key in given else value
        return cls.checked(given, lambda _: "--needs")

    @property
    def assignments(self) -> list[str]:
        stated = self.model_dump(exclude_defaults=True).items()
        return [f"{key}={','.join(value) if isinstance(value, list) else value}" for key, value in stated]

    def too_small(self, machine: Machine) -> list[str]:
        """A size that either side does not state is taken to be enough."""
        short = [f"{self.cpus} CPUs (it has {machine.cpus})"] * bool(machine.cpus and (self.cpus or 0) > machine.cpus)
        for noun, wanted, had in [("memory", self.memory, machine.memory), ("free disk", self.disk, machine.disk)]:
            if wanted and had and _bytes(wanted) > _bytes(had):
                short.append(f"{wanted} of {noun} (it has {had})")
        return short

    def absent_programs(self, present: Sequence[str]) -> list[str]:
        return [f"the program {name}" for name in self.programs if name not in (*present, *_SUPPLIED)]

    def absent_files(self) -> list[str]:
        return [f"the path {path}" for path in self.files if not Path(path).exists()]


def _as_size(count: int) -> str:
    return f"{count >> 30}Gi" if count >> 30 else f"{max(count >> 20, 1)}Mi"


def _this_machine(settings: Settings) -> Machine:
    """The engine's sizes where there is one: it may run in a smaller virtual machine, whose disk cannot be seen."""
    cpus, memory, store = os.cpu_count(), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), "."
    if settings.cluster != "existing":
        with suppress(Failure, ValueError):
            info = Engine.current(settings.required_engine).info(timeout=20)
            cpus = info.get("NCPU") or dig(info, "host.cpus", cpus)
            memory = info.get("MemTotal") or dig(info, "host.memTotal", memory)
            store = info.get("DockerRootDir") or dig(info, "store.graphRoot", store)
    disk = None
    with suppress(OSError):
        disk = _as_size(shutil.disk_usage(store).free)
    return Machine(cpus=cpus, memory=_as_size(memory), disk=disk)


def refuse_if_lacking(assignments: Sequence[str], settings: Settings) -> None:
    needs = Needs.typed(assignments)
    lacking = [
        *(needs.too_small(_this_machine(settings)) if needs.cpus or needs.memory or needs.disk else []),
        *needs.absent_programs([name for name in needs.programs if shutil.which(name)]),
        *(f"the variable {name}" for name in needs.variables if not os.environ.get(name, "").strip()),
        *needs.absent_files(),
    ]
    if lacking:
        listing = "".join(f"\n  {thing}" for thing in lacking)
        raise Refusal(f"This machine lacks what the command needs:{listing}\nSupply that, or use another machine.")
