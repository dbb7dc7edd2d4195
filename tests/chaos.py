"""Kills each verb at seeded random moments, cleans up as the manual says, and counts the leaks."""

import argparse
import os
import random
import signal
import sys
import time
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support import faults, files, inventory
from tests.support.faults import STACK
from tests.support.user import User, eventually

PLAIN = ["--stack", STACK, "--yes", "--skip-preview"]
UP_SECONDS = 28
# The command, and about how many seconds it takes where an `up` takes that long.
VICTIMS = {
    "pulumi up": (["pulumi", "up", *PLAIN], UP_SECONDS),
    "up": (["testbed", "up", STACK], UP_SECONDS),
    "up of Trainer": (["testbed", "up", STACK, "--set=workload=trainer"], 40),
    "run": (["testbed", "run", STACK, "--", "sleep", "1"], 34),
    "reset": (["testbed", "reset", STACK], 3),
    "stop": (["testbed", "stop", STACK], 2),
    "resume": (["testbed", "up", STACK], 15),
    "pulumi destroy": (["pulumi", "destroy", *PLAIN], 2.5),
    "down": (["testbed", "down", STACK], 2.5),
}
# What is killed in each life of an environment, before it is cleaned up. Those with several begin with a whole `up`.
LIVES = [
    ["pulumi up"],
    ["run"],
    ["stop", "pulumi destroy"],
    ["up"],
    ["reset", "stop", "resume", "down"],
    ["up of Trainer"],
    ["reset", "stop", "resume"],
    ["reset", "pulumi destroy"],
]
BYSTANDER = "bystander-chaos"


def _kill(shell, victim, dice, pace):
    command, seconds = VICTIMS[victim]
    if victim == "resume":
        shell.testbed("stop", STACK)
    if victim == "reset":
        shell.cluster(STACK).kubectl("create", "namespace", "left")
    moment, kill = dice.uniform(0, seconds * pace), dice.choice([os.kill, os.killpg])
    process = shell.start(*command)
    with suppress(AssertionError):
        eventually(lambda: process.poll() is not None, moment, interval=0.02)
    if process.poll() is not None:  # too late, so it does not count
        return None
    kill(process.pid, signal.SIGKILL)
    process.wait()
    return f"{victim} at {moment:.1f} s, {'with its group' if kill is os.killpg else 'alone'}"


def _cancel(shell):
    """A kill can cut off Pulumi's own write of its state, and then the manual says `testbed env`."""
    if "failed to load checkpoint" in shell.pulumi("cancel", STACK, status=None).said:
        shell.testbed("env")
    shell.pulumi("cancel", STACK)


def _left(shell, victim, before):
    if victim.startswith("pulumi"):
        _cancel(shell)
        shell.pulumi("destroy", STACK)
        return inventory.difference(shell, before, excused=inventory.is_plugin)
    if victim != "run":  # which has its watchdog
        shell.testbed("down", STACK)
    return inventory.difference(shell, before, 60)


def leaks(user, kills, seed):
    """After at least that many kills. `user` is in a clone of testbed."""
    dice, lives, found, done, pace = random.Random(seed), cycle(LIVES), [], 0, 1
    with TemporaryDirectory() as folder:
        shell = user.evaluating("--stacks", faults.project(Path(folder)))
        before = inventory.take(shell)
        while done < kills:
            if len(victims := next(lives)) > 1:
                began = time.monotonic()
                shell.testbed("up", STACK)
                pace = (time.monotonic() - began) / UP_SECONDS
            killed = list(filter(None, [_kill(shell, victim, dice, pace) for victim in victims]))
            left = _left(shell, victims[-1], before)
            shell.testbed("down", STACK)
            left |= inventory.difference(shell, before)
            done += len(killed)
            found += [(killed, left)] if left else []
            print(f"{done:3} {'; '.join(killed) or 'none in time'}: {sorted(left) or 'clean'}", flush=True)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=int(time.time()))
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        user = User.at(Path(scratch))
        own, node = user.having(KUBECONFIG=Path(scratch, "bystander")), f"{BYSTANDER}-control-plane"
        image = [f"--image=kindest/node:v{version}"] if (version := os.environ.get("TESTBED_KUBERNETES")) else []
        own.evaluating().run("kind", "create", "cluster", f"--name={BYSTANDER}", *image)
        try:
            user.docker("pause", node)  # to spare the processor
            found = leaks(user.inside(files.clone(user.cwd)), given.kills, given.seed)
            user.docker("unpause", node)
            own.run("kubectl", "get", "namespace", "kube-system")
        finally:
            own.run("kind", "delete", "cluster", f"--name={BYSTANDER}")
    print(f"{len(found)} leaks, and an unrelated cluster still answers (seed {given.seed})")
    sys.exit(bool(found))
