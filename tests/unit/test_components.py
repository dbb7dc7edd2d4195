"""What the components register, on Pulumi's mocks."""

import inspect
import json
import os
import re
import runpy
import shutil
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_type_hints

import pulumi
import pytest
from pulumi import Output, ResourceOptions
from pulumi_command import local
from pulumi_kubernetes import Provider
from pulumi_kubernetes.core.v1 import ConfigMap
from pydantic.alias_generators import to_snake

from testbed import components
from testbed.components import Addon, Cluster, GpuOperator, Images, Runtimes, Scheduler, Testbed, Trainer
from testbed.config import pins, settings, stacks
from testbed.core import secrets
from testbed.core.objects import make
from testbed.state.environment import Environment
from tests.fakes.engine import FakeEngine
from tests.fakes.monitor import preview
from tests.support.files import ROOT, write

UPSTREAM = ROOT.parent / "shared/upstream"
CONFIG = make("v1", "ConfigMap", "settings", data={"colour": "red"})
CHART = {"chart/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"}}
BARE = {"workload": "none"}

needs_helm = pytest.mark.skipif(not shutil.which("helm"), reason="it needs helm")
needs_upstream = pytest.mark.skipif(
    not (UPSTREAM.is_dir() and shutil.which("helm") and shutil.which("kubectl")),
    reason="it needs the lab's copy of upstream's manifests, helm and kubectl",
)


@pytest.fixture(autouse=True)
def engine(tmp_path, tmp_path_factory, monkeypatch):
    """The program's folder holds web.yaml. The tests share a home, for what has been rendered before."""
    monkeypatch.setenv("TESTBED_HOME", str(tmp_path_factory.getbasetemp() / "components"))
    monkeypatch.setenv("TESTBED_MIRROR", str(UPSTREAM if UPSTREAM.is_dir() else tmp_path / "mirror"))
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), os.environ["PATH"]]))
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "pulumi"))
    monkeypatch.setattr(secrets, "_known", set())
    monkeypatch.chdir(write(tmp_path / "program", {"web.yaml": CONFIG}))
    return FakeEngine(tmp_path)


def web(cluster, title="web", opts=None, **more):
    return Addon(title, {"cluster": cluster, "manifests": ["web.yaml"], **more}, opts)


def own_program(name, folder=None):
    given = stacks.Stack.fresh(name, stacks=folder).given
    return preview(lambda: Testbed("testbed", given), "testbed", name)


def is_before(found, *names):
    return all(found[first].urn in found[then].after for first, then in pairwise(names))


def check_cleanup(found, scope=""):
    """The guard is recorded before all else, and a destroy has nothing to ask of the cluster."""
    guard, claim, nodes = (found[scope + name] for name in ("guard", "claim the name", "create the cluster"))
    assert "create" not in guard.inputs and "remove containers" in guard.inputs["delete"]
    own = [one for one in found if one.is_custom and one.name.startswith(scope) and one is not guard]
    assert [one.name for one in own if guard.urn not in one.after] == []
    assert claim.urn in nodes.after
    inside = [one for one in own if one.type.startswith("kubernetes:") or "delete" in one.inputs]
    assert inside and [one.name for one in inside if one.deleted_with != nodes.urn or nodes.urn not in one.after] == []


@needs_upstream
@pytest.mark.parametrize("name", stacks.files())
def test_each_shipped_stack_is_guarded_and_in_order(name, monkeypatch, tmp_path):
    monkeypatch.setenv("HF_TOKEN", "hf_marker")
    if name == "gpu-dra":  # the lab has no copy of NVIDIA's chart
        mirror = write(
            tmp_path
            / f"mirror/registry.k8s.io/dra-driver-nvidia/charts/dra-driver-nvidia-gpu@{pins.VERSIONS['dra-driver']}",
            {"Chart.yaml": CHART["chart/Chart.yaml"]},
        ).parents[3]
        for host in ("github.com", "helm.ngc.nvidia.com"):
            (mirror / host).symlink_to(UPSTREAM / host)
        monkeypatch.setenv("TESTBED_MIRROR", str(mirror))
    found, chosen = own_program(name), stacks.Stack.fresh(name).settings
    check_cleanup(found)
    steps = {one.name for one in found if one.is_custom and "create" in one.inputs}
    assert [step for step in steps - {"publish the outputs"} if not is_before(found, step, "publish the outputs")] == []
    platform = [chosen.scheduler, "gpu-operator" if chosen.hardware == "gpu" else "default", "system"]
    assert all(is_before(found, f"{part}: wait", "proof: wait") for part in platform if part != "default")
    if chosen.workload == "trainer":
        assert is_before(found, "trainer: load images", "trainer: apply objects", "trainer: wait", "proof: wait")
        assert is_before(found, "trainer: wait", "runtimes: apply objects")
    assert not [one.name for one in found if one.type.endswith((":Secret", ":CustomResourceDefinition"))]
    assert not any(form in str(list(found)) for form in ("hf_marker", secrets.encoded("hf_marker")))


