"""The guard: one constant shell script that removes a cluster. Pulumi records it before anything is made."""

import os
import shutil
from pathlib import Path

from testbed.clients import shell
from testbed.clients.engine import Engine
from testbed.core.errors import Failure
from testbed.state.environment import Environment

SCRIPT = Path(__file__).with_name("guard.sh").read_text()
TIMEOUT = 300


def variables(environment: Environment, engine: Engine) -> dict[str, str]:
    return engine.address | {
        "GUARD_CLUSTER": environment.cluster,
        "GUARD_FOLDER": str(environment.folder),
        "GUARD_ENGINE": engine.program,
        "GUARD_PATH": str(Path(shutil.which(engine.program) or "/usr/bin/docker").parent),
        "GUARD_TMP": os.environ.get("TMPDIR") or "/tmp",
        "GUARD_KEEP_FOLDER": "",
    }


def run(environment: Environment, engine: Engine, keep_folder: bool = False) -> None:
    env = shell.environ(variables(environment, engine) | {"GUARD_KEEP_FOLDER": "yes" if keep_folder else ""})
    try:
        shell.run("/bin/sh", "-c", SCRIPT, env=env, timeout=TIMEOUT, shielded=not keep_folder)
    except Failure as error:
        raise Failure(f"Something of {environment.stack} may be left. {error}") from None
