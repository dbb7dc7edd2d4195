"""testbed as people get it: from a wheel or from git, from a mirror, and through pytest."""

import os
import shutil
import sys
from pathlib import Path

from tests.support import inventory, jobs
from tests.support.files import git, write
from tests.support.installs import install
from tests.support.user import User

NOBODY = 65534
TRAIN = "kubectl apply -f job.yaml && kubectl wait --for=condition=Complete trainjob/hello --timeout=120s"


def unprivileged(user):
    """Root's own files, such as its Python, stay readable, but nothing of root's can be written."""
    if os.getuid():
        return []
    socket = Path(user.env.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://"))
    identity = [f"--reuid={NOBODY}", f"--regid={NOBODY}", f"--groups={socket.stat().st_gid}"]
    reading = ["--securebits=+no_setuid_fixup", "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *identity, *reading]


def test_a_read_only_install_runs_the_main_job_for_another_user_from_a_mirror(user, clone, tmp_path):
    user.run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, clone)
    from_wheel = install(user, tmp_path / "wheel", next(tmp_path.glob("*.whl")))
    git(clone, "archive", "--output", tmp_path / "source.zip", "--prefix=testbed/", "HEAD")
    assert install(user, tmp_path / "zip", tmp_path / "source.zip") == from_wheel
    plain_clone = shutil.copytree(clone, tmp_path / "repository")
    assert install(user, tmp_path / "git", f"git+{plain_clone.as_uri()}") == from_wheel
    user.run("chmod", "-R", "a-w", tmp_path / "git")

    tools = ["--no-tools"] if "TESTBED_MIRROR" in user.env else []  # the lab has them on PATH only
    user.docker("tag", jobs.BUSYBOX, "only-mirrored:1")
    user.testbed("mirror", tmp_path / "mirror", "cpu-default", "--set=preload=only-mirrored:1", *tools)
    user.docker("rmi", "only-mirrored:1")
    try:
        other = User.at(tmp_path / "other").having(
            TESTBED_MIRROR=tmp_path / "mirror", TESTBED_PRELOAD="only-mirrored:1"
        )
        other = other.having(
            PATH=other.env["PATH"].replace(str(Path(sys.executable).parent), str(tmp_path / "git/bin"))
        )
        write(other.cwd, {"job.yaml": jobs.train_job("hello", 2)})
        if unprivileged(user):
            user.run("chown", "-R", f"{NOBODY}:{NOBODY}", tmp_path / "other")
        with inventory.unchanged(other):
            done = other.run(*unprivileged(user), "testbed", "run", "cpu-default", "--", "sh", "-c", f"{TRAIN}; id -u")
        assert "condition met" in done.stdout and done.stdout.split()[-1] != "0"
        user.docker("rmi", "only-mirrored:1")
    finally:
        user.run("chmod", "-R", "u+w", tmp_path / "git")


def test_pytest_brings_a_stack_up_and_takes_it_down(user, tmp_path):
    user = user.inside(tmp_path)  # pytest itself refuses a folder with brackets
    test = (
        "import pytest\n@pytest.mark.needs('gpu')\ndef test_it(testbed):\n    assert not testbed.kubectl('get', 'no')\n"
    )
    write(user.cwd, {"test_it.py": test})
    with inventory.unchanged(user):
        said = user.run("pytest", "--testbed-stack=sim-default", "--testbed-set=workload=none", status=1).stdout
    assert "control-plane" in said and "1 failed" in said
