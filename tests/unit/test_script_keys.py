"""The keys that take a set-up script's place, as the plan has them."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from testbed.clients import commands, helm
from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core import objects, yamlfile
from testbed.core.errors import Failure, Refusal
from testbed.core.objects import make
from testbed.lifecycle import generators, watch
from testbed.review.planning import plan_of
from testbed.steps.commands import RunCommand
from tests.support.files import stack, write
from tests.support.projects import chart

pytestmark = pytest.mark.skipif(
    not (shutil.which("helm") and shutil.which("kubectl")), reason="it needs helm and kubectl"
)
IMAGE = {"name": "example.com/web", "context": "app"}


def web(image="example.com/web:dev", name="web", **container):
    pod = {"containers": [{"name": "main", "image": image, **container}]}
    return make("apps/v1", "Deployment", name, spec={"template": {"spec": pod}})


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", {"web.yaml": web(), "app/Dockerfile": "FROM scratch\n"})


def stack_of(project, *addons, assignments=()):
    write(project, {"Pulumi.mine.yaml": stack(workload="none", addons=[{"name": "web"} | one for one in addons])})
    return Stack.fresh("mine", assignments, project)


def planned(project, *addons, assignments=(), **options):
    return plan_of(stack_of(project, *addons, assignments=assignments), **options)


def found(plan, kind="Deployment"):
    return [item for part in plan.parts for item in part.manifest() if item["kind"] == kind]


def test_a_build_answers_to_each_name_that_the_files_have_for_it(project):
    addon = {
        "manifests": "web.yaml",
        "images": [IMAGE | {"tags": ["e2e", "other/web:1"]}],
        "env": {"IMG": "example.com/web:ci"},
    }
    plan = planned(project, addon)
    assert plan.builds[0].aliases == ["example.com/web:ci", "example.com/web:dev", "example.com/web:e2e", "other/web:1"]
    assert objects.images(found(plan)) == [plan.builds[0].reference] and not plan.notes


def test_an_image_that_nothing_names_is_noted(project):
    [note] = planned(project, {"manifests": "web.yaml", "images": [IMAGE | {"name": "example.com/wbe"}]}).notes
    assert "example.com/wbe is built, but nothing names it" in note


def test_ko_references_are_built_from_their_module(project):
    write(project, {"go.mod": "module example.com/Web\n", "config/ko.yaml": web("ko://example.com/Web/cmd/x")})
    plan = planned(project, {"manifests": "config"})
    [build] = plan.builds
    assert (build.context, build.command[-1]) == (str(project), "ko://example.com/Web/cmd/x")
    assert objects.images(found(plan)) == [build.reference] and build.named("t") == "ko.local/example.com/web/cmd/x:t"


def test_set_reaches_one_key_or_one_image_of_an_add_on(project):
    addon, given = (
        {"manifests": "web.yaml", "images": [IMAGE]},
        ["addons.web.namespace=else", "images=[{name: web, from: 'b:1'}]"],
    )
    plan = planned(project, addon, assignments=given)
    assert (found(plan)[0]["metadata"]["namespace"], plan.builds[0].source) == ("else", "b:1")
    assert (
        found(planned(project, addon, assignments=[given[0], "addons.web.namespace="]))[0]["metadata"]["namespace"]
        == "web"
    )
    with pytest.raises(Refusal, match=r"no add-on 'wbe'\. Did you mean 'web'"):
        planned(project, addon, assignments=["addons.wbe.namespace=x"])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("#ff0000", "#ff0000"),
        ("PR #12", "PR #12"),
        ("a: b", "a: b"),
        ("{{ .X }}", "{{ .X }}"),
        ("no", "no"),
        ("3", 3),
        ("true", True),
        ("[a]", ["a"]),
    ],
)
def test_a_value_that_is_set_stays_text_unless_it_is_typed(text, value):
    assert stacks.overrides({}, [f"values.web.x={text}"]) == {"values": {"web": {"x": value}}}


def test_variables_are_text_and_others_are_left_alone(project):
    write(project, {"web.yaml": web("example.com/web:${TAG}", args=["${SAY}", "${HOME}", "$SAY"])})
    plan = planned(project, {"manifests": "web.yaml", "images": [IMAGE], "variables": {"TAG": "x", "SAY": 'a: "b" #c'}})
    assert next(objects.containers(found(plan)))["args"] == ['a: "b" #c', "${HOME}", "$SAY"]
    assert plan.builds[0].aliases == ["example.com/web:x"]


@pytest.mark.parametrize("source", [{"manifests": "web.yaml"}, {"kustomize": "base"}, {"chart": "chart"}])
def test_patches_reach_each_sort_of_source(project, source):
    settings = make("v1", "ConfigMap", "gone")
    base = {"base/kustomization.yaml": {"resources": ["../web.yaml"]}, "web.yaml": [web(), settings]}
    write(
        project,
        base
        | chart("chart", [web(), settings])
        | {"two.yaml": make("apps/v1", "Deployment", "web", spec={"replicas": 2})},
    )
    flag = [{"op": "add", "path": "/spec/template/spec/containers/0/args", "value": ["🚀"]}]
    patches = [
        {"path": "two.yaml"},
        {"target": {"kind": "Deployment"}, "patch": flag},
        {"patch": settings | {"$patch": "delete"}},
    ]
    plan = planned(project, source | {"patches": patches})
    [item] = found(plan)
    assert (item["spec"]["replicas"], next(objects.containers([item]))["args"]) == (2, ["🚀"])
    assert not found(plan, "ConfigMap") and "annotations" not in item["metadata"]
    if release := plan.parts[-1].chart:
        order = write(
            project, {"order": json.dumps({"built": {}, "edits": release.edits, "id": "i", "namespace": "web"})}
        )
        text = "---\n".join(map(yamlfile.dump, [web(), settings])).encode()
        [made] = yamlfile.documents(helm.post_render(text, {"HELM_TESTBED_ORDER": str(order / "order")}), "")
        assert made["spec"] == item["spec"]


def test_a_patch_for_nothing_is_refused_or_noted(project):
    with pytest.raises(Refusal, match=r"names the Deployment wbe, which it lacks\. Did you mean 'web'"):
        planned(project, {"manifests": "web.yaml", "patches": [{"patch": web(name="wbe")}]})
    plan = planned(project, {"manifests": "web.yaml", "patches": [{"target": {"name": "wbe"}, "patch": web("x:1")}]})
    assert "its patches change nothing" in plan.notes[0]


def test_kustomizations_may_share_a_base(project):
    write(project, {f"{name}/kustomization.yaml": {"resources": ["../web.yaml"]} for name in "ab"})
    assert len(found(planned(project, {"kustomize": ["a", "b"]}))) == 1
    plan = planned(project, {"kustomize": "a"}, {"name": "second", "namespace": "web", "kustomize": "b"})
    assert len(found(plan)) == 1 and "web" in plan.parts[-1].after


def test_a_plan_runs_no_command_and_says_so(project):
    steps = [{"run": ["touch", "ran"], "when": "before"}, {"run": ["touch", "${WHAT}"], "inputs": ["app"]}]
    addon = {"manifests": ["web.yaml", "generated.yaml"], "commands": steps, "variables": {"WHAT": "a b"}}
    plan = planned(project, addon)
    assert not (project / "ran").exists() and sum("only `up` runs `touch" in note for note in plan.notes) == 2
    [before] = [task for task in plan.parts[-1].ready if isinstance(task, RunCommand)]
    assert before.words == ["touch", "a b"] and before in planned(project, addon).parts[-1].ready
    write(project, {"app/more": "x"})
    assert before not in planned(project, addon).parts[-1].ready


def test_a_generator_runs_again_when_its_inputs_change_or_its_output_goes(project):
    step = {
        "run": ["sh", "-c", 'echo "$KUBECONFIG" >>log; cp web.yaml out.yaml'],
        "when": "before",
        "inputs": "web.yaml",
    }
    addons, done = stack_of(project, {"manifests": "out.yaml", "commands": [step]}).settings.addons, {}
    counts = []
    for change in (dict, dict, lambda: write(project, {"web.yaml": web("b:1")}), (project / "out.yaml").unlink):
        change()
        done = generators.run(addons, 30, done, Path("/ours"), lambda _: None)
        counts.append((project / "log").read_text().count("/ours"))
    assert counts == [1, 1, 2, 3]


def test_a_command_that_fails_or_overruns_says_why(tmp_path):
    with pytest.raises(Failure, match="failed with status 3:\n  why"):
        commands.run(["/bin/sh", "-c", "echo why; exit 3"], tmp_path, {}, 30)
    with pytest.raises(Failure, match="did not end within"):
        commands.run([sys.executable, "-c", "import time; time.sleep(600)"], tmp_path, {}, 0.1)


def test_the_earlier_release_is_installed_and_no_build_answers_for_its_image(project):
    write(project, {"old.yaml": web("example.com/web:dev", args=["old"])})
    addon = {"manifests": "web.yaml", "images": [IMAGE], "upgradeFrom": {"manifests": "old.yaml"}}
    part = (plan := planned(project, addon)).parts[-1]
    assert objects.images(part.objects) == ["example.com/web:dev"] and plan.builds[0].aliases == []
    assert objects.images(part.upgrade.objects) == [plan.builds[0].reference]
    assert not planned(project, addon, is_upgraded=True).parts[-1].upgrade


@pytest.mark.parametrize(
    ("addon", "said"),
    [
        ({"upgradeFrom": {"values": {"a": 1}}}, "upgradeFrom needs the release's"),
        ({"upgradeFrom": {"chart": "oci://example.com/web"}}, "needs a `version`"),
        ({"patches": [{}]}, "either `path` or `patch`"),
        ({"commands": [{"run": "make all"}]}, "run: Input should be a valid list"),
        ({"commands": [{"run": ["make"], "inputs": "nope"}]}, "matches nope"),
        ({"forward": [{"service": "a"}, {"service": "a", "port": 2}]}, "exports A_ADDRESS twice"),
        ({"images": [IMAGE | {"inputs": "x"}]}, "inputs needs command"),
        ({"images": [IMAGE | {"tags": ["a b"]}]}, "is not an image"),
    ],
)
def test_what_cannot_work_is_refused(project, addon, said):
    with pytest.raises(Refusal, match=said):
        planned(project, {"manifests": "web.yaml"} | addon)


def test_a_projects_stacks_are_found_but_not_another_programs(tmp_path, monkeypatch):
    write(tmp_path, {".git/HEAD": "", "deep/x": "", "stacks/Pulumi.prod.yaml": "config:\n  aws:region: x\n"})
    monkeypatch.chdir(tmp_path / "deep")
    assert stacks.of_project() is None
    write(tmp_path, {"stacks/Pulumi.mine.yaml": stack(workload="none")})
    assert stacks.of_project() == tmp_path / "stacks"


def test_watch_tells_of_an_edit_but_not_of_the_same_content_again(project):
    edits = watch.edits(watch.places(stack_of(project, {"manifests": "web.yaml", "images": [IMAGE]})), {})
    assert next(edits) == []
    write(project, {"app/main": "one"})
    assert next(edits) == [str(project / "app/main")]
    write(project, {"app/main": "one", "web.yaml": web("b:1")})
    assert next(edits) == [str(project / "web.yaml")]


def test_a_log_that_up_writes_causes_one_more_up_and_not_endless_ones(project):
    noise, log = watch.Noise(), [str(write(project, {"build.log": ""}) / "build.log")]
    noise.learn([], made_a_difference=True)
    assert not noise.covers(log)
    noise.learn(log, made_a_difference=False)
    assert noise.covers(log) and not noise.covers([*log, str(project / "web.yaml")])
    assert watch.places(stack_of(project, {"manifests": "/nowhere/x.yaml"})) == {project}


def test_two_add_ons_cannot_forward_under_one_variable(project):
    with pytest.raises(Refusal, match="already exports another WEB_ADDRESS"):
        planned(project, {"forward": [{"service": "web"}]}, {"name": "other", "forward": [{"service": "web"}]})


def test_a_patch_may_give_an_object_its_annotations(project):
    patch = {
        "target": {"kind": "Deployment"},
        "patch": [{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}],
    }
    assert found(planned(project, {"manifests": "web.yaml", "patches": [patch]}))[0]["metadata"]["annotations"] == {
        "a": "b"
    }
