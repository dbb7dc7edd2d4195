"""Runs programs, always from an argument list."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from testbed.core.errors import Failure, tail

# Inherited by everything that a run starts, so it outlasts both a parent's death and a new session.
MARK = "TESTBED_RUN"


def environ(changes: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**os.environ, **(changes or {})}


def run(
    *command: str | Path,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    timeout: float | None = None,
    check: bool = True,
    shielded: bool = False,
    with_errors: bool = False,
) -> str:
    """Returns the program's output. A failure quotes the end of what it said. Ctrl-C misses a shielded one."""
    words = [Path(command[0]).name, *(str(word) for word in command[1:3])]
    name = " ".join(word for word in words if re.fullmatch(r"\w[\w-]*", word))
    try:
        done = subprocess.run(
            command,
            input=stdin,
            env=env,
            cwd=cwd,
            timeout=timeout,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            start_new_session=shielded,
        )
    except OSError as error:
        raise Failure(f"Cannot run {command[0]}: {error.strerror}. `testbed doctor` says what to install.") from None
    except subprocess.TimeoutExpired:
        raise Failure(f"`{name}` did not answer within {timeout:.0f} s.") from None
    if check and done.returncode:
        raise Failure(f"`{name}` failed with status {done.returncode}:\n{tail(done.stderr or done.stdout)}")
    return done.stdout + done.stderr * with_errors
