"""The benchmark's cases for an image of 1 GB. Each is a whole `up`; two also time its step that loads."""

import re
import shutil
import subprocess
import tarfile
import time
from pathlib import Path

from tests.support import files
from tests.support.files import write

KIND_LOAD = "kind load of 1 GB"
# Like `kind load`, it builds nothing and proves nothing.
LOAD_ALONE = "the load of "
TARGETS = [
    *((f"{scope}1 GB for the first time", [KIND_LOAD], 1.25) for scope in ("", LOAD_ALONE)),
    *((f"{scope}1 GB into a new cluster", [KIND_LOAD], 0.7) for scope in ("", LOAD_ALONE)),
    ("up after an edit on 1 GB", ["up after an edit on BusyBox"], 1.3),
    ("up after the first edit on 1 GB", ["up after the first edit on BusyBox"], 1.3),
    ("cold up given a folder of builds", ["cold up with the image built", "reading that folder"], 1.15),
]
BASE, STACK = "bench-base:1", "gigabyte"


def import_real_files(env, name, size):
    """This machine's libraries, which compress and unpack as those of a real image do."""
    command = ["docker", "import", "-", name]
    with (
        subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process,
        tarfile.open(fileobj=process.stdin, mode="w|", bufsize=1 << 20, copybufsize=1 << 20) as archive,
    ):
        archive.addfile(tarfile.TarInfo(f"made-{time.time()}"))  # the engine remembers a layer that it has once pulled
        for path in (path for path in Path("/usr/lib").rglob("*") if path.is_file() and not path.is_symlink()):
            archive.add(path, f"data{path}")
            if archive.offset >= size:
                break
    assert archive.offset >= size and not process.returncode


def _project(folder, base, with_pod):
    container = {"name": "main", "image": "example.com/app", "command": ["/bin/sleep", "3600"]}
    labels, spec = {"app": "app"}, {"terminationGracePeriodSeconds": 0, "containers": [container]}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "app"}}
    deployment["spec"] = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": spec},
    }
    addon = {"name": "app", "images": [{"name": "example.com/app", "context": "app"}]}
    addons = [addon | ({"manifests": ["app.yaml"]} if with_pod else {})] if base else []
    dockerfile = f"FROM {base}\nCOPY --from=busybox:1.37 /bin /bin\nCOPY line /\n"
    stack = files.stack(workload="none", addons=addons)
    write(folder, {f"Pulumi.{STACK}.yaml": stack, "app.yaml": deployment, "app/Dockerfile": dockerfile})


def _from_a_folder(bench, user, folder):
    """Each has an empty store. A row that is given the folder has no image in its engine either."""
    _project(folder, BASE, with_pod=True)
    user.testbed("build", STACK, "--output", builds := folder / "builds")
    bench.time("reading that folder", "cp", "-r", builds, folder / "copy")
    for case, flags in {
        "cold up with the image built": [],
        "cold up given a folder of builds": [f"--builds={builds}"],
    }.items():
        user.testbed("down", STACK)
        shutil.rmtree(user.home / "images")
        if flags:
            user.docker("rmi", *user.docker("images", "example.com/app", "--format={{.Repository}}:{{.Tag}}"))
        assert "built here" not in bench.time(case, "testbed", "up", STACK, *flags, user=user)
    for copy in (builds, folder / "copy"):
        shutil.rmtree(copy)


def cases(bench, turn):
    folder = write(bench.user.cwd / f"gigabyte-{turn}", {"app/line": str(time.time())})
    user = bench.user.having(TESTBED_STACKS=folder)

    def new_cluster():
        user.testbed("down", STACK)
        _project(folder, None, with_pod=False)
        user.testbed("up", STACK)

    def up(case):
        return bench.time(case, "testbed", "up", STACK, user=user)

    import_real_files(user.env, BASE, 10**9)
    shutil.rmtree(user.home / "images", ignore_errors=True)
    try:
        new_cluster()
        cluster = user.cluster(STACK).output("cluster_name")
        bench.time(KIND_LOAD, "kind", "load", "docker-image", BASE, f"--name={cluster}", user=user)
        for case in ("1 GB for the first time", "1 GB into a new cluster"):
            new_cluster()
            _project(folder, BASE, with_pod=False)
            [seconds] = re.findall(r"done +app: load builds \((\S+) s\)", up(case))
            bench.times[LOAD_ALONE + case].append(float(seconds))
        for name, base in {"1 GB": BASE, "BusyBox": "busybox:1.37"}.items():
            _project(folder, base, with_pod=True)
            user.testbed("up", STACK)
            for which in ("the first", "an", "an"):  # before the first, classic Docker does not know the store's layers
                write(folder, {"app/line": str(time.time())})
                up(f"up after {which} edit on {name}")
        _from_a_folder(bench, user, folder)
    finally:
        user.testbed("down", STACK)
        user.docker("rmi", BASE, *user.docker("images", "example.com/app", "--format={{.Repository}}:{{.Tag}}"))
