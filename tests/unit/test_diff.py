import json

import pytest

from testbed.core import objects
from testbed.review import report
from testbed.review.diff import Revision, View, compare
from testbed.review.revisions import between
from tests.support.files import commit, edit, git, stack, write

RBAC = "rbac.authorization.k8s.io/v1"
CHART = {"apiVersion": "v2", "name": "web", "version": "1.0.0"}


def compared(before, after):
    return compare(*(Revision({("s",): View({objects.key(one): one for one in items})}) for items in (before, after)))


def shown(before, after):
    """The lines between the stack's name and the count."""
    return report.text(compared(before, after)).splitlines()[1:-1]


def thing(**content):
    return objects.make("example.com/v1", "Thing", "one", **content)


def crd(name, **properties):
    version = {"name": "v1", "schema": {"openAPIV3Schema": {"description": "Long.", "properties": properties}}}
    return objects.make("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec={"versions": [version]})


def repository(folder, addon, files):
    commit(write(folder, {"Pulumi.s.yaml": stack(workload="none", addons=[{"name": "web", **addon}]), **files}))
    return folder


def diff(folder, base="HEAD", suites=None):
    return between(base, [], [], folder, suites)


@pytest.fixture
def project(user):
    pod = {"spec": {"containers": [{"name": "web", "image": "web:1"}, {"name": "own", "image": "own"}]}}
    addon = {"name": "web", "manifests": "web.yaml", "images": [{"name": "own", "context": "app"}]}
    files = {
        "web.yaml": objects.make("apps/v1", "Deployment", "web", spec={"template": pod}),
        "app/Dockerfile": "FROM scratch\nCOPY main /\n",
        "app/main": "1",
        **{f"Pulumi.{name}.yaml": stack(workload="none", addons=[addon]) for name in ("one", "two")},
    }
    commit(write(user.cwd, files))
    return user.having(TESTBED_STACKS=user.cwd)


def test_no_change_says_so(project):
    edit(project.cwd / "web.yaml", "kind:", "# a comment\nkind:")
    assert project.testbed("diff", "--base=HEAD").stdout == "No change in 2 stack(s).\n"


def test_a_shared_change_is_shown_once_by_field(project):
    edit(project.cwd / "web.yaml", "web:1", "web:2")
    assert project.testbed("diff", "--base=HEAD").stdout.splitlines() == [
        "@@ all 2 stacks @@",
        "~ Deployment web/web",
        "    spec.template.spec.containers[web].image",
        '-     "web:1"',
        '+     "web:2"',
        "1 change(s) in 2 of 2 stack(s).",
    ]
    assert git(project.cwd, "status", "--short") == " M web.yaml\n"


def test_rebuilds_shapes_and_new_stacks_are_shown(project):
    write(project.cwd, {"app/main": "2", "Pulumi.new.yaml": stack(workload="none")})
    edit(project.cwd / "Pulumi.two.yaml", "config:\n", "config:\n  testbed:workers: 2\n")
    changes = {
        one["object"]: one for one in json.loads(project.testbed("diff", "--base=HEAD", "--json").stdout)["changes"]
    }
    assert (changes["Image own"]["action"], changes["Image own"]["stacks"]) == ("rebuilt", ["one", "two"])
    assert changes["Image own"]["inputs"] == ["app/main"]
    assert changes["Cluster"]["fields"] == [
        {"path": "workers", "before": 0, "after": 2},
        *({"path": f"config.nodes[{index}]", "before": None, "after": {"role": "worker"}} for index in (1, 2)),
    ]
    assert changes["The whole stack"]["stacks"] == ["new"]


def test_a_change_that_repairs_its_base_passes(project):
    edit(project.cwd / "Pulumi.two.yaml", "workload", "wrokload")
    commit(project.cwd)
    edit(project.cwd / "Pulumi.two.yaml", "wrokload", "workload")
    assert "Everything, since HEAD is refused" in project.testbed("diff", "--base=HEAD").stdout


def test_an_unknown_base_is_refused(project):
    assert "no revision 'absent'" in project.testbed("diff", "--base=absent", status=2).stderr


def test_markdown_keeps_users_text_inside_its_fence_and_fits_a_comment():
    hostile = "x\n```\n@everyone <img src=x>\n`````\x1b[2J"
    after = {f"ConfigMap {hostile} {index}": {"key": hostile} for index in range(3000)}
    before = {name: {"key": ""} for name in after}
    text = report.markdown(compare(Revision({("s",): View(before)}), Revision({("s",): View(after)})))
    head, inside, foot = text.split("```")
    assert len(text) < 65536 and "\x1b" not in text
    assert "@everyone" in inside and "@everyone" not in head + foot
    assert "more line(s)" in foot


def test_a_list_that_grew_shows_only_what_is_new():
    rules = [{"resources": [f"kind-{index}"], "verbs": ["get"]} for index in range(30)]
    grown = [*rules[:9], {"resources": ["secrets"], "verbs": ["list"]}, *rules[9:]]
    assert shown(*([objects.make(RBAC, "Role", "r", rules=one)] for one in (rules, grown))) == [
        "~ Role r",
        "    rules[9]",
        '+     {"resources": ["secrets"], "verbs": ["list"]}',
    ]


def test_a_changed_permission_is_shown_with_what_it_is_for():
    roles = ([objects.make(RBAC, "Role", "r", rules=[{"resources": ["pods"], "verbs": [verb]}])] for verb in "ab")
    assert shown(*roles)[-1] == '+     {"resources": ["pods"], "verbs": ["b"]}'


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        ([{"name": "a"}, {"name": "b"}], [{"name": "b"}, {"name": "a"}], ["x (order)", '["a", "b"]', '["b", "a"]']),
        (["-v", "1", "-v"], ["-v", "-v", "1"], ["x (order)", '["-v", "1", "-v"]', '["-v", "-v", "1"]']),
        (["a", "b", "b"], ["a", "b"], ["x[2]", '"b"']),
        ([{"port": 1, "to": 2}], [{"port": 1, "to": 3}], ["x[0].to", "2", "3"]),
        (1, True, ["x", "1", "true"]),
        ("a\nb\n", "a\nc\n", ["x", "a", "b", "c", ""]),
    ],
)
def test_no_difference_is_lost(before, after, lines):
    assert [line[1:].strip() for line in shown([thing(x=before)], [thing(x=after)])[1:]] == lines


