"""Computes GitHub's matrix from a suites file."""

import json
import re
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path

from packaging.version import Version
from pathspec import GitIgnoreSpec

from testbed import catalog
from testbed.ci.runners import Runner
from testbed.ci.suites import Suite, Suites
from testbed.config import pins, stacks
from testbed.config.settings import Settings
from testbed.config.stacks import Stack
from testbed.core.data import Data, digest
from testbed.core.errors import Refusal

_GITHUB_LIMIT = 256


def _matches(name: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _covers(patterns: list[str], path: str) -> bool:
    return GitIgnoreSpec.from_lines(patterns).match_file(path)


def _lineage(stack: str, files: dict[str, Path]) -> list[str]:
    """The stack, and those that it extends."""
    names = [stack]
    while (parent := Settings.spelt(stacks.from_file(files[names[-1]])).get("extends")) in set(files) - set(names):
        names.append(str(parent))
    return names


def _reaches(path: str, file: Suites, suite: Suite, lineage: list[str], available: Container[str]) -> bool:
    if _covers(file.ignore, path):
        return False
    if (name := re.fullmatch(r"Pulumi\.(.+)\.ya?ml", Path(path).name)) and name[1] in available:
        return name[1] in lineage
    if owners := [pattern for pattern, paths in file.stack_paths.items() if _covers(paths, path)]:
        return _matches(lineage[0], owners)
    is_known = any(_covers(other.paths, path) for other in file.suites)
    return not is_known or not suite.paths or _covers(suite.paths, path)


@dataclass(frozen=True)
class _Job:
    """A row, before it has a runner."""

    suite: Suite
    stack: str
    assignments: list[str]
    settings: Settings

    @property
    def scheduler_version(self) -> str:
        return self.settings.version(self.settings.scheduler) if self.settings.scheduler in pins.VERSIONS else ""

    @property
    def name(self) -> str:
        details = filter(None, [self.stack, self.settings.kubernetes, self.scheduler_version])
        return f"{self.suite.name} ({', '.join(details)})"

    def row(self, runner: Runner) -> Data:
        return {
            "name": self.name,
            "id": f"{re.sub(r'[^A-Za-z0-9]+', '-', self.suite.name)[:40]}-{digest(self.name)[:6]}",
            "suite": self.suite.name,
            "command": self.suite.command,
            "stack": self.stack,
            "runner": runner.label,
            "self_hosted": not runner.is_hosted,
            "kubernetes": self.settings.kubernetes,
            "scheduler": self.settings.scheduler,
            "scheduler_version": self.scheduler_version,
            "set": "\n".join(self.assignments),
            "needs": "\n".join(self.suite.needs.assignments),
        }


def _is_new_enough(settings: Settings) -> bool:
    version = Version(settings.kubernetes)
    return all(version >= one.since for one in catalog.features(settings, version).values())


def _jobs(file: Suites, suite: Suite, names: list[str], folder: Path | None, nightly: bool) -> Iterator[_Job]:
    own = [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in suite.set.items()]
    schedulers = file.schedulers[:1] if suite.tier == "agnostic" else file.schedulers
    for stack in (name for name in names if not suite.stacks or _matches(name, suite.stacks)):
        scheduler = Stack.fresh(stack, own, folder).settings.scheduler
        if not nightly and scheduler not in schedulers:
            continue
        versions = [[f"versions.{scheduler}={version}"] for version in file.versions.get(scheduler, [])] or [[]]
        takes_all = nightly or (suite.kubernetes and scheduler == file.schedulers[0])
        listed = suite.kubernetes or file.kubernetes
        fitting = [
            one for one in listed if _is_new_enough(Stack.fresh(stack, [f"kubernetes={one}", *own], folder).settings)
        ]
        releases = fitting[: None if takes_all else 1]
        for kubernetes, version in product(releases, versions[: None if nightly else 1]):
            assignments = [f"kubernetes={kubernetes}", *version, *own]
            settings = Stack.fresh(stack, assignments, folder).settings
            if set(suite.capabilities) <= set(catalog.capabilities(settings)):
                yield _Job(suite, stack, assignments, settings)


def _runner(file: Suites, job: _Job, hosted_only: bool) -> Runner | str:
    """The first that fits, or else the reason why none does."""
    if absent := job.suite.needs.absent_files():
        return f"this checkout lacks {' and '.join(absent)}"
    hardware, reasons = job.settings.hardware, []
    for runner in file.runners.get(hardware) or [Runner(label="gpu" if hardware == "gpu" else "ubuntu-latest")]:
        if hosted_only and not runner.is_hosted:
            reasons.append(f"{runner.label} is self-hosted")
        elif lacking := runner.lacks(job.suite.needs):
            reasons.append(f"{runner.label} lacks {' and '.join(lacking)}")
        else:
            return runner
    return "; ".join(reasons)


def rows(
    file: Suites,
    folder: Path | None,
    changed: list[str] | None = None,
    nightly: bool = False,
    hosted_only: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> list[Data]:
    """`say` is told of each row that is wanted but could not pass."""
    available = stacks.files(folder)
    for pattern in [*file.stacks, *file.stack_paths, *(pattern for suite in file.suites for pattern in suite.stacks)]:
        if not any(_matches(name, [pattern]) for name in available):
            raise Refusal(f"The pattern {pattern!r} matches no stack. There are: {', '.join(available)}.")
    names = [name for name in available if _matches(name, file.stacks)]
    found = []
    for suite in (suite for suite in file.suites if nightly or not suite.nightly):
        if not (jobs := list(_jobs(file, suite, names, folder, nightly))):
            raise Refusal(f"The suite {suite.name!r} would never run. Check its tier, capabilities and stacks.")
        for job in jobs:
            lineage = _lineage(job.stack, available)
            if changed is not None and not any(_reaches(path, file, suite, lineage, available) for path in changed):
                continue
            if isinstance(runner := _runner(file, job, hosted_only), str):
                say(f"{job.name} is left out: {runner}.")
            else:
                found.append(job.row(runner))
    if len(found) > _GITHUB_LIMIT:
        raise Refusal(f"The matrix has {len(found)} rows, and GitHub allows {_GITHUB_LIMIT}. List fewer versions.")
    return found
