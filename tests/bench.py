"""Times each case beside its yardstick, interleaved, and prints medians, ranges and ratios. It needs the lab."""

import argparse
import os
import statistics
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from testbed.cli.options import table
from testbed.core.objects import make
from tests import bench_images
from tests.support import files
from tests.support.files import write
from tests.support.user import User

LAB = files.ROOT.parent / "shared/lab"
# Case: its yardsticks, and how many times their sum it may take.
TARGETS = [
    ("cold up of cpu-default", ["kind create"], 2.2),
    ("the same with an empty home", ["kind create"], 2.8),
    ("cold up of sim-kai", ["kind create"], 2.5),
    ("up after a controller edit", ["kind create"], 0.5),
    ("the same under watch", ["kind create"], 0.4),
    ("up with no change", ["trivial program"], 2),
    ("destroy", ["kind delete", "trivial program", "one second"], 1),
    ("--help", ["one second"], 0.3),
    ("render", ["one second"], 1),
    ("diff of Trainer's stacks", ["one second"], 10),
    ("resume of sim-kai", ["kind create"], 1.3),
    ("run --reuse of sim-kai", ["kind create"], 0.35),
    ("render of 4,000 objects", ["render of 200 objects"], 20),
    ("400 add-on objects", ["40 add-on objects"], 10),
    ("cold up of sim-dra", ["cold up of sim-default"], 1.2),
    ("up with 1,000 DRA nodes in racks", ["up with 1,000 fake nodes"], 1.3),
    ("up with 1,000 DRA nodes in racks", ["up with 100 DRA nodes in racks"], 10),
    *bench_images.TARGETS,
]
LITTER = """kubectl create namespace left && kubectl create clusterrole left --verb=get --resource=pods &&
    kubectl apply -f "$0" && kubectl wait --for=condition=Complete trainjob/hello --timeout=2m"""


def configured(name):
    pod = {"containers": [{"name": "main", "image": "busybox:1.37", "envFrom": [{"configMapRef": {"name": name}}]}]}
    return [
        make("v1", "ConfigMap", name, data={"key": name}),
        make("apps/v1", "Deployment", name, spec={"template": {"spec": pod}}),
    ]


def busy_seconds():
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


