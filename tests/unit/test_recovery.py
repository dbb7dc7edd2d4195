"""What a kill, an older release or another machine has left is used only as far as it is right."""

import ast
import graphlib
import json
from pathlib import Path

import pytest

from testbed.clients import pulumi
from testbed.clients.engine import Engine
from testbed.components._wiring import planned
from testbed.config.settings import Settings
from testbed.core import edits, repeats
from testbed.core.images import Build
from testbed.core.objects import make
from testbed.images import archives, engine_images
from testbed.images.builder import Built
from testbed.images.engine_images import Image
from testbed.images.store import Store
from testbed.sources import build_inputs
from testbed.state.records import Phase
from tests.support.files import ROOT, write
from tests.unit.live.world import claimed


@pytest.mark.parametrize("cut_off", [".json", ".json.attrs"])
def test_a_state_that_a_kill_cut_off_is_restored_and_a_whole_one_is_left(home, cut_off):
    whole = {".json": '{"is": "last"}', ".json.attrs": "{}", ".json.bak": '{"is": "earlier"}'}
    folder = write(
        home / "state/.pulumi/stacks/testbed", {f"{name}{end}": text for name in "ab" for end, text in whole.items()}
    )
    (folder / f"a{cut_off}").write_text('{"is')
    pulumi.create_stacks([pulumi.State(name, "mark") for name in "ab"])
    assert json.loads((folder / "a.json").read_text()) == {"is": "earlier" if cut_off == ".json" else "last"}
    assert not (folder / "a.json.attrs").exists()
    assert {end: (folder / f"b{end}").read_text() for end in whole} == whole


def test_only_a_damaged_layer_is_dropped(home):
    with (store := Store(home)).in_use():
        good, bad = store.add([b"good"]), store.add([b"a whole layer"])
        store.blob(bad).write_bytes(b"a who")
        assert store.drop_damaged([good, bad]) == [store.blob(bad)] and store.blob(good).exists()
        store.blob(bad).write_bytes(b"a who")
        assert store.blob(store.add([b"a whole layer"], bad)).read_bytes() == b"a whole layer"


def test_an_image_is_whole_once_another_has_given_the_layer_that_its_archive_lacked(home):
    with (store := Store(home)).in_use():
        shared, own = store.add([b"shared"]), store.add([b"own"])
        first, second = Image("a:1", "sha256:a", (shared,), 0, ""), Image("b:1", "sha256:b", (shared, own), 0, "")
        configs = [store.add([json.dumps({"rootfs": {"diff_ids": one.layers}}).encode()]) for one in (first, second)]
        store.remember(second, configs[1], ["", own])
        assert store.knows(second) and store.lacking(second) == [shared] and not store.manifest(second)
        store.remember(first, configs[0], [shared])
        assert store.manifest(second)


@pytest.mark.parametrize(
    "text",
    [
        "COPY lib /x/\nCOPY lib \\\n\n  # why\n  main /app/",
        "COPY lib /x/\nCOPY\tmain /",
        "COPY lib /\nONBUILD COPY main /",
        "COPY lib /\nRUN <<EOF\nx\nEOF\ncopy main /",
    ],
)
def test_an_edit_counts_however_the_dockerfile_is_written(tmp_path, text):
    write(tmp_path, {"Dockerfile": f"FROM scratch\n{text}\n", "lib": "", "main": ""})
    assert "main" in build_inputs.digests(Build("a", "a:1", str(tmp_path), "Dockerfile"))


@pytest.mark.parametrize(
    ("more", "is_doubted"), [("", False), ("#7 [3/3] COPY . /app\n", True), ("#7 [3/3] ONBUILD RUN x\n", True)]
)
def test_a_builder_that_copies_more_than_we_read_is_noticed(tmp_path, more, is_doubted):
    write(tmp_path, {"Dockerfile": "FROM base\nCOPY lib /\n"})
    log = f"#6 [2/3] COPY lib /\n#6 DONE\n#6 [2/3] COPY lib /\n{more}"
    assert build_inputs.reads_more(Build("a", "a:1", str(tmp_path), "Dockerfile"), log) == is_doubted


