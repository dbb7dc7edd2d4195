"""What an environment remembers of each image that it has built."""

from contextlib import suppress
from pathlib import Path

from testbed.state import files
from testbed.state.environment import Environment


def doubt(environment: Environment, build: str) -> Path:
    """It exists if the builder has read more than the Dockerfile shows."""
    return environment.folder / f"build-{build}.doubt"


def archive(environment: Environment, build: str) -> Path:
    """It exists if the image came from a folder of builds."""
    return environment.folder / f"build-{build}.archive"


def archives(environment: Environment) -> list[Path]:
    return list(environment.folder.glob("build-*.archive"))


def inputs(environment: Environment, build: str) -> dict[str, str] | None:
    """Those of the last build."""
    return files.read(environment.folder / f"build-{build}.json", dict[str, str])


def changed(environment: Environment, build: str, now: dict[str, str]) -> list[str]:
    """The names of the inputs that differ from those of the last build."""
    before = inputs(environment, build) or now
    return sorted(name for name in before | now if before.get(name) != now.get(name))


def remember(environment: Environment, build: str, used: dict[str, str]) -> None:
    with suppress(FileNotFoundError):  # the environment has been removed
        files.write(environment.folder / f"build-{build}.json", used)