class Bench:
    def __init__(self, user):
        self.user, self.times, self.peak = user, defaultdict(list, {"one second": [1.0]}), 0
        # What each case would take if its work, on the whole machine, were spread evenly over the cores.
        self.floors = defaultdict(list)

    def time(self, case, *command, user=None):
        os.sync()  # or a case would pay for the writes of the one before
        began, worked, process = time.monotonic(), busy_seconds(), (user or self.user).start(*command)
        while process.poll() is None:
            self._weigh(process.pid)
            with suppress(Exception):
                process.wait(0.5 if time.monotonic() - began > 1 else 0.01)
        assert process.returncode == 0, process.said
        self.times[case].append(time.monotonic() - began)
        self.floors[case].append((busy_seconds() - worked) / psutil.cpu_count())
        print(f"{case}: {self.times[case][-1]:.2f} s", flush=True)
        return process.said

    def _weigh(self, pid):
        with suppress(psutil.Error):
            for process in [root := psutil.Process(pid), *root.children(recursive=True)]:
                if process.name().startswith(("python", "testbed")):
                    self.peak = max(self.peak, process.memory_info().rss)

    def fresh_checkout(self, name):
        """Every image's sources are new, so that nobody gets a build from the cache."""
        self.user.run(LAB / "lab", "checkout", folder := self.user.cwd / name)
        for path in [*folder.glob("cmd/*/*/*.t*"), folder / "pkg/controller/controller.go"]:
            path.write_text(f"{path.read_text()}// {time.time()}\n")
        files.commit(folder)
        return folder

    def yardsticks(self):
        own = self.user.having(KUBECONFIG=self.user.cwd / "kubeconfig")
        image = f"--image=kindest/node:v{os.environ['TESTBED_KUBERNETES']}"
        self.time("kind create", "kind", "create", "cluster", "--name=bench", image, user=own)
        self.time("kind delete", "kind", "delete", "cluster", "--name=bench", user=own)

    def trivial(self):
        program = {"Pulumi.yaml": {"name": "trivial", "runtime": "python"}, "__main__.py": "import pulumi\n"}
        user = self.user.inside(write(self.user.cwd / "trivial", program))
        user.run("pulumi", "stack", "select", "--create", "trivial")
        self.time("trivial program", "pulumi", "up", "--yes", "--skip-preview", user=user)

    def main(self, turn):
        self.yardsticks()
        checkout = self.fresh_checkout(f"trainer-{turn}")
        self.user.run("rm", "-rf", self.user.home / "cache")
        print(self.time("cold up of cpu-default", "testbed", "up", "--source", checkout, "--timeline").split("STEP")[1])
        for _ in range(3):  # short cases are noisy
            self.trivial()
            self.time("up with no change", "testbed", "up")
        files.edit(checkout / "pkg/controller/controller.go", "stands", "still stands")
        self.time("up after a controller edit", "testbed", "up")
        self._watched_edit(checkout / "pkg/controller/controller.go")
        self.time("destroy", "pulumi", "destroy", "-C", files.ROOT, "--stack=cpu-default", "--yes", "--skip-preview")
        empty = self.user.having(TESTBED_HOME=self.user.cwd / f"home-{turn}", PULUMI_BACKEND_URL="", PULUMI_HOME="")
        self.time(
            "the same with an empty home", "testbed", "up", "--source", self.fresh_checkout(f"again-{turn}"), user=empty
        )
        empty.testbed("down")

        print(self.time("cold up of sim-kai", "testbed", "up", "sim-kai", "--timeline").split("STEP")[1])
        self.user.testbed("run", "sim-kai", "--reuse", "--", "sh", "-c", LITTER, files.ROOT / "examples/trainjob.yaml")
        self.time("run --reuse of sim-kai", "testbed", "run", "sim-kai", "--reuse", "--", "true")
        self.user.testbed("stop", "sim-kai")
        self.time("resume of sim-kai", "testbed", "up", "sim-kai")
        self.user.testbed("down", "sim-kai")
        self.time("--help", "testbed", "--help")
        self.time("render", "testbed", "render", "sim-kai")
        files.edit(checkout / "manifests/base/runtimes/torch_distributed.yaml", "image: pytorch", "image: mine")
        self.time("diff of Trainer's stacks", "testbed", "diff", "--base=HEAD", "--source", checkout)

    def _watched_edit(self, file):
        watch = self.user.start("testbed", "watch")
        watch.until(lambda: "Watching" in watch.said)
        files.edit(file, "still stands", "stands again")
        began = time.monotonic()
        watch.until(lambda: watch.said.count("is ready") == 2)
        self.times["the same under watch"].append(time.monotonic() - began)
        watch.terminate()
        watch.wait()

    def fleet(self, turn):
        """The engine must have the DRA example driver's image, which the lab lacks."""
        for name in ("sim-default", "sim-dra"):
            self.time(f"cold up of {name}", "testbed", "up", name)
            self.user.testbed("down", name)
        racks = ["gpuApi=dra", "topology=[{label: zone, nodes: 200}, {label: rack, nodes: 8}]"]
        for count, case, more in [
            (1000, "fake nodes", []),
            (100, "DRA nodes in racks", racks),
            (1000, "DRA nodes in racks", racks),
        ]:
            flags = [f"--set={one}" for one in ["workload=none", f"fakeNodes={count}", "fakeNodeGpus=8", *more]]
            self.time(f"up with {count:,} {case}", "testbed", "up", "sim-default", "--name=big", *flags)
            self.user.testbed("down", "big")

    def _up_with(self, case, *settings):
        return self.time(case, "testbed", "up", "big", *(f"--set={setting}" for setting in settings))

    def scale(self, turn):
        """Each `up` is one more of a running cluster, so that it times only what grows."""
        for count in (200, 4000):
            items = [item for index in range(count // 2) for item in configured(f"object-{index}")]
            write(self.user.cwd, {"many.yaml": items})
            addon = f"--set=addons={[{'name': f'many-{turn}', 'manifests': [str(self.user.cwd / 'many.yaml')]}]}"
            self.user.run("rm", "-rf", self.user.home / "cache")
            self.time(f"render of {count:,} objects", "testbed", "render", "--set=workload=none", addon)
        self.user.testbed("up", "cpu-default", "--name=big", "--set=workload=none")
        addons = []
        for count in (40, 400):
            items = [make("v1", "ConfigMap", f"object-{index}", data={"key": "value"}) for index in range(count)]
            write(self.user.cwd, {f"{count}.yaml": items})
            addons.append({"name": f"many-{count}", "manifests": [str(self.user.cwd / f"{count}.yaml")]})
            self._up_with(f"{count} add-on objects", f"addons={addons}")
        self.user.testbed("down", "big")

    def images(self, turn):
        bench_images.cases(self, turn)


def report(bench):
    median = {case: statistics.median(times) for case, times in bench.times.items()}
    rows = [["CASE", "MEDIAN", "RANGE", "FLOOR"]]
    for case, times in list(bench.times.items())[1:]:
        floor = f"{statistics.median(bench.floors[case]):.2f} s" if bench.floors[case] else ""
        rows.append([case, f"{median[case]:.2f} s", f"{min(times):.2f}-{max(times):.2f}", floor])
    ratios = [["CASE", "AGAINST", "RATIO", "TARGET", ""]]
    for case, yardsticks, most in (target for target in TARGETS if target[0] in median):
        ratio = median[case] / sum(median[name] for name in yardsticks)
        ratios.append([case, " + ".join(yardsticks), f"{ratio:.2f}", str(most), "met" if ratio <= most else "MISSED"])
    print(f"\n{table(rows)}\n\n{table(ratios)}\n\nOur largest Python process: {bench.peak / 1e6:.0f} MB (target 300)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["main", "scale", "images", "fleet"])
    given = parser.parse_args()
    with TemporaryDirectory() as scratch:
        bench = Bench(User.at(Path(scratch)).evaluating())
        try:
            for turn in range(given.rounds):
                for group in [given.only] if given.only else ["main", "scale", "images"]:
                    getattr(bench, group)(turn)
        finally:
            for name in ("cpu-default", "sim-kai", "sim-default", "sim-dra", "big"):
                bench.user.testbed("down", name)
    report(bench)
