"""Charts are read by Helm, and nothing secret is kept of them or of anything else."""

import base64
import http.server
import re
import shutil
import subprocess
import threading
from functools import partial

import pytest

from testbed.clients import shell
from testbed.core import objects, secrets, yamlfile
from testbed.core.errors import Missing, Refusal
from testbed.review import render
from testbed.sources.mirror import Mirror
from tests.support.files import write
from tests.support.projects import Project, chart, config_map, crd

NAMED = "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Chart.Name }}}, data: {v: '{{ .Chart.Version }}'}}"
MARKER = "marker-7f3a9c"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def secret(name, value):
    return f"{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: '{value}'}}}}\n"


def test_helm_follows_links_and_its_ignore_file_and_so_does_the_digest(project):
    ignored = {"web/.helmignore": "# Notes\n*.md\ntemplates/drafts/\n", "web/templates/drafts/bad.yaml": "{{"}
    project.having(chart("web", NAMED), ignored, {"crd/a.yaml": crd("a.io", "A"), "shared/b.yaml": config_map("b")})
    (project.folder / "web/crds").symlink_to("../crd")
    (project.folder / "web/templates/crds").symlink_to("../../shared")
    first = project.part(chart="web").chart
    assert first.folder == project.folder / "web"
    assert {item["metadata"]["name"]: first.is_in_crds(item) for item in first.rendered} == {
        "as.a.io": True,
        "b": False,
        "web": False,
    }
    project.having({"web/templates/README.md": "{{", "web/templates/drafts/bad.yaml": "}}"})
    assert project.part(chart="web").chart.digest == first.digest
    project.having({"shared/b.yaml": config_map("b", new="data")})
    assert project.part(chart="web").chart.digest != first.digest
    assert project.objects(chart="web")["b"]["data"] == {"new": "data"}


def test_an_archive_is_a_chart_and_its_schema_counts(project):
    schema = '{"properties": {"size": {"type": "integer"}}}'
    project.having(chart("web", NAMED), {"web/values.schema.json": schema})
    subprocess.run(["helm", "package", "web"], cwd=project.folder, check=True, capture_output=True)
    assert list(project.objects(chart="web-1.0.0.tgz", values={"size": 1})) == ["web"]
    with pytest.raises(Refusal, match="size"):
        project.part(chart="web-1.0.0.tgz", values={"size": "big"})


def test_dependencies_are_added_with_their_aliases_tags_and_lock(project, tmp_path):
    remote = {"name": "db", "version": "^1.0", "repository": "https://example.com/charts"}
    local = {"name": "cache", "version": "1.0.0", "repository": "file://../cache"}
    absent = {"name": "extra", "version": "~2.1", "repository": "oci://example.com", "tags": ["more"], "alias": "x"}
    Project(tmp_path / "mirror/example.com/charts").having(chart("db@1.2.0", NAMED, name="db", version="1.2.0"))
    project.having(
        chart("web", NAMED, dependencies=[remote, local | {"alias": "hot"}, local | {"alias": "cold"}, absent]),
        chart("cache", NAMED),
        {"web/Chart.lock": {"dependencies": [remote | {"version": "1.2.0"}]}, "web/values.yaml": "tags: {more: false}"},
    )
    before = sorted((project.folder / "web").rglob("*"))
    found = {name: item["data"]["v"] for name, item in project.objects(chart="web").items()}
    assert found == {"web": "1.0.0", "db": "1.2.0", "hot": "1.0.0", "cold": "1.0.0"}
    assert sorted((project.folder / "web").rglob("*")) == before
    project.having(chart("cache", NAMED.replace("{v:", "{edited:")))
    assert "edited" in project.objects(chart="web")["hot"]["data"]
    with pytest.raises(Missing, match=r"example\.com/extra@~2\.1"):
        project.part(chart="web", values={"tags": {"more": True}})


@pytest.mark.parametrize(
    ("dependency", "message"),
    [
        ({"version": "1.0.0", "repository": "file://../b"}, "one has no name"),
        ({"name": "b", "repository": "https://example.com"}, "b has no version"),
        ({"name": "web", "version": "1.0.0", "repository": "file://."}, "web leads back to the chart itself"),
        ({"name": "b", "version": "1.0.0", "repository": "@stable"}, "run `helm dependency build` first"),
        ("b", "must be a map"),
    ],
)
def test_a_faulty_dependency_is_refused(project, dependency, message):
    with pytest.raises(Refusal, match=rf"Chart\.yaml: dependencies.*{re.escape(message)}"):
        project.having(chart("web", NAMED, dependencies=[dependency])).part(chart="web")


