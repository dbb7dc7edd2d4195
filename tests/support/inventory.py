"""What is on the machine, as seen from outside Pulumi and testbed."""

import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.user import eventually

# kind makes it once and shares it between all its clusters.
SHARED_NETWORK = "kind"
# In the name or image of what a test makes by hand. That test checks it.
BYSTANDER = "bystander"


def is_plugin(thing):
    """A killed plain `pulumi` leaves its own plugins, until they time out or `testbed down` ends them."""
    return thing.startswith("process ") and "/pulumi-" in thing


def processes(user):
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TESTBED_HOME") == str(user.home):
                found.add(f"process {process.pid} {' '.join(process.cmdline())[-120:]}")
    return found


def _of_the_other_lane(user):
    """Its clusters, for as long as they are leased. What outlasts its lease is a leak, and both lanes see it."""
    labels = '--format={{.Label "testbed.cluster"}} {{.Label "testbed.home"}}'
    leases = [line.partition(" ") for line in user.run("docker", "volume", "ls", labels).stdout.splitlines()]
    lane = f"/popen-{os.environ.get('PYTEST_XDIST_WORKER')}/"
    return {cluster for cluster, _, home in leases if "/popen-" in home and lane not in home}


def take(user):
    listings = {
        "container": ["ps", "--all", "--format={{.Names}}/{{.ID}}/{{.Image}}"],
        "volume": ["volume", "ls", "--quiet", "--filter=dangling=true"],  # the rest go with a listed container
        "network": ["network", "ls", "--format={{.Name}}"],
    }
    theirs = _of_the_other_lane(user)
    things = {f"{kind} {name}" for kind, command in listings.items() for name in user.docker(*command)}
    theirs |= {*_of_the_other_lane(user), BYSTANDER, f"network {SHARED_NETWORK}"}
    things = {thing for thing in things if not any(name in thing for name in theirs)}
    kubeconfigs = Path(user.env["HOME"], ".kube").glob("config*")
    files = [*user.home.glob("environments/*"), *user.home.glob("runs/*"), *Path(user.env["TMPDIR"]).iterdir()]
    things |= {f"kubeconfig {path.name} {path.read_bytes()}" for path in kubeconfigs}
    return things | {f"file {path}" for path in files} | processes(user)


def difference(user, before, seconds=15, excused=lambda thing: False):
    """A process that was told to end gets a moment to do so."""

    def changed():
        now = {thing for thing in take(user) if thing in before or not excused(thing)}
        # The other lane's nodes each have a nameless volume, which dangles for a moment as they come and go.
        return (now - before) | {thing for thing in before - now if not re.fullmatch("volume [0-9a-f]{64}", thing)}

    with suppress(AssertionError):
        eventually(lambda: not changed(), seconds)
        return set()
    return changed()


@contextmanager
def unchanged(user, seconds=15):
    before = take(user)
    yield
    assert not (changed := difference(user, before, seconds)), changed
