"""Runs the commands of the workflows and of the action as they stand, on the example add-on."""

import json
import os

import pytest

from testbed.core import yamlfile
from testbed.review.planning import plan_of, select
from tests.support import faults, files, inventory
from tests.support.charts import unknown_keys
from tests.support.files import commit, edit, workflow_step

LIFE = ".github/workflows/pull-request-stack.yaml"
REVIEW = ".github/workflows/pull-request.yaml"
NAME = f"pr-7-{faults.STACK}"


def step(runner, file, step_id, **options):
    return runner.run("bash", "-eo", "pipefail", "-c", workflow_step(file, step_id), **options)


def test_a_pull_requests_life(user, tmp_path):
    project = faults.project(user.cwd)
    runner = user.having(STACK=faults.STACK, NUMBER=7, TESTBED_STACKS=project, RUNNER_TEMP=project)
    with inventory.unchanged(user):
        step(runner, LIFE, "up")
        cluster = runner.cluster(NAME)
        [node] = cluster.get("nodes")
        assert faults.served(cluster) == "Hello\nWelcome to the guestbook.\n"

        edit(project / "app/index.html", "Welcome", "Welcome back")
        edit(project / "Pulumi.guestbook.yaml", "Hello", "Good day")
        step(runner, LIFE, "up")
        assert faults.served(cluster) == "Good day\nWelcome back to the guestbook.\n"
        assert cluster.get("nodes")[0]["metadata"]["uid"] == node["metadata"]["uid"]

        cluster.kubectl("delete", "service", "guestbook", "--namespace=guestbook")
        preview = runner.inside(files.clone(tmp_path / "clone")).evaluating()
        assert "Service guestbook/guestbook was deleted" in preview.run("pulumi", "preview", "-s", NAME).said

        user.docker("rm", "--force", "--volumes", node["metadata"]["name"])
        assert runner.listed()[NAME]["health"] == "missing"
        assert "no change" not in step(runner, LIFE, "up").stderr
        assert faults.served(cluster).startswith("Good day")

        step(runner, ".github/workflows/sweep.yaml", "sweep")
        assert runner.listed()[NAME]["health"] == "ready"
        step(runner, LIFE, "down")
    assert not list(user.home.glob("state/.pulumi/*/testbed/pr-7*"))


def test_the_action_passes_its_inputs_as_text(user):
    inputs = dict.fromkeys(["STACKS", "SET"], "") | {"NAME": "job-1", "STACK": "cpu-default", "COMMAND": "true"}
    runner = user.having(**inputs, SOURCE="$(touch x)", RUNNER_TEMP=user.cwd)
    assert "neither a folder" in step(runner, "action.yml", "run", status=2).stderr
    assert not (user.cwd / "x").exists()


def test_the_review_of_a_change_to_kai(user):
    clone = files.clone(user.cwd / "clone")
    base = commit(clone)
    edit(clone / "testbed/catalog/schedulers/kai.py", '"memory": "1Gi"', '"memory": "2Gi"')
    commit(clone)
    places = {
        "GITHUB_STEP_SUMMARY": user.cwd / "summary",
        "GITHUB_OUTPUT": user.cwd / "output",
        "RUNNER_TEMP": user.cwd,
    }
    runner = user.inside(clone).having(BASE=base, PYTHONPATH=clone, **places)

    step(runner, REVIEW, "diff")
    comment = (user.cwd / "diff.md").read_text()
    assert "@@ cpu-kai, gpu-kai, grove-kai, grove-scale, sim-kai @@" in comment and '+     "2Gi"' in comment
    assert "in 5 of 17 stack(s)" in comment
    assert "gpu-operator: install the chart" in step(runner, REVIEW, "preview").stdout
    assert step(runner, REVIEW, "check").stdout.count("objects accepted") == 17
    step(runner, REVIEW, "matrix")
    rows = json.loads((user.cwd / "output").read_text().removeprefix("matrix="))["include"]
    assert {row["stack"] for row in rows} == {"cpu-kai", "gpu-kai"}


@pytest.mark.lab
def test_one_changed_image_is_a_diff_of_a_few_lines_and_a_misspelt_field_fails_the_check(user, checkout):
    runtime = checkout / "manifests/base/runtimes/torch_distributed.yaml"
    edit(runtime, "image: pytorch/pytorch", "image: mine/pytorch")
    lines = (
        user.having(DOCKER_HOST="unix:///none").testbed("diff", "--base=HEAD", "--source", checkout).stdout.splitlines()
    )
    assert lines[:2] == ["@@ all 10 stacks @@", "~ ClusterTrainingRuntime torch-distributed"] and len(lines) == 9
    assert "is not compared" in lines[5]  # this checkout has no chart for the Helm suite

    edit(runtime, "numNodes", "numNode")
    with inventory.unchanged(user):
        said = user.testbed("check", "gpu-kai", "--source", checkout, status=1).stdout
    assert f"{runtime}: ClusterTrainingRuntime torch-distributed: " in said and ".spec.mlPolicy.numNode" in said


@pytest.mark.parametrize(
    "settings", [["gpu-kai"], ["cpu-volcano"], ["grove-kai"], ["gpu-default", "versions.gpu-operator=v25.3.2"]], ids=str
)
def test_each_helm_key_that_we_set_exists_in_its_chart(user, settings, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(user.env))
    [stack] = select(settings[:1], settings[1:], None)
    charts = [part.chart for part in plan_of(stack).parts if part.chart]
    assert charts
    for chart in charts:
        assert list(unknown_keys(chart.values, yamlfile.document(chart.folder / "values.yaml"))) == []
