"""Where built images go, and how add-ons are ordered and inherited."""

import re
from copy import deepcopy

import pytest

from testbed.config.stacks import Stack
from testbed.core import built_images, objects
from testbed.core.errors import Refusal
from tests.support import jobs
from tests.support.files import stack
from tests.support.projects import Project, chart, config_map, deployment

BUILT = {"example.com/app": "example.com/app:id-1", "controller": "controller:id-2"}
APP = "example.com/app:unbuilt.app.image"
IMAGE = {"name": "example.com/app"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project").having({"Dockerfile": "FROM busybox", "m.yaml": config_map("m")})


def put_in(spec):
    built_images.put_in([item := objects.make("example.com/v1", "Thing", "controller", spec=deepcopy(spec))], BUILT)
    assert item["metadata"]["name"] == "controller"
    return item["spec"]


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ({"name": "WORKER", "value": "example.com/app:dev"}, {"name": "WORKER", "value": "example.com/app:id-1"}),
        ({"name": "A_IMAGE", "value": "example.com/app"}, {"name": "A_IMAGE", "value": "example.com/app:id-1"}),
        (["--worker-image=controller:latest"], ["--worker-image=controller:id-2"]),
        (["--image", "controller", "controller"], ["--image", "controller:id-2", "controller"]),
        ('a: 1\nimage: "example.com/app"\n', 'a: 1\nimage: "example.com/app:id-1"\n'),
        ('{"all":["example.com/app:v1","b"]}', '{"all":["example.com/app:id-1","b"]}'),
        ("run ${IMG:-example.com/app:v1}", "run ${IMG:-example.com/app:id-1}"),
        (f"example.com/app@sha256:{'0' * 64}", "example.com/app:id-1"),
        ("docker.io/library/controller:v1", "controller:id-2"),
        ({"containers": [{"image": "controller"}]}, {"containers": [{"image": "controller:id-2"}]}),
        (
            {"repository": "example.com/app", "tag": "v1", "pullPolicy": "Always"},
            {"repository": "example.com/app", "tag": "id-1", "pullPolicy": "IfNotPresent"},
        ),
    ],
)
def test_a_built_image_goes_wherever_its_name_stands(given, wanted):
    assert put_in(given) == wanted == put_in(wanted)


@pytest.mark.parametrize(
    "given",
    [
        *({"image": name} for name in ("example.com/app-two:v1", "my.example.com/app:v1", "example.com/app/x:v1")),
        *({"image": name} for name in ("example.com/app:*", "example.com/app:$(TAG)", "team/controller:v1")),
        "https://example.com/app:v1",
        {"key": "example.com/app", "finalizers": ["example.com/app"], "example.com/app": "controller"},
        ["--selector=example.com/app=web", "--taint", "example.com/app:NoSchedule", "--image-pull-secret=controller"],
        {"address": "controller:8080", "command": ["controller"], "matchLabels": {"image": "controller"}},
        {"image": "example.com/app", "defaultImageVersion": "v1"},
        {"containers": [{"image": "other", "imagePullPolicy": "Always"}], "initContainers": 3},
    ],
)
def test_what_only_looks_like_it_is_left_alone(given):
    assert put_in(given) == given


def test_nothing_is_changed_and_no_image_is_required_without_a_build(project):
    policy = objects.make("rules.io/v1", "Policy", "p", "app", spec={"containers": [{"image": "example.com/*"}]})
    web = deployment("web", "auto", imagePullPolicy="Always")
    web["metadata"]["namespace"] = "app"
    part = project.having({"m.yaml": [policy, web]}).part(manifests="m.yaml")
    assert list(map(objects.body, part.objects[1:])) == [policy, web]
    assert (part.images, part.optional_images) == ([], ["auto"])


