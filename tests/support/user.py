"""Runs testbed and its companions as a person would: as processes, with a home of their own."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile

import yaml

PATIENCE = 900  # against a hang; some machines are three times slower than others


def eventually(check, seconds=90, interval=0.2):
    deadline = time.monotonic() + seconds
    while True:
        began = time.monotonic()
        if result := check():
            return result
        now = time.monotonic()
        assert now < deadline, f"still false after {seconds} s: {check}"
        # A check that starts a program would otherwise take a core from what it waits for.
        time.sleep(max(interval, min(4 * (now - began), 1)))


class Running(subprocess.Popen):
    """Its output goes to a file, so that orphans cannot hold a pipe open."""

    def __init__(self, command, **options):
        self._log = TemporaryFile("a+b")  # noqa: SIM115
        super().__init__(
            command, stdin=subprocess.DEVNULL, stdout=self._log, stderr=self._log, start_new_session=True, **options
        )

    @property
    def said(self):
        return os.pread(self._log.fileno(), 1 << 24, 0).decode(errors="replace")

    def until(self, check, interval=0.05):
        def reached():
            assert self.poll() is None or check(), f"it ended first:\n{self.said}"
            return check()

        eventually(reached, PATIENCE, interval)
        return self


@dataclass(frozen=True)
class User:
    env: dict
    cwd: Path

    @classmethod
    def at(cls, folder, offline=False):
        for name in ("user/.kube", "tmp", "work"):
            (folder / name).mkdir(parents=True)
        (folder / "user/.kube/config").write_text("# the user's own\napiVersion: v1\nkind: Config\n")
        kept = () if offline else ("TESTBED_MIRROR", "TESTBED_KUBERNETES")
        env = {
            name: value
            for name, value in os.environ.items()
            if name in kept or not name.startswith(("TESTBED_", "KUBECONFIG", "HF_TOKEN", "PULUMI_BACKEND"))
        }
        env |= {
            "HOME": str(folder / "user"),
            "TMPDIR": str(folder / "tmp"),
            "TESTBED_HOME": str(folder / "home"),
            "PYTHONDONTWRITEBYTECODE": "",  # or each of thousands of processes would compile the source again
            "DOCKER_CONFIG": os.environ.get("DOCKER_CONFIG", str(Path.home() / ".docker")),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(folder / "home/bin"), os.environ["PATH"]]),
        }
        return cls(env | ({"TESTBED_MIRROR": str(folder / "tmp")} if offline else {}), folder / "work")

    @property
    def home(self):
        return Path(self.env["TESTBED_HOME"])

    def having(self, **variables):
        return replace(self, env=self.env | {name: str(value) for name, value in variables.items()})

    def finding(self, folder):
        return self.having(PATH=f"{folder}{os.pathsep}{self.env['PATH']}")

    def inside(self, folder):
        return replace(self, cwd=folder)

    def evaluating(self, *arguments):
        """The same user after `eval "$(testbed env ...)"`."""
        script = 'set -e; exports=$(testbed env "$@"); eval "$exports"; env -0'
        listing = self.run("sh", "-c", script, "sh", *arguments).stdout
        return replace(self, env=dict(entry.split("=", 1) for entry in listing.split("\0")[:-1]))

    def run(self, *command, status=0, stdin="", timeout=PATIENCE):
        done = subprocess.run(
            command, env=self.env, cwd=self.cwd, input=stdin, capture_output=True, text=True, timeout=timeout
        )
        done.said = done.stdout + done.stderr
        assert status in (None, done.returncode), f"{command} ended with {done.returncode}:\n{done.said[-6000:]}"
        return done

    def start(self, *command):
        return Running(command, env=self.env, cwd=self.cwd)

    def testbed(self, *arguments, **options):
        return self.run("testbed", *arguments, **options)

    def pulumi(self, verb, stack, **options):
        flags = [] if verb == "preview" else ["--yes"] if verb == "cancel" else ["--yes", "--skip-preview"]
        return self.run("pulumi", verb, "--stack", stack, *flags, **options)

    def docker(self, *arguments, **options):
        return self.run("docker", *arguments, **options).stdout.split()

    def listed(self):
        entries = json.loads(self.testbed("ls", "--json").stdout)
        return {entry["name"]: entry for entry in entries if entry["home"] == str(self.home)}

    def node(self):
        """The name of a running node of this home's only environment, if it has one yet."""
        clusters = [f"--filter=name={folder.name}-" for folder in self.home.glob("environments/*")]
        names = self.docker("ps", "--format={{.Names}}", *clusters) if clusters else []
        return next((name for name in names if name.endswith(("-control-plane", "-server-0"))), None)

    def cluster(self, name):
        return Cluster(self.evaluating(name))


@dataclass(frozen=True)
class Cluster:
    user: User

    def output(self, name):
        return self.user.env[f"TESTBED_OUT_{name.upper()}"]

    def kubectl(self, *arguments, **options):
        return self.user.run("kubectl", *arguments, **options).stdout

    def get(self, *arguments):
        found = json.loads(self.kubectl("get", *arguments, "--output=json"))
        return found.get("items", found)

    def apply(self, *items):
        self.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(items))

    def pods(self, prefix, namespace="default"):
        return [pod for pod in self.get("pods", "-n", namespace) if pod["metadata"]["name"].startswith(prefix)]

    def bound(self, prefix):
        return [pod for pod in self.pods(prefix) if pod["spec"].get("nodeName")]

    def containers(self):
        """Each running container's identity, by its pod's name."""
        return {
            pod["metadata"]["name"]: [one.get("containerID") for one in pod["status"].get("containerStatuses", [])]
            for pod in self.get("pods", "--all-namespaces", "--field-selector=status.phase=Running")
            if not pod["metadata"].get("deletionTimestamp")
        }