@needs_upstream
def test_the_example_program_is_guarded_and_in_order(monkeypatch):
    monkeypatch.chdir(ROOT / "examples/program")
    found = preview(lambda: runpy.run_path("__main__.py"))
    check_cleanup(found, "lab/")
    assert is_before(found, "lab/trainer: wait", "lab/dataset: apply objects", "lab/dataset: wait", "training")
    assert found["training"].deleted_with == found["lab/create the cluster"].urn


def test_images_are_built_while_the_cluster_starts_and_loaded_before_their_pods(tmp_path):
    pod = make("v1", "Pod", "web", spec={"containers": [{"name": "web", "image": "example.com/app"}]})
    write(tmp_path / "program", {"app/Dockerfile": "FROM scratch\n", "web.yaml": pod})

    def program():
        cluster = Cluster("a")
        Images("mine", {"cluster": cluster, "images": [{"name": "example.com/app", "context": "app"}]})
        web(cluster)

    found = preview(program)
    assert is_before(found, "a/guard", "a/build app", "a/mine: load builds", "a/web: apply objects")
    assert not is_before(found, "a/create the cluster", "a/build app")


def test_add_ons_wait_for_those_that_they_name_and_are_removed_before_them():
    addons = [{"name": "late", "after": ["early"]}, {"name": "early"}, {"name": "free"}]
    found = preview(lambda: Testbed("a", BARE | {"addons": [one | {"manifests": ["web.yaml"]} for one in addons]}))
    assert is_before(found, "a/early: wait", "a/late: apply objects")
    assert is_before(found, "a/early: prune", "a/late: prune", "a/late: apply objects")
    assert not is_before(found, "a/early: wait", "a/free: apply objects")


def test_pulumi_never_deletes_an_object_because_to_it_another_api_version_is_another_one():
    assert preview(lambda: web(Cluster("a")))["a/web/settings"].is_retained


@pytest.mark.parametrize("kind", [Cluster, Testbed])
def test_a_resource_that_takes_the_provider_goes_with_that_cluster_and_no_other_does(kind):
    def program():
        outer = pulumi.ComponentResource("mine:index:Outer", "outer")
        first, second = kind("a", BARE, ResourceOptions(parent=outer)), kind("b", BARE)
        group = pulumi.ComponentResource("mine:index:Group", "group", opts=ResourceOptions(providers=[second.provider]))
        ConfigMap("direct", opts=ResourceOptions(provider=first.provider))
        ConfigMap("sibling", opts=ResourceOptions(provider=first.provider, parent=outer))
        ConfigMap("inherited", opts=ResourceOptions(parent=group))
        ConfigMap("elsewhere", opts=ResourceOptions(provider=Provider("production", kubeconfig="{}")))

    found = preview(program)
    owners = [found[name].deleted_with.rpartition("::")[2] for name in ("direct", "sibling", "inherited", "elsewhere")]
    assert owners == ["a/create the cluster", "a/create the cluster", "b/create the cluster", ""]


def cluster_name(found, name="a"):
    return found[f"{name}/guard"].inputs["environment"]["GUARD_CLUSTER"]


def test_two_clusters_in_one_program_share_nothing():
    found = preview(lambda: [web(Cluster(name), f"web-{name}", name="web") for name in "ab"] and None)
    assert cluster_name(found, "a") != cluster_name(found, "b")
    for name, other in ("ab", "ba"):
        check_cleanup(found, f"{name}/")
        assert not is_before(found, f"{other}/guard", f"{name}/web: wait")