def test_a_later_add_ons_build_reaches_a_chart_its_hooks_and_the_variables(project):
    hook = deployment("hook", "example.com/app:v1", imagePullPolicy="Always")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install"}
    project.having(chart("web", [deployment("web", "example.com/app", imagePullPolicy="Always"), hook]))
    web = {"name": "web", "chart": "web", "env": {"E2E_IMAGE": "example.com/app", "PORT": 80}}
    plan = project.plan(web, {"name": "builder", "images": [IMAGE, {"name": "unused"}]})
    [made] = [part.chart for part in plan.parts if part.chart]
    assert {(one["image"], one["imagePullPolicy"]) for one in objects.containers(made.rendered)} == {
        (APP, "IfNotPresent")
    }
    assert made.built == {"example.com/app": APP}
    assert [build.aliases for build in plan.builds] == [["example.com/app", "example.com/app:v1"], []]
    assert plan.variables == {"E2E_IMAGE": APP, "PORT": "80"}
    assert "a hook always pulls example.com/app" in plan.notes[0]


def test_a_build_has_its_options_and_knows_which_builds_it_starts_from(project):
    project.having({"top/Dockerfile": "FROM example.com/app:dev\nCOPY --from=tools /a /a\nCOPY --from=docs /b /b"})
    contexts = {"tools": "docker-image://other.io/top", "docs": "top"}
    top = {"name": "example.com/top", "context": "top", "contexts": contexts, "secrets": {"netrc": "NETRC"}}
    given, _, ready = project.part(
        images=[top, IMAGE, {"name": "other.io/top", "from": "ci/top:1", "context": "no"}]
    ).builds
    assert given.bases == {"example.com/app:dev": APP, "tools": "other.io/top:unbuilt.other-io-top.image"}
    assert (given.contexts, given.secrets) == ({"docs": str(project.folder / "top")}, {"netrc": "NETRC"})
    assert (ready.name, ready.source) == ("other-io-top", "ci/top:1")
    with pytest.raises(Refusal, match="start FROM each other"):
        project.having({"Dockerfile": "FROM example.com/top"}).part(images=[top, IMAGE])