@pytest.mark.parametrize(("kubernetes", "has_claims"), [("1.33", False), ("1.34", True)])
def test_a_chart_sees_the_built_in_kinds_earlier_crds_and_its_own(project, kubernetes, has_claims):
    apis = ["policy/v1/PodDisruptionBudget", "early.io/v1", "beside.io/v1/Beside", "own.io/v1/Own", "too.io/v1/Too"]
    apis += ["resource.k8s.io/v1/ResourceClaim", "absent.io/v1"]
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: seen}\ndata:\n"
    template += "".join(f'  {api}: {{{{ .Capabilities.APIVersions.Has "{api}" }}}}\n' for api in apis)
    project.having(
        chart("web", template), {"early.yaml": crd("early.io", "Early"), "own.yaml": crd("beside.io", "Beside")}
    )
    project.having(
        {
            "web/crds/a.yaml": crd("own.io", "Own"),
            "web/crds/b.yaml": yamlfile.dump({"kind": None} | crd("too.io", "Too")),
        }
    )
    web = {"name": "web", "chart": "web", "manifests": "own.yaml", "after": "early"}
    parts = project.parts(web, {"name": "early", "manifests": "early.yaml"}, kubernetes=kubernetes)
    assert list(parts["web"].chart.rendered[-1]["data"].values()) == [True] * 5 + [has_claims, False]


def test_a_crd_that_a_chart_brings_again_is_made_once(project):
    own, theirs = crd("a.io", "Own"), crd("a.io", "Theirs")
    project.having(chart("web", NAMED), chart("web/charts/sub", NAMED), {"own.yaml": own})
    project.having({"web/crds/a.yaml": [own, theirs], "web/charts/sub/crds/a.yaml": theirs})
    made = filter(objects.is_crd, project.part(chart="web", manifests="own.yaml").manifest())
    assert [(one["metadata"]["name"], one[objects.ORIGIN].partition(":")[0]) for one in made] == [
        ("owns.a.io", str(project.folder / "own.yaml")),
        ("theirss.a.io", "web/crds/a.yaml"),
    ]


def test_of_two_charts_with_one_crd_the_first_makes_it_and_the_second_waits(project):
    for name in ("one", "two"):
        project.having(chart(name, NAMED), {f"{name}/crds/a.yaml": crd("a.io", "Same")})
    parts = project.parts({"name": "one", "chart": "one"}, {"name": "two", "chart": "two"})
    assert [len(list(filter(objects.is_crd, parts[name].manifest()))) for name in ("one", "two")] == [1, 0]
    assert "one" in parts["two"].after


def test_an_upgrade_keeps_the_labels_that_another_add_on_gave_its_namespace(project):
    labelled = objects.make("v1", "Namespace", "shared", metadata={"labels": {"mesh": "on"}})
    project.having(chart("old", NAMED), chart("new", NAMED), {"mesh.yaml": labelled})
    web = {"name": "web", "namespace": "shared", "chart": "new", "upgradeFrom": {"chart": "old"}}
    upgrade = project.parts(web, {"name": "mesh", "manifests": "mesh.yaml"})["web"].upgrade
    assert [one["metadata"]["labels"] for one in objects.of_kind(upgrade.objects, "Namespace")] == [{"mesh": "on"}]


@pytest.mark.parametrize("order", [1, -1])
def test_an_upgrade_that_would_overwrite_the_object_of_another_add_on_is_refused(project, order):
    old, new, theirs = (
        objects.make("v1", "ConfigMap", name, "shared", data={"of": of})
        for name, of in [("own", "web"), ("both", "web"), ("both", "mesh")]
    )
    project.having({"old.yaml": old, "new.yaml": new, "mesh.yaml": theirs})
    web = {"name": "web", "manifests": "new.yaml", "upgradeFrom": {"manifests": "old.yaml"}}
    with pytest.raises(Refusal, match="ConfigMap shared/both is defined twice"):
        project.parts(*[web, {"name": "mesh", "manifests": "mesh.yaml"}][::order])


def test_values_files_go_in_order_under_values(project):
    project.having(chart("web", NAMED), {"one.yaml": "{a: 1, b: {c: 1, d: 1}, e: 1}", "two.yaml": "b: {c: 2}\na: null"})
    given = {"name": "app", "chart": "web", "valuesFiles": ["one.yaml", "two.yaml"], "values": {"e": 3, "f": 3}}
    values = project.parts(given, values={"app": {"f": 4}})["app"].chart.values
    assert values == {"a": None, "b": {"c": 2, "d": 1}, "e": 3, "f": 4}