@pytest.mark.parametrize(
    ("changed", "is_doubted", "is_used"), [("other", False, True), ("other", True, False), ("main", False, False)]
)
def test_an_archive_is_used_in_another_checkout_but_never_stale(tmp_path, monkeypatch, changed, is_doubted, is_used):
    def checkout(name):
        files = {"Dockerfile": "FROM scratch\nCOPY main /\n", "main": "a", "other": "a"}
        return Build("a", "a:unbuilt.a.image", str(write(tmp_path / name, files)), "Dockerfile")

    monkeypatch.setattr(
        engine_images, "held", lambda _, names: {one: Image(one, "sha256:a", (), 1, "") for one in names}
    )
    monkeypatch.setattr(Engine, "run", lambda _, *words, **__: Path(words[2]).write_text("tar"))
    engine, first, second = Engine("docker", {}), checkout("first"), checkout("second")
    archives.add(archives.path_of(tmp_path, first), first, Built("id-a", is_doubted), engine)
    assert archives.find(tmp_path, second, engine).tag == "id-a"
    write(Path(second.context), {changed: "b"})
    assert bool(archives.find(tmp_path, second, engine)) == is_used


@pytest.mark.parametrize(
    ("made", "given", "now"),
    [
        ("1.35.0", {}, "1.35.0"),
        ("1.34.0", {"kubernetes": "1.34"}, "1.34.0"),
        ("1.35.0", {"kubernetes": "1.36"}, "1.36.4"),
        ("1.35.0", {"kubernetes": "1.35.8"}, "1.35.8"),
        ("1.35.0", {"workers": 1}, "1.37.0"),
        ("1.35.0", {"scheduler": "kai"}, "1.37.0"),
    ],
)
def test_a_live_cluster_keeps_a_version_that_its_settings_leave_open(monkeypatch, made, given, now):
    def planner(**settings):
        return planned.Planned.of("c", settings, Settings.checked(settings, str)).planner

    environment = claimed("dev")
    monkeypatch.setattr(planned.naming, "identify", lambda *_: (environment, "id"))
    with environment.changing() as record:
        record.identity = {"scheduler": "default"} | planner(kubernetes=made).identity
    assert planner(**given).settings.kubernetes == now
    environment.enter(Phase.REMOVING)
    assert planner().settings.kubernetes == "1.37.0"


def test_the_api_servers_defaults_are_not_counted_as_applied():
    port = 'k:{"port":80,"protocol":"TCP"}'
    written = {"f:spec": {".": {}, "f:type": {}, "f:ports": {".": {}, port: {".": {}, "f:port": {}, "f:protocol": {}}}}}
    entry = {"manager": "testbed", "operation": "Update", "fieldsV1": written}
    live = make("v1", "Service", "a", metadata={"managedFields": [entry]})
    [applied] = edits.as_applied(live, make("v1", "Service", "a", spec={"ports": [{"port": 80}]}))
    assert applied["fieldsV1"] == {"f:spec": {"f:ports": {port: {".": {}, "f:port": {}}}}}


def test_a_variable_that_is_given_twice_has_the_values_that_a_kubelet_would_give():
    env = [{"name": name, "value": value} for name, value in [("A", "1"), ("B", "$(A)"), ("A", "$(A)2"), ("C", "$(A)")]]
    repeats.fold(pod := make("v1", "Pod", "a", spec={"containers": [{"env": env}]}))
    assert [tuple(one.values()) for one in pod["spec"]["containers"][0]["env"]] == [
        ("B", "1"),
        ("A", "12"),
        ("C", "$(A)"),
    ]


def test_no_modules_of_the_catalog_import_each_other_even_for_types():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in ROOT.glob("testbed/catalog/**/*.py")
    }

    def imported(path):
        statements = [one for one in ast.walk(ast.parse(path.read_text())) if isinstance(one, ast.ImportFrom)]
        return {
            name for one in statements for name in [one.module, *(f"{one.module}.{each.name}" for each in one.names)]
        }

    order = graphlib.TopologicalSorter({name: imported(path) & set(files) for name, path in files.items()})
    assert len(list(order.static_order())) == len(files)


def test_two_dockerfiles_in_one_context_have_archives_of_their_own(tmp_path):
    write(tmp_path, dict.fromkeys(["one", "other"], "FROM scratch\nCOPY . /\n"))
    assert len({archives.path_of(tmp_path, Build("a", "a:1", str(tmp_path), name)) for name in ("one", "other")}) == 2
