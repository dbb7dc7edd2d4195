"""Runs a program that a stack names."""

import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from tempfile import TemporaryFile

import psutil

from testbed.core.errors import Failure, tail


def run(command: list[str], folder: str, env: Mapping[str, str], timeout: float | None) -> None:
    """Its output goes to a file, since a server that it leaves behind would keep a pipe open."""
    name = shlex.join(command)[:120]
    with TemporaryFile() as said:
        try:
            process = psutil.Popen(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=said, stderr=said)
        except OSError as error:
            raise Failure(
                f"Cannot run {command[0]} in {folder}: {error.strerror}. Install it, or correct it."
            ) from None
        try:
            verdict = f"failed with status {status}" if (status := process.wait(timeout)) else ""
        except psutil.TimeoutExpired:
            verdict = f"did not end within {timeout:.0f} s. Raise its `timeout`"
            for one in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    one.kill()
        if verdict:
            said.seek(max(0, said.seek(0, 2) - 20_000))
            raise Failure(f"`{name}` {verdict}:\n{tail(said.read().decode(errors='replace'))}")