def test_projects_stacks_and_backends_do_not_share_a_cluster(monkeypatch):
    def named(project, stack, backend):
        monkeypatch.setenv("PULUMI_BACKEND_URL", backend)
        return cluster_name(preview(lambda: Cluster("a"), project, stack))

    places = [("p", "dev", "file:///a"), ("q", "dev", "file:///a"), ("p", "ci", "file:///a"), ("p", "dev", "file:///b")]
    assert len({named(*place) for place in [*places, places[0]]}) == len(places)


def test_one_backend_is_one_cluster_however_it_is_named(monkeypatch, tmp_path):
    write(tmp_path, {"pulumi/credentials.json": json.dumps({"current": f"file://{tmp_path}/program/state"})})
    found = {cluster_name(preview(lambda: Cluster("a")))}
    for url in (f"file://{tmp_path}/program/state/", "file://state?create_dir=true"):
        monkeypatch.setenv("PULUMI_BACKEND_URL", url)
        found.add(cluster_name(preview(lambda: Cluster("a"))))
    assert len(found) == 1


def test_a_cluster_that_moves_keeps_its_name_and_its_guard_has_another_owner():
    first, moved = (preview(partial(kind, "a", BARE))["a/guard"].inputs["environment"] for kind in (Cluster, Testbed))
    assert differences(first, moved) == [".GUARD_OWNER"]


def test_two_clusters_of_one_name_are_refused_even_under_different_parents():
    def program():
        for kind in ("Edge", "Core"):
            Cluster("a", {}, ResourceOptions(parent=pulumi.ComponentResource(f"mine:index:{kind}", "site")))

    with pytest.raises(pulumi.RunError, match="'a'"):
        preview(program)


@pytest.mark.parametrize("kind", [Cluster, Testbed, Addon])
def test_parent_and_depends_on_reach_every_child(kind):
    def program():
        cluster = Cluster("a") if kind is Addon else None
        parent = pulumi.ComponentResource("mine:index:Site", "site")
        opts = ResourceOptions(parent=parent, depends_on=[local.Command("first", create="true")])
        web(cluster, opts=opts) if cluster else kind("a", BARE, opts)

    found = preview(program)
    children = [one for one in found if one.is_custom and f"mine:index:Site$testbed:index:{kind.__name__}$" in one.urn]
    assert len(children) > 3
    assert [one.name for one in children if found["first"].urn not in one.after] == []


def test_a_transformation_reaches_the_objects():
    def label(args):
        if args.type_.startswith("kubernetes:"):
            args.props["metadata"]["labels"] = {"team": "blue"}
            return pulumi.ResourceTransformationResult(args.props, args.opts)

    found = preview(lambda: web(Cluster("a"), opts=ResourceOptions(transformations=[label])))
    assert found["a/web/settings"].inputs["metadata"]["labels"] == {"team": "blue"}


def on_another_cluster():
    Trainer("t", {"cluster": Cluster("a"), "scheduler": Scheduler("s", {"cluster": Cluster("b")})})


WRONG = {
    "Cluster 'a'.*'worker'.*Did you mean 'workers'": lambda: Cluster("a", {"worker": 1}),
    "Cluster 'a'.*workers": lambda: Cluster("a", {"workers": -1}),
    "Cluster 'a'.*workers is an Output": lambda: Cluster("a", {"workers": Output.from_input(1)}),
    "Cluster 'a'.*options come third": lambda: Cluster("a", ResourceOptions()),
    "Testbed 'a'.*scheduler.*kay": lambda: Testbed("a", {"scheduler": "kay"}),
    "Trainer 't'.*cluster is missing": lambda: Trainer("t", {}),
    "Trainer 't'.*cluster must be a Cluster": lambda: Trainer("t", {"cluster": "a"}),
    "Trainer 't'.*another cluster": on_another_cluster,
    "Trainer 't'.*GpuOperator first": lambda: Trainer("t", {"cluster": Cluster("a", {"hardware": "gpu"})}),
    "GpuOperator 'g'.*hardware cpu": lambda: GpuOperator("g", {"cluster": Cluster("a")}),
    "Runtimes 'r'.*trainer must be a Trainer": lambda: Runtimes("r", {"trainer": Cluster("a")}),
    "Addon 'web'.*`after` names 'db'": lambda: web(Cluster("a"), after=["db"]),
    "absent.yaml does not exist": lambda: web(Cluster("a"), manifests=["absent.yaml"]),
    "Addon 'again'.*already has web": lambda: web(web(cluster := Cluster("a")) and cluster, "again", name="web"),
}


