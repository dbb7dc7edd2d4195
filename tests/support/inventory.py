"""What is on the machine, as seen from outside Pulumi and testbed."""

from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.user import eventually

# kind makes it once and shares it between all its clusters.
SHARED_NETWORK = "kind"


def processes(user):
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TESTBED_HOME") == str(user.home):
                found.add(f"process {process.pid} {' '.join(process.cmdline())[-120:]}")
    return found


def take(user):
    listings = {
        "container": ["ps", "--all", "--format={{.Names}}/{{.ID}}"],
        "volume": ["volume", "ls", "--quiet"],
        "network": ["network", "ls", "--format={{.Name}}"],
    }
    things = {f"{kind} {name}" for kind, command in listings.items() for name in user.docker(*command)}
    kubeconfigs = Path(user.env["HOME"], ".kube").glob("config*")
    files = [*user.home.glob("environments/*"), *user.home.glob("runs/*"), *Path(user.env["TMPDIR"]).iterdir()]
    things |= {f"kubeconfig {path.name} {path.read_bytes()}" for path in kubeconfigs}
    return (things | {f"file {path}" for path in files} | processes(user)) - {f"network {SHARED_NETWORK}"}


def difference(user, before, seconds=5):
    """A process that was told to end gets a moment to do so."""
    with suppress(AssertionError):
        eventually(lambda: take(user) == before, seconds)
    return take(user) ^ before


@contextmanager
def unchanged(user, seconds=5):
    before = take(user)
    yield
    assert difference(user, before, seconds) == set()
