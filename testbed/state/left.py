"""What had to stay in an existing cluster. It outlives the environment, so that `down --purge` can follow `down`."""

from pathlib import Path

from testbed.state import files
from testbed.state.environment import Environment
from testbed.state.records import Left


def _path(environment: Environment) -> Path:
    return environment.home / "left" / f"{environment.cluster}.json"


def of(environment: Environment) -> Left | None:
    return files.read(_path(environment), Left)


def keep(environment: Environment, left: Left) -> None:
    if not left.objects:
        return _path(environment).unlink(missing_ok=True)
    _path(environment).parent.mkdir(mode=0o700, exist_ok=True)
    files.write(_path(environment), left)