def test_a_long_line_is_cut_around_its_difference():
    *_, gone, come = shown(*([thing(rule=f"{'a' * 900} {word} {'z' * 900}")] for word in ("old", "new")))
    assert " old " in gone and " new " in come and len(come) < 320


def test_breaks_permissions_schemas_and_images_come_first_and_descriptions_are_counted():
    def items(word):
        return [
            crd("worded", a={"description": word}, b={"description": word}),
            thing(size=word),
            objects.make("v1", "Pod", "p", spec={"containers": [{"name": "c", "image": word}]}),
            crd("typed", description={"type": word, "description": word}),
            crd("grown", **{"old": {}, word: {}}),
            objects.make(RBAC, "ClusterRole", "r", rules=[{"verbs": [word]}]),
        ]

    lines = shown(items("old"), items("new"))
    assert [line.split()[-1] for line in lines if line[0] == "~"] == ["typed", "r", "grown", "p", "one", "worded"]
    assert lines[-2:] == ["~ CustomResourceDefinition worded", "    2 description(s) reworded"]
    assert "    spec.versions[v1].schema.openAPIV3Schema.properties.description.type" in lines


def test_an_added_object_shows_its_content_and_a_crd_its_outline():
    deep = {"properties": {"size": {"type": "object", "description": "Long.", "properties": {"unit": {}}}}}
    text = "\n".join(shown([], [thing(data={"level": "debug"}), crd("new", spec=deep)]))
    assert '{"level": "debug"}' in text and '{"spec": {"size": "object"}}' in text and "Long." not in text


def test_kinds_of_one_name_are_told_apart_by_group():
    def gateways(port):
        return [objects.make(f"{group}/v1", "Gateway", "g", port=one) for group, one in (("a.io", port), ("b.io", 1))]

    assert shown(gateways(1), gateways(2)) == ["~ Gateway.a.io g", "    port", "-     1", "+     2"]


def test_a_branch_that_is_behind_shows_only_its_own_change(tmp_path):
    root = repository(tmp_path / "r", {"manifests": "all.yaml"}, {"all.yaml": thing(mine=1, theirs=1)})
    start = commit(root)
    theirs = commit(write(root, {"all.yaml": thing(mine=1, theirs=2), "theirs.txt": ""}))
    git(root, "checkout", "--quiet", start)
    commit(write(root, {"all.yaml": thing(mine=2, theirs=1)}))
    found = diff(root, theirs)
    assert [one.path for change in found.changes for one in change.fields] == ["mine"] and not found.unreached


def test_a_change_that_our_patch_hides_is_shown(project):
    edit(project.cwd / "web.yaml", "- image: own\n", "- image: own:2\n")
    lines = project.testbed("diff", "--base=HEAD", "one").stdout.splitlines()
    assert lines[1].startswith("! Deployment web/web") and lines[3:5] == ['-     "own"', '+     "own:2"']


