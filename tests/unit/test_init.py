"""The first five minutes: --help and init."""

import shlex

import pytest
import typer
import yaml

from testbed.cli import JOBS, app
from testbed.config.stacks import Stack
from testbed.core import objects
from testbed.core.errors import Refusal
from testbed.review.planning import plan_of
from testbed.scaffold import starter
from tests.support.files import commit, write

KIND = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"


def deployment(*images):
    pod = {"spec": {"containers": [{"name": f"c{index}", "image": one} for index, one in enumerate(images)]}}
    return objects.make("apps/v1", "Deployment", "manager", spec={"template": pod})


KUBEBUILDER = {
    "go.mod": "module example.com/org/abacus/v2\n",
    "main.go": "",
    "Dockerfile": "FROM scratch\nCOPY go.mod main.go /\n",
    "cmd/agent/Dockerfile": "FROM scratch\nCOPY go.mod /\n",
    "hack/lint/Dockerfile": "FROM scratch\n",
    "vendor/other/Dockerfile": "FROM scratch\n",
    "config/manager/kustomization.yaml": {"resources": ["manager.yaml"]},
    "config/manager/manager.yaml": deployment("busybox:latest", "controller:latest", "example.com/abacus-agent:1"),
    "config/default/kustomization.yaml": {"namespace": "abacus-system", "resources": ["../manager"]},
    "charts/abacus/Chart.yaml": {"apiVersion": "v2", "name": "abacus", "version": "1.0.0"},
}


def init(folder, files):
    """What it said, and the settings that it wrote."""
    said = "\n".join(starter.write(write(folder, files)))
    [file] = folder.glob("stacks/*")
    return said, {key.partition(":")[2]: value for key, value in yaml.safe_load(file.read_text())["config"].items()}


def test_help_has_every_verb_under_a_job_with_an_example_that_parses(user):
    group, examples = typer.main.get_command(app), [words for job in JOBS.values() for words in job]
    assert sorted(words.split()[0] for words in examples) == sorted(group.commands)
    for verb, *arguments in map(shlex.split, examples):
        group.commands[verb].make_context(verb, arguments)
    said = user.testbed("--help").stdout
    assert all(f"{job}:" in said for job in JOBS) and "$ testbed down sim-kai" in said
    assert "Example: testbed diff --base origin/main" in user.testbed("diff", "--help").stdout


def test_a_kubebuilder_project_gets_a_stack_that_builds_its_own_images(tmp_path):
    said, settings = init(commit(write(tmp_path / "work", KUBEBUILDER)) and tmp_path / "work", {})
    assert settings["addons"] == [
        {
            "name": "abacus",
            "kustomize": "../config/default",
            "namespace": "abacus-system",
            "images": [
                {"name": "controller", "context": ".."},
                {"name": "example.com/abacus-agent", "context": "..", "dockerfile": "cmd/agent/Dockerfile"},
            ],
        }
    ]
    assert "Other Dockerfiles, left out: hack/lint/Dockerfile.\n" in said and "left out: charts/abacus." in said
    plan = plan_of(Stack.fresh("abacus", [], tmp_path / "work/stacks"))
    assert [build.name for build in plan.builds] == ["controller", "abacus-agent"] and "busybox:latest" in plan.images


def test_a_chart_gets_its_tag_and_a_dockerfile_its_context_and_arguments(tmp_path):
    issuer = objects.make("cert-manager.io/v1", "Issuer", "own")
    said, settings = init(
        tmp_path / "My Driver",
        {
            "setup.py": "",
            "versions.mk": "PYTHON ?= 3.12\r\n",
            "deploy/image/Dockerfile": "\ufeffARG PYTHON=undefined\nARG BASE\n"
            "FROM python:$PYTHON\nFROM ${BASE}\nCOPY . .\n",
            "deploy/chart/Chart.yaml": {"apiVersion": "v2", "name": "driver", "version": "1.0.0"},
            "deploy/chart/values.yaml": {"node": {"image": {"repository": "org/my-driver", "tag": "1"}}},
            "deploy/chart/templates/all.yaml": [
                deployment("quay.io/org/my-driver:{{ .Values.node.image.tag }}"),
                issuer,
            ],
            "hack/kind-gpu.yaml": KIND,
            "hack/testing/kind-cluster.yaml": KIND + "featureGates: {Some: true}\n",
        },
    )
    assert settings["kindConfig"] == "../hack/testing/kind-cluster.yaml"
    assert settings["addons"][0]["images"] == [
        {
            "name": "quay.io/org/my-driver",
            "context": "..",
            "dockerfile": "deploy/image/Dockerfile",
            "args": {"PYTHON": "3.12", "BASE": ""},
            "tagValue": "node.image.tag",
        }
    ]
    for doubt in ("build argument BASE.", "CRDs of cert-manager.io", "turns features on", "hack/kind-gpu.yaml"):
        assert doubt in said.partition("To check:")[2]


def test_what_does_not_render_gives_way_to_what_does(tmp_path):
    files = {"config/default/kustomization.yaml": {"resources": ["absent.yaml"]}, "k8s/all.yaml": deployment("web")}
    said, settings = init(tmp_path / "shop", files | {"web/Dockerfile": "FROM scratch\nCOPY . .\n", "web/a.html": ""})
    assert settings["addons"] == [
        {"name": "shop", "manifests": "../k8s", "images": [{"name": "web", "context": "../web"}]}
    ]
    assert "config/default did not render" in said


@pytest.mark.parametrize(
    ("file", "module", "stack"),
    [
        ("go.mod", "github.com/kubeflow/trainer/v2", "cpu-default"),
        ("operator/go.mod", "github.com/ai-dynamo/grove/operator", "grove-kai"),
        ("go.mod", "github.com/llm-d/llm-d-router", "inference-sim"),
        ("go.mod", "sigs.k8s.io/gateway-api-inference-extension", "inference-sim"),
    ],
)
def test_a_shipped_workloads_checkout_extends_its_stack(tmp_path, file, module, stack):
    _, settings = init(tmp_path / "fork", {file: f"module {module}\n"})
    assert settings == {"extends": stack, "source": ".."}


def test_the_workflow_runs_that_stack_and_nothing_is_overwritten(user):
    write(user.cwd, {"Dockerfile": "FROM scratch\n"})
    assert "testbed up work --stacks stacks" in user.testbed("init").stdout
    workflow, stack = user.cwd / ".github/workflows/testbed.yaml", user.cwd / "stacks/Pulumi.work.yaml"
    given = yaml.safe_load(workflow.read_text())["jobs"]["e2e"]["steps"][1]["with"]
    user.testbed("render", given["stack"], "--stacks", given["stacks"])
    workflow.write_text("mine")
    stack.write_text("mine too")
    said = user.testbed("init").stdout
    assert (workflow.read_text(), stack.read_text(), said.count("Kept")) == ("mine", "mine too", 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [({"README.md": ""}, "has no Dockerfile"), ({"Dockerfile": "", ".github": ""}, "in the way"), ({}, "not a folder")],
)
def test_a_folder_that_will_not_do_is_refused_and_left_alone(tmp_path, files, message):
    with pytest.raises(Refusal, match=message):
        starter.write(write(tmp_path / "work", files))
    assert sorted(path.name for path in tmp_path.glob("work/*")) == sorted(files)