@pytest.mark.parametrize("said", WRONG)
def test_a_wrong_argument_fails_the_preview_by_name(said):
    with pytest.raises(pulumi.RunError, match=said):
        preview(WRONG[said])


def test_an_argument_beats_its_variable(monkeypatch):
    monkeypatch.setenv("TESTBED_SCHEDULER", "volcano")
    found = preview(lambda: Testbed("a", BARE | {"scheduler": "default"}))
    assert [one.name for one in found if "volcano" in one.name] == []


def inputs(found):
    return {one.urn: one.inputs for one in found}


def differences(first, second, path=""):
    if isinstance(first, dict) and isinstance(second, dict):
        return [one for key in first | second for one in differences(first.get(key), second.get(key), f"{path}.{key}")]
    return [] if first == second else [path]


@needs_helm
def test_two_previews_are_equal_and_a_changed_value_shows_as_that_field(tmp_path):
    drawn = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: {{ randAlpha 20 }} }}"
    write(tmp_path / "program", CHART | {"chart/templates/a.yaml": drawn})

    def shown(greeting):
        return inputs(preview(lambda: web(Cluster("a"), chart="chart", values={"greeting": greeting, "other": 1})))

    first, again, changed = shown("hello"), shown("hello"), shown("goodbye")
    assert differences(first, again) == []
    fields = [one.rpartition("::")[2] for one in differences(first, changed) if not one.endswith(".stdin")]
    assert fields == ["web.charts.web.values.greeting"]


def in_the_clear(value):
    """Pulumi encrypts what has its signature."""
    if isinstance(value, dict):
        is_secret = pulumi.runtime.rpc._special_secret_sig in value.values()
        return [] if is_secret else [text for one in value.values() for text in in_the_clear(one)]
    return [text for one in value for text in in_the_clear(one)] if isinstance(value, list) else [str(value)]


MARKER = "90817263"  # which Helm writes as 9.0817263e+07
SECRET = make("v1", "Secret", "key", stringData={"key": MARKER})
USER = make("v1", "Pod", "user", spec={"containers": [{"name": "a", "image": "busybox:1.37", "args": [f"-p{MARKER}"]}]})
TEMPLATE = "{apiVersion: v1, kind: Secret, metadata: {name: a}, data: {key: {{ .Values.word | toString | b64enc }} }}"
WAYS_IN = {
    "a manifest": lambda: {"manifests": ["secret.yaml"]},
    "a manifest and its pod": lambda: {"manifests": ["secret.yaml", "user.yaml"]},
    "a proof": lambda: {"proof": "proof.yaml"},
    "a Helm value": lambda: {"chart": "chart", "values": {"word": MARKER}},
    "a Helm value that is a number": lambda: {"chart": "chart", "values": {"word": int(MARKER)}},
    "a Helm values file": lambda: {"chart": "chart", "values_files": ["values.yaml"]},
    "a secret Output": lambda: {"chart": "chart", "values": {"word": Output.secret(MARKER)}},
}


@needs_helm
@pytest.mark.parametrize("arguments", WAYS_IN.values(), ids=WAYS_IN)
def test_no_secrets_value_is_an_input(tmp_path, arguments):
    files = {"secret.yaml": SECRET, "user.yaml": USER, "proof.yaml": [SECRET, USER], "values.yaml": {"word": MARKER}}
    write(tmp_path / "program", CHART | files | {"chart/templates/a.yaml": TEMPLATE})
    found = preview(lambda: web(Cluster("a"), **arguments()))
    texts = {one.name: " ".join(in_the_clear(one.inputs)) for one in found}
    assert [name for name, text in texts.items() if MARKER in text or secrets.encoded(MARKER) in text] == []