@pytest.fixture
def trainer(project, tmp_path):
    """A release in the mirror, which also serves as a checkout."""
    pod = {"spec": {"containers": [{"name": "node", "image": "pytorch/pytorch:2"}]}}
    spec = {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": pod}}}]}}}
    runtime = objects.make("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", "torch", spec=spec)
    manager = deployment("manager", "ghcr.io/kubeflow/trainer/trainer-controller-manager:v2.3.0")
    release = Project(tmp_path / "mirror/github.com/kubeflow/trainer@v2.3.0")
    for folder, item in {"overlays/manager": manager, "overlays/runtimes": runtime, "base/runtimes": runtime}.items():
        release.having({f"manifests/{folder}/kustomization.yaml": {"resources": ["a"]}, f"manifests/{folder}/a": item})
    return release.folder


@pytest.mark.parametrize("is_checkout", [False, True])
def test_a_workloads_image_may_come_from_elsewhere(project, trainer, is_checkout):
    images = [
        {"name": "trainer-controller-manager", "from": "ci/manager:7"},
        {"name": "pytorch/pytorch", "from": "mine"},
    ]
    parts = project.parts(workload="trainer", images=images, source=str(trainer) if is_checkout else "")
    for name, source in {"trainer": "ci/manager:7", "runtimes": "mine"}.items():
        [build] = parts[name].builds
        assert (build.source, [build.reference]) == (source, objects.images(parts[name].objects))
        assert parts[name].images == parts[name].on_demand == []
    with pytest.raises(Refusal, match=r"has no image 'pytoch'\. Did you mean 'pytorch'"):
        project.plan(workload="trainer", images=[{"name": "pytoch", "from": "mine"}])


def test_an_early_add_on_takes_along_those_that_it_waits_for(project, trainer):
    def addon(name, **keys):
        return {"name": name, "manifests": "m.yaml", **keys}

    early = addon("certs", before="workload", after="issuer"), addon("issuer")
    parts = project.parts(
        addon("late"), *early, addon("cni", before="nodes", after="crds"), addon("crds"), workload="trainer"
    )
    assert (parts["crds"].after, parts["cni"].after) == (["nodes"], ["nodes", "crds"])
    assert parts["issuer"].after == ["nodes", "system"]
    assert {"certs", "issuer", "cni"} <= set(parts["trainer"].after)
    assert "trainer" in parts["late"].after


def test_without_a_network_plugin_any_add_on_may_be_the_one(project):
    project.having(
        {
            "kind.yaml": {
                "kind": "Cluster",
                "apiVersion": "kind.x-k8s.io/v1alpha4",
                "networking": {"disableDefaultCNI": True},
            }
        }
    )
    web, cni = {"name": "web", "manifests": "m.yaml"}, {"name": "cni", "manifests": "m.yaml", "before": "nodes"}
    assert project.parts(web, kindConfig="kind.yaml")["web"].after == ["nodes"]
    assert "system" in project.parts(web, cni, kindConfig="kind.yaml")["web"].after
    with pytest.raises(Refusal, match="with `before: nodes`"):
        project.plan(kindConfig="kind.yaml")


def test_two_add_ons_cannot_export_two_values_of_a_variable(project):
    with pytest.raises(Refusal, match="already exports another PORT"):
        project.plan(*({"name": name, "manifests": "m.yaml", "env": {"PORT": name}} for name in "ab"))


def settings(project, name, *assignments):
    return Stack.fresh(name, assignments, project.folder).settings


def test_a_stack_inherits_settings_and_merges_add_ons_and_images_by_name(project):
    web = {"name": "web", "chart": "c", "values": {"a": 1, "b": 1}, "images": [IMAGE | {"context": "src"}]}
    change = {"Name": "web", "values": {"b": 2}, "images": [IMAGE | {"from": "ci/app:1"}]}
    project.having(
        {"Pulumi.base.yaml": stack(extends="sim-kai", workers=1, addons=[web])},
        {"Pulumi.heir.yaml": stack(extends="base", workers=2, addons=[{"name": "more", "manifests": "m"}, change])},
        {"Pulumi.bare.yaml": stack(extends="heir", addons=[])},
    )
    heir = settings(project, "heir")
    assert (heir.scheduler, heir.workers, [one.name for one in heir.addons]) == ("kai", 2, ["web", "more"])
    [image] = heir.addons[0].images
    assert (heir.addons[0].values, image.context, image.from_) == (
        {"a": 1, "b": 2},
        str(project.folder / "src"),
        "ci/app:1",
    )
    assert settings(project, "bare").addons == []
    assert [one.name for one in settings(project, "heir", "addons=[{name: only, manifests: m}]").addons] == ["only"]


def test_a_stack_that_takes_a_shipped_name_may_extend_it_and_changes_no_other(project):
    project.having({"Pulumi.grove-default.yaml": stack(extends="grove-default", fakeNodes=7)})
    own, shipped = settings(project, "grove-default"), settings(project, "grove-kai")
    assert [(one.workload, one.fake_nodes) for one in (own, shipped)] == [("grove", 7), ("grove", 30)]


@pytest.mark.parametrize(
    ("parent", "assignments", "message"),
    [
        ("a", [], "extend each other: a > a"),
        ("b", [], "extend each other: a > b > a"),
        ("sim-kay", [], "Did you mean 'sim-kai'"),
        ("sim-kai", ["extends=b"], "belongs in a stack file"),
    ],
)
def test_a_faulty_extends_is_refused(project, parent, assignments, message):
    project.having({"Pulumi.a.yaml": stack(extends=parent), "Pulumi.b.yaml": stack(extends="a")})
    with pytest.raises(Refusal, match=re.escape(message)):
        settings(project, "a", *assignments)


def test_proofs_that_share_a_name_take_turns(project):
    project.having({"proof.yaml": jobs.pod("smoke")})
    places = {"a": "shared", "b": "shared", "c": "own"}
    project.having({f"{name}.yaml": config_map(name) for name in places})
    addons = [{"name": name, "namespace": one, "manifests": f"{name}.yaml"} for name, one in places.items()]
    parts = project.parts(*(addon | {"proof": "proof.yaml"} for addon in addons))
    assert [set(parts[name].after) & set(places) for name in places] == [set(), {"a"}, set()]