def test_files_that_reach_no_stack_are_listed(tmp_path):
    reaching = {
        "app/main": "1",
        "base/kustomization.yaml": "resources: [one.yaml]\npatches: [{path: patch.yaml}]\n",
        "base/one.yaml": thing(),
        "base/patch.yaml": thing(size=1),
        "chart/values.yaml": "extra: false\n",
        "chart/files/used.txt": "used",
        "chart/templates/_names.tpl": '{{ define "name" }}on{{ end }}',
        "chart/templates/on.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: x},"
        ' data: {a: {{ .Files.Get "files/used.txt" | quote }} } }\n',
    }
    idle = {
        "app/README.md": "not copied",
        "base/forgotten.yaml": thing(),
        "chart/README.md": "",
        "chart/files/off.txt": "",
        "chart/templates/off.yaml": '{{ if .Values.extra }}{{ .Files.Get "files/off.txt" }}{{ end }}\n',
    }
    addon = {"kustomize": "base", "chart": "chart", "images": [{"name": "own", "context": "app"}]}
    fixed = {"chart/Chart.yaml": CHART, "app/Dockerfile": "FROM scratch\nCOPY main /\n"}
    root = repository(tmp_path / "r", addon, reaching | idle | fixed)
    write(root, {name: (root / name).read_text() + "\n" for name in reaching | idle})
    found = diff(root)
    assert found.unreached == sorted(idle) and "  chart/files/off.txt\n" in report.text(found)


def test_what_a_suite_installs_is_compared_with_its_hooks(tmp_path):
    hooks = [
        objects.make("batch/v1", "Job", "hook", metadata={"annotations": {"helm.sh/hook": when}}, spec={"step": when})
        for when in ("pre-install", "pre-delete")
    ]
    suite = {"name": "hooks", "command": "true", "set": {"values.web.hooks": True}}
    files = {"chart/Chart.yaml": CHART, "chart/templates/hooks.yaml": hooks, "chart/templates/a.yaml": thing(size=1)}
    root = repository(tmp_path / "r", {"chart": "chart"}, files | {"suites.yaml": {"stacks": "s", "suites": [suite]}})
    template = root / "chart/templates/hooks.yaml"
    template.write_text(f"{{{{ if .Values.hooks }}}}\n{template.read_text()}{{{{ end }}}}")
    commit(root)
    edit(template, "step: pre-install", "step: other")
    edit(root / "chart/templates/a.yaml", "size: 1", "size: 2")
    assert diff(root).unreached == ["chart/templates/hooks.yaml"]
    found = diff(root, suites=str(root / "suites.yaml"))
    assert [(one.object, one.stacks, one.set) for one in found.changes] == [
        ("Thing web/one", ["s"], []),
        ("Job web/hook", ["s"], ["values.web.hooks=true"]),
    ]
    assert "@@ s with values.web.hooks=true @@" in report.text(found) and not found.unreached


def test_a_variant_that_cannot_be_planned_is_said_not_to_be_compared():
    revision = Revision({("s",): View({}), ("s", "install=helm"): View({}, error="No chart.")})
    assert report.text(compare(revision, revision)).splitlines() == [
        "# s with install=helm is not compared. No chart.",
        "No change in 1 stack(s). 1 variant(s) not compared.",
    ]


def test_no_secret_shows_in_an_object_or_in_helm_values(user):
    secret = "{apiVersion: v1, kind: Secret, metadata: {name: c}, data: {url: {{ print .Values.word 1 | b64enc }} } }"
    files = {"chart/Chart.yaml": CHART, "chart/templates/secret.yaml": secret, "own/thing.yaml": thing()}
    repository(user.cwd, {"chart": "chart", "manifests": "own", "values": {"word": "tulip-old", "size": 1}}, files)
    edit(user.cwd / "Pulumi.s.yaml", "tulip-old", "tulip-new")
    edit(user.cwd / "Pulumi.s.yaml", "size: 1", "size: 2")
    write(user.cwd, {"own/new.yaml": objects.make("v1", "Secret", "new", stringData={"key": "tulip-added"})})
    said = user.testbed("diff", "--base=HEAD", "--stacks=.", "--json").stdout
    changes = {one["object"]: one["fields"] for one in json.loads(said)["changes"]}
    assert set(changes) == {"Helm release web", "Secret web/c", "Secret web/new"}
    assert "tulip" not in said and "dHVsaX" not in said
    assert {"path": "values.size", "before": 1, "after": 2} in changes["Helm release web"]


def test_a_crd_that_becomes_part_of_the_release_is_a_change(tmp_path):
    definition = crd("things.example.com")
    definition["spec"] |= {"group": "example.com", "names": {"kind": "Thing"}, "scope": "Namespaced"}
    root = repository(tmp_path / "r", {"chart": "chart"}, {"chart/Chart.yaml": CHART, "chart/crds/a.yaml": definition})
    (root / "chart/crds").rename(root / "chart/templates")
    assert report.text(diff(root)).splitlines()[1:4] == [
        "~ Helm release web",
        "    crds/[0]",
        '-     "things.example.com"',
    ]


def test_objects_that_a_new_version_only_relabels_are_counted_last():
    def roles(version):
        labelled = [("a", "helm.sh/chart"), ("b", "helm.sh/chart"), ("c", "aggregate-to-admin")]
        return [objects.make(RBAC, "Role", name, metadata={"labels": {key: version}}) for name, key in labelled]

    lines = shown(roles("1"), roles("2"))
    assert (lines[0], lines[4:]) == ("~ Role c", ["~ 2 object(s) change only their version labels: 1 to 2"])
