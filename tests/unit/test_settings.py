import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core import yamlfile
from testbed.core.errors import Refusal
from testbed.state import instance
from testbed.state.environment import Environment

CLEAN = "config:\n  testbed:hardware: sim\n  testbed:fakeNodes: 3\n  testbed:kubernetes: 1.34.3\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *assignments):
        (tmp_path / "Pulumi.mine.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Stack.fresh("mine", assignments, tmp_path).settings

    return read


def test_precedence_is_default_then_file_then_variable_then_flag(read, monkeypatch):
    assert read("config:\n").fake_nodes == 0
    assert read(CLEAN).fake_nodes == 3
    monkeypatch.setenv("TESTBED_FAKE_NODES", " ")
    assert read(CLEAN).fake_nodes == 3
    monkeypatch.setenv("TESTBED_FAKE_NODES", "4")
    assert read(CLEAN).fake_nodes == 4
    assert read(CLEAN, "fakeNodes=5").fake_nodes == 5


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("fakeNodes", "fake_nodes").replace("sim", "' Sim '").replace("1.34", "v1.34"),
        "---\n" + CLEAN.replace("testbed:", "").rstrip(),
    ],
)
def test_a_file_means_the_same_however_it_is_saved(read, saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("testbed:schedular: kai", "unknown setting 'schedular'. Did you mean 'scheduler'"),
        ("testbed:scheduler: kay", "Did you mean 'kai'"),
        ("tesbed:scheduler: kai", "Did you mean 'testbed:scheduler'"),
        ("testbed:hardware: gpu", "'testbed:hardware' is given twice"),
        ("testbed:Hardware: gpu", "'hardware' is given twice"),
        ("testbed:workers: -1", "workers: Input should be greater than or equal to 0"),
        ("testbed:workers: yes", "whole number"),
        ("testbed:ttl: 90", "Give a unit"),
        ("testbed:versions: {kia: 0.16.9}", "Did you mean 'kai'"),
        ("testbed:values: {vulcano: {}}", "Did you mean 'volcano'"),
        ("testbed:source: ./absent", "absent is not a folder"),
        ("testbed:source: --upload-pack=x", "neither a folder nor a git ref"),
        ("testbed:modelServer: vllm", "need workload inference"),
        ("testbed:addons: [{name: a}]", "the add-on 'a' is empty"),
        ("testbed:addons: [{name: a, manifest: x}]", "Did you mean 'manifests'"),
        ("\ttestbed:workers: 1", "line 5"),
    ],
)
def test_bad_input_is_refused_by_name(read, line, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        read(f"{CLEAN}  {line}\n")


def test_an_empty_file_is_not_taken_for_the_defaults(read):
    with pytest.raises(Refusal, match="is empty"):
        read("")


def test_an_impossible_combination_names_both_settings(read):
    with pytest.raises(Refusal, match="hardware gpu needs cluster kind"):
        read(CLEAN, "hardware=gpu", "cluster=k3d")


def test_a_number_keeps_its_spelling(read):
    with pytest.raises(Refusal, match=r"'1\.30' is not a full version"):
        read("config:\n  testbed:kubernetes: 1.30\n")
    assert read("config:\n  testbed:kubernetes: 1.34\n").kubernetes == "1.34.11"
    assert read("config:\n  testbed:source: 0123456\n").source == "0123456"
    assert read(CLEAN, "values.kai.image.tag=1.30").values == {"kai": {"image": {"tag": "1.30"}}}


def test_a_misspelt_variable_is_refused(read, monkeypatch):
    monkeypatch.setenv("TESTBED_SCHEDULLER", "kai")
    with pytest.raises(Refusal, match="Did you mean TESTBED_SCHEDULER"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# " + "x" * yamlfile.MAX_SETTINGS_BYTES, "larger than the limit"),
        ("a: " + "[" * 500 + "]" * 500, "nested more than"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)), "aliases expand"),
        ("a: &a [*a]", "is refused"),
    ],
    ids=["size", "depth", "aliases", "cycle"],
)
def test_a_file_past_a_limit_is_refused(read, content, message):
    with pytest.raises(Refusal, match=message):
        read(content)


def test_every_shipped_stack_is_valid():
    assert len([Stack.fresh(name).settings for name in stacks.files()]) >= 15