@needs_helm
def test_all_that_format_1_would_delete_is_kept_under_an_alias(engine, home, monkeypatch):
    monkeypatch.setenv("TESTBED_HOME", str(home))
    monkeypatch.setenv("TESTBED_KUBERNETES", "1.34.3")  # as it was made
    cluster, text = Environment.named("guestbook").cluster, (ROOT / "tests/stored/format-1.json").read_text()
    files = json.loads(text.replace("@CLUSTER@", cluster))["files"]
    write(home, {name: json.dumps(content) for name, content in files.items()})
    engine.add_node(cluster)
    stored = files["state/.pulumi/stacks/testbed/guestbook.json"]["checkpoint"]["latest"]["resources"]

    found = own_program("guestbook", ROOT / "examples/guestbook")
    heirs = {alias: one for one in found for alias in one.aliases}
    lasting = [
        one for one in stored if "kubernetes" in one["type"] or {"delete", "triggers"} & set(one.get("inputs", {}))
    ]
    assert len(lasting) == 6
    for old in lasting:
        heir = heirs[old["urn"]]
        assert (heir.type, heir.inputs.get("triggers")) == (old["type"], old["inputs"].get("triggers"))
    assert found["guard"].inputs["environment"]["GUARD_CLUSTER"] == cluster


def test_the_typed_arguments_are_the_settings():
    def hints(name):
        return get_type_hints(getattr(components, f"{name}Args"))

    every = {to_snake(name) for name in settings.Settings.names()} - {"extends"}  # which is a stack file's alone
    assert set(hints("Testbed")) == every
    parts = ["Cluster", "GpuOperator", "Scheduler", "Trainer", "Runtimes", "Grove", "Inference"]
    assert {key for name in parts for key in hints(name)} - {"trainer"} == every - {"addons", "timeout"}
    assert set(hints("Addon")) - {"cluster"} == {to_snake(name) for name in settings.Addon.names()}
    for key, hint in hints("Testbed").items():
        if (choices := get_args(hint)) and isinstance(choices[0], str):
            assert choices == get_args(settings.Settings.model_fields[key].annotation)


def test_the_manual_lists_each_components_arguments_and_outputs():
    rows = re.findall(r"^\| `([A-Z]\w+)` \|(.*)\|(.*)\|$", (ROOT / "docs/components.md").read_text(), re.MULTILINE)
    assert {name for name, *_ in rows} == {name for name in components.__all__ if not name.endswith("Args")}
    for name, *cells in rows:
        arguments, outputs = (set(re.findall(r"`(\w+)`", cell)) for cell in cells)
        assert name == "Testbed" or arguments == set(getattr(components, f"{name}Args").__annotations__)
        kinds = [one for one in getattr(components, name).__mro__ if one.__module__.startswith("testbed.")]
        assert outputs == {key for kind in kinds for key in inspect.get_annotations(kind) if not key.startswith("_")}


def test_the_provider_gives_a_busy_api_server_minutes_for_its_schema():
    provider = preview(lambda: Testbed("testbed", BARE), "testbed", "bare")["kubernetes"]
    assert json.loads(provider.inputs["kubeClientSettings"]) == {"timeout": 180}


@needs_helm
@pytest.mark.parametrize("option", ["transforms", "transformations"])
def test_a_transform_reaches_each_of_many_objects_and_a_charts_once(option):
    def stamp(args):
        if args.type_.endswith(":ConfigMap"):
            args.props["data"]["stamps"] = args.props["data"].get("stamps", "") + "x"
            result = pulumi.ResourceTransformResult if option == "transforms" else pulumi.ResourceTransformationResult
            return result(args.props, args.opts)

    many = [make("v1", "ConfigMap", f"n{index}", data={}) for index in range(70)]
    write(Path.cwd(), CHART | {"chart/templates/a.yaml": CONFIG, "web.yaml": many})
    found = preview(lambda: web(Cluster("c"), opts=ResourceOptions(**{option: [stamp]}), chart="chart"))
    [shown] = [one.inputs["objects"] for one in found if one.type.endswith(":Addon")]
    assert [json.loads(text)["data"]["stamps"] for text in shown.values()] == ["x"] * 71


@needs_upstream
def test_a_scheduler_is_part_of_its_clusters_identity():
    def claim(name):
        found = preview(lambda: Scheduler("s", {"cluster": Cluster("c"), "scheduler": name}))
        return found["c/claim the name"].inputs["stdin"]

    assert claim("kai") == claim("kai") != claim("volcano")


@needs_helm
def test_a_password_that_a_chart_puts_into_a_config_map_stays_out_of_the_state():
    template = make("v1", "ConfigMap", "a", data={"conf": "requirepass {{ .Values.password }}"})
    write(Path.cwd(), CHART | {"chart/templates/a.yaml": template})
    found = str(list(preview(lambda: web(Cluster("c"), chart="chart", values={"password": "hunter2hunter2"}))))
    assert "requirepass [secret]" in found and "hunter2" not in found
