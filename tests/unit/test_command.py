import json
import sys
from pathlib import Path

import pytest
import yaml

from testbed import __version__
from testbed.cli.progress import chart
from testbed.core import objects
from testbed.lifecycle.timeline import Span
from tests.support.files import stack, write

INFO = {"ServerVersion": "26", "MemTotal": 1 << 30, "DefaultRuntime": "runc", "DockerRootDir": "/absent"}


@pytest.fixture
def bare(user, tmp_path):
    """A machine with Python and nothing else."""
    return user.having(PATH=f"{Path(sys.executable).parent}:{tmp_path}")


@pytest.fixture
def with_docker(bare, tmp_path):
    write(tmp_path, {"docker": f"#!/bin/sh\n[ \"$1\" != info ] || echo '{json.dumps(INFO)}'\n"})
    (tmp_path / "docker").chmod(0o755)
    return bare


def test_help_and_version_import_nothing_heavy(user):
    imported = user.having(PYTHONPROFILEIMPORTTIME=1).testbed("--help").stderr
    assert not {"pydantic", "pulumi", "yaml", "urllib3"} & set(imported.split())
    assert user.testbed("--version").stdout == f"testbed {__version__}\n"


def test_completion_offers_stacks(user):
    shell = user.having(_TESTBED_COMPLETE="complete_bash", COMP_WORDS="testbed up sim-", COMP_CWORD=2)
    assert shell.testbed().stdout.split() == ["sim-default", "sim-dra", "sim-kai", "sim-native", "sim-volcano"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["up", "cpu-defualt"], "Did you mean 'cpu-default'"),
        (["up", "--set", "workers=many"], "--set: workers"),
        (["up", "--set", "workers"], "give KEY=VALUE"),
        (["up", "--name", " "], "The name is empty"),
        (["up", "--stacks", "absent"], "does not exist"),
        (["render", "sim-kai"], "kai-scheduler@v0.16.9\n  github.com/kubeflow/trainer@v2.3.0"),
        (["run", "cpu-default", "--", "no such program"], "not an executable program"),
    ],
)
def test_refused_input_exits_with_2_and_makes_nothing(user, arguments, message):
    assert message in user.testbed(*arguments, status=2).stderr
    assert not list(user.home.glob("environments/*"))


def test_without_docker_up_says_what_to_install(bare):
    assert "docker is not installed. Install it" in bare.testbed("up", status=2).stderr


def test_without_a_gpu_up_points_to_the_simulated_stack(with_docker):
    assert "use sim-kai" in with_docker.testbed("up", "gpu-kai", status=2).stderr


@pytest.mark.parametrize(
    ("cards", "settings", "is_refused"),
    [
        (2, ["workers=10"], True),
        (2, ["workers=9"], False),
        (2, ["workers=10", "gpus=2"], False),
        (1, ["workers=10"], False),
    ],
)
def test_workers_whose_gpus_nvkind_would_mix_up_are_refused(with_docker, tmp_path, cards, settings, is_refused):
    write(tmp_path, {"nvidia-smi": "#!/bin/sh\n" + "echo 'GPU 0: Imaginary'\n" * cards})
    (tmp_path / "nvidia-smi").chmod(0o755)
    said = with_docker.testbed("up", "gpu-kai", *(f"--set={one}" for one in settings), status=2).stderr
    assert ("Use 9 workers or fewer" in said) == is_refused


@pytest.mark.parametrize("token", ["", " \n"])
@pytest.mark.parametrize("prepare_only", ["true", "false"])
def test_a_missing_token_is_refused_before_all_else(bare, token, prepare_only):
    done = bare.having(HF_TOKEN=token).testbed("up", "inference-gpu", f"--set=prepareOnly={prepare_only}", status=2)
    assert "needs HF_TOKEN" in done.stderr
    assert not list(bare.home.glob("environments/*"))


def test_doctor_reports_every_finding_with_its_fix_and_changes_nothing(with_docker):
    done = with_docker.having(HTTPS_PROXY="http://localhost:3128").testbed("doctor", "gpu-kai", "--json", status=1)
    faults = {one["check"]: one["fix"] for one in json.loads(done.stdout) if one["level"] != "ok"}
    assert {"memory", "proxy", "NVIDIA driver", "NVIDIA toolkit", "Docker runtime", "pulumi", "kind"} <= set(faults)
    assert all(faults.values())
    assert not with_docker.home.exists()


@pytest.mark.parametrize(
    ("addons", "message"),
    [
        ([{"name": "a", "manifests": "absent.yaml"}], "absent.yaml does not exist"),
        ([{"name": "a", "manifests": "nameless.yaml"}], "nameless.yaml: an object has no metadata.name"),
        ([{"name": "a", "manifests": "m.yaml", "after": "b"}], "which is no add-on"),
        ([{"name": "a", "manifests": "m.yaml", "after": "a"}], "wait for each other"),
        ([{"name": "a", "manifests": "m.yaml, other.yaml"}], "ConfigMap a/m is defined twice"),
        ([{"name": "nodes", "manifests": "m.yaml"}], "Rename the add-on"),
        ([{"name": "a", "chart": "."}], "has no Chart.yaml"),
        ([{"name": "a", "kustomize": "."}], "has no kustomization.yaml"),
    ],
)
def test_a_faulty_add_on_is_refused(user, addons, message):
    files = {
        "other.yaml": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"is": "other"}},
        "Pulumi.mine.yaml": stack(workload="none", addons=addons),
        "m.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}",
        "nameless.yaml": "{apiVersion: v1, kind: ConfigMap}",
    }
    assert message in user.testbed("render", "mine", "--stacks", write(user.cwd, files), status=2).stderr


def test_add_ons_that_share_a_namespace_keep_its_labels_and_a_job_is_left_as_it_is(user):
    addons = [{"name": name, "namespace": "app", "manifests": f"{name}.yaml"} for name in "ab"]
    files = {
        "Pulumi.mine.yaml": stack(workload="none", addons=addons),
        "a.yaml": objects.namespace("app", {"mesh": "yes"}),
        "b.yaml": objects.make("batch/v1", "Job", "migrate", spec={"ttlSecondsAfterFinished": 0}),
    }
    items = list(yaml.safe_load_all(user.testbed("render", "mine", "--stacks", write(user.cwd, files)).stdout))
    assert [one["metadata"].get("labels") for one in items if one["metadata"]["name"] == "app"] == [{"mesh": "yes"}] * 2
    assert objects.of_kind(items, "Job")[0]["spec"] == {"ttlSecondsAfterFinished": 0}


def test_render_writes_utf8_in_an_ascii_locale(user):
    files = {
        "Pulumi.mine.yaml": stack(workload="none", addons=[{"name": "a", "manifests": "m.yaml"}]),
        "m.yaml": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "m"}, "data": {"who": "Zoë"}},
    }
    ascii_only = user.having(LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert "who: Zoë" in ascii_only.testbed("render", "mine", "--stacks", write(user.cwd, files)).stdout


def test_the_timeline_marks_the_critical_path():
    spans = [Span("claim", 0, 1), Span("build", 1, 5), Span("cluster", 1, 15), Span("proof", 15, 20)]
    marked = [line.split()[1] for line in chart(spans).splitlines()[:-1] if line.startswith("*")]
    assert marked == ["claim", "cluster", "proof"]