RANDOM = """{{ $ca := genCA "ca" 30 }}
apiVersion: v1
kind: Secret
metadata: {name: drawn}
data: {tls.crt: {{ $ca.Cert | b64enc }}, bytes: {{ randBytes 64 }}, ascii: {{ randAscii 40 | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: job-{{ randAlpha 9 | lower }}
  annotations: {day: {{ now | date "2006-01-02" | quote }}, second: {{ now | unixEpoch | quote }}}
data:
  caBundle: {{ $ca.Cert | b64enc }}
  config: |
    level: info
    id: {{ uuidv4 }}
    {{- $ca.Cert | nindent 4 }}
"""


def test_what_a_chart_draws_at_random_is_masked_the_same_each_time(project, home):
    first = project.having(chart("web", RANDOM)).objects(chart="web")
    assert first["job-atrandom"]["data"] == {"caBundle": "", "config": "level: info\nid: atrandom\natrandom\n"}
    assert set(first["job-atrandom"]["metadata"]["annotations"].values()) == {"atrandom"}
    assert {base64.b64decode(text).strip() for text in first["drawn"]["data"].values()} == {b"atrandom"}
    shutil.rmtree(home / "cache")
    assert project.objects(chart="web") == first


def _written(home):
    return "".join(file.read_text() for file in home.rglob("*") if file.is_file() and not file.is_symlink())


def test_no_secret_is_cached_but_the_crds_beside_it_are(project, home, monkeypatch):
    monkeypatch.setattr(secrets, "_known", {f"{MARKER}-known"})
    big = crd("big.io", "Big") | {"status": {"padding": "x " * 9000}}
    lacking = [{"name": "sub", "version": "1.0.0", "repository": "file://../sub"}]
    filled = secret("c", "{{ .Values.a }} {{ .Values.b }} {{ randAlpha 9 }}")
    project.having(
        {
            "m.yaml": [big, objects.make("v1", "Secret", "a", stringData={"key": MARKER})],
            "proof.yaml": secret("p", MARKER),
        },
        {"k/kustomization.yaml": {"secretGenerator": [{"name": "k", "literals": [f"key={MARKER}"]}]}},
        chart("web", secret("b", MARKER), dependencies=lacking) | chart("sub", NAMED) | chart("filled", filled),
        chart("plain", NAMED.replace(".Chart.Version", ".Values.a")) | {"values.yaml": {"b": MARKER}},
    )
    plan = project.plan(
        {"name": "one", "manifests": "m.yaml", "kustomize": "k", "chart": "web", "proof": "proof.yaml"},
        {"name": "two", "chart": "filled", "values": {"a": MARKER}, "valuesFiles": "values.yaml"},
        {"name": "three", "chart": "plain", "values": {"a": f"{MARKER}-known"}},
    )
    assert "".join(render.stream(plan)).count(MARKER) == 6
    assert "big.io" in _written(home)
    assert MARKER not in _written(home) and secrets.encoded(MARKER) not in _written(home)


def test_a_second_plan_runs_no_program(project, monkeypatch):
    project.having(chart("web", NAMED + "\n---\n" + secret("drawn", "{{ randAlpha 9 }}")))
    project.having({"k/kustomization.yaml": {"resources": ["a.yaml"]}, "k/a.yaml": secret("empty", "")})
    first = project.objects(chart="web", kustomize="k")
    monkeypatch.delattr(shell, "run")
    assert project.objects(chart="web", kustomize="k") == first


@pytest.mark.parametrize("is_private", [False, True])
def test_a_chart_is_pulled_beside_the_users_own_repositories(tmp_path, monkeypatch, is_private):
    class Repository(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            is_let_in = not is_private or self.headers["Authorization"] == f"Basic {secrets.encoded('me:word')}"
            super().do_GET() if is_let_in else self.send_error(401)

    site = write(tmp_path / "site", chart("web", config_map("a")))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Repository, directory=site)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        known = [{"name": "never-updated", "url": f"{url}/other"}]
        known += [{"name": "mine", "url": url, "username": "me", "password": "word"}] * is_private
        for name, value in {
            "HELM_CONFIG_HOME": write(tmp_path / "helm", {"repositories.yaml": {"repositories": known}}),
            "HELM_CACHE_HOME": tmp_path / "cache",
            "no_proxy": "127.0.0.1",
            "TESTBED_MIRROR": "",
        }.items():
            monkeypatch.setenv(name, str(value))
        shell.run("helm", "package", "web", cwd=site)
        shell.run("helm", "repo", "index", ".", cwd=site)
        assert (Mirror().chart(f"{url}/web", "1.0.0") / "Chart.yaml").is_file() and not (tmp_path / "cache").exists()
        server.shutdown()