def test_an_instance_remembers_its_base_and_overrides(monkeypatch):
    monkeypatch.setenv(instance.VARIABLE, "{}")
    stack, environment = instance.find("sim-kai", "pr 7", ["gpus=4", "workers=1"]), Environment.named("pr 7")
    instance.remember(stack)
    assert not environment.folder.exists()  # no guard would remove it
    environment.begin()
    instance.remember(stack)
    again = instance.find(Environment.named("pr 7").stack).settings
    assert (again.scheduler, again.gpus, again.workers) == ("kai", 4, 1)
    assert instance.find("pr 7", None, ["gpus="]).settings.gpus is None
    with pytest.raises(Refusal, match="live instance of sim-kai"):
        instance.find("cpu-default", "pr 7")


def test_an_unknown_stack_is_refused():
    with pytest.raises(Refusal, match="Did you mean 'cpu-default'"):
        instance.find("cpu-defualt")


@given(st.lists(st.text(min_size=1, max_size=120).filter(str.strip), min_size=2, max_size=2))
def test_any_name_gives_a_valid_cluster_name_of_its_own(names):
    first, second = map(Environment.named, names)
    assert re.fullmatch(r"tb-[a-z0-9][a-z0-9-]{0,27}[a-z0-9]", first.cluster)
    assert Environment.named(first.stack) == first
    assert (first.cluster == second.cluster) == (first.stack == second.stack)


def test_similar_names_and_other_homes_get_other_clusters(monkeypatch, tmp_path):
    clusters = {Environment.named(name).cluster for name in ["a_b", "a-b", "A-b", "a b", "x" * 60, "x" * 61]}
    monkeypatch.setenv("TESTBED_HOME", str(tmp_path / "other"))
    assert len(clusters | {Environment.named("a-b").cluster}) == 7


def test_cluster_names_stay_what_earlier_releases_made_them(monkeypatch):
    monkeypatch.setenv("PULUMI_BACKEND_URL", "file:///state")
    assert Environment.named("cpu-default").cluster == "tb-cpu-default-3e0c8cba"
    assert Environment.named("Zoë #1").cluster == "tb-zoe-1-e0bf1181-5efe2673"


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["cluster=existing"], "cluster existing needs context"),
        *(
            (["cluster=existing", "context=dev", given], f"{name} needs a cluster that testbed makes")
            for name, given in {
                "workers": "workers=1",
                "fakeNodes": "fakeNodes=1",
                "hardware sim": "hardware=sim",
                "kindConfig": "kindConfig=kind.yaml",
                "registry": "registry=true",
                "gpus": "gpus=1",
                "preload": "preload=busybox",
            }.items()
        ),
        *(([f"{name}=x"], f"{name} needs cluster existing") for name in ("kubeconfig", "context", "pushTo")),
        (["cluster=k3d", "kindConfig=kind.yaml"], "kindConfig needs cluster kind"),
        (["images=[{name: epp, from: 'Not An Image'}]"], "images.0.from: 'Not An Image' is not an image"),
        (["addons=[{name: a, manifests: x, valuesFiles: v.yaml}]"], "no `chart` to take them"),
        (["addons=[{name: a, manifests: x, env: {A B: 1}}]"], "addons.0.env.A B"),
    ],
)
def test_a_setting_that_does_not_fit_is_refused_by_name(read, assignments, message):
    with pytest.raises(Refusal, match=re.escape(message)):
        read("config:\n", *assignments)


def test_an_existing_cluster_may_have_real_gpus(read):
    assert (
        read("config:\n", "cluster=existing", "context=dev", "hardware=gpu", "pushTo=r.example.com/x").context == "dev"
    )


def test_dropping_a_value_drops_the_maps_that_it_leaves_empty():
    recorded = stacks.overrides({}, ["values.shop.a.b=1", "values.kai.a=1", "workers=1"])
    assert stacks.overrides(recorded, ["values.shop.a.b=", "versions.kai=", "workers="]) == {
        "values": {"kai": {"a": 1}}
    }
    with pytest.raises(Refusal, match=r"--set workers\.a\.b: what it leads through is no map"):
        stacks.overrides(recorded, ["workers.a.b="])


def test_a_models_folder_that_is_missing_is_named_with_the_fix(user):
    said = user.testbed("render", "inference-cpu", "--set=model=./absent", status=2).stderr
    assert f"there is no folder {user.cwd}/absent. Download the model there" in said
