"""What a change means: the rights that it moves, the objects that it refuses, and whose change it is."""

import pytest

from testbed.core import objects
from testbed.core.data import merged
from testbed.review import report
from testbed.review.diff import Revision, View, compare
from tests.unit.test_diff import RBAC, compared, crd, shown, thing


def rule(resources, verbs, group="", **more):
    return {"apiGroups": [group], "resources": resources.split(), "verbs": verbs.split(), **more}


def roles(*sides):
    return ([objects.make(RBAC, "Role", "r", rules=rules)] for rules in sides)


def test_rules_in_another_order_and_grouping_move_no_right():
    lines = shown(*roles([rule("pods", "get list"), rule("events", "get list")], [rule("events pods", "list get")]))
    assert lines == ["~ Role r", "    its rules are reordered or regrouped, and allow the same"]


@pytest.mark.parametrize(
    ("before", "after", "lines"),
    [
        (
            [rule("pods", "get"), rule("jobs", "get delete", "batch")],
            [rule("jobs jobs/status", "get", "batch"), rule("pods", "get")],
            ["rules (gained)", "get: jobs.batch/status", "rules (lost)", "delete: jobs.batch"],
        ),
        ([rule("pods", "get")], [rule("*", "*", "*")], ["rules (gained)", "*: *.*"]),
        ([rule("pods", "*")], [rule("pods", "get")], ["rules (lost)", "*: pods", "rules (kept)", "get: pods"]),
        ([rule("secrets", "get", resourceNames=["a"])], [rule("secrets", "get")], ["rules (gained)", "get: secrets"]),
        ([rule("*/scale", "get")], [rule("*/scale a/scale a", "get")], ["rules (gained)", "get: a"]),
        (
            [{"nonResourceURLs": ["/logs/*"], "verbs": ["get"]}, rule("*", "*", "*")],
            [{"nonResourceURLs": ["/logs/*", "/logs/a", "/metrics"], "verbs": ["get"]}, rule("*", "*", "*")],
            ["rules (gained)", "get: /metrics"],
        ),
    ],
)
def test_rights_are_gained_and_lost(before, after, lines):
    assert [line[1:].strip() for line in shown(*roles(before, after))[1:]] == lines


def test_a_misspelt_rule_is_shown_as_written():
    assert "resourceName" in shown(*roles([rule("pods", "get")], [rule("pods", "get", resourceName=["a"])]))[-1]


def test_a_removed_role_says_what_is_lost():
    assert shown(*roles([rule("pods", "get")]), []) == ["- Role r", "    rules (lost)", "-     get: pods"]


def test_a_binding_to_everyone_says_so():
    own, crowd = {"kind": "User", "name": "ann"}, {"kind": "Group", "name": "system:authenticated"}
    lines = shown(*([objects.make(RBAC, "RoleBinding", "b", subjects=one)] for one in ([own], [crowd, own])))
    assert lines[1:3] == ["    subjects (gained)", "!     every user and service account"] and "ann" not in lines[3]


def rules(*texts):
    return {"x-kubernetes-validations": [{"rule": text} for text in texts]}


EITHER = {"x-kubernetes-int-or-string": True, "anyOf": [{"type": "integer"}, {"type": "string"}]}


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (EITHER, {"type": "integer"}, "breaking"),
        ({"type": "integer"}, EITHER, ""),
        ({"type": "integer"}, {"type": "number"}, ""),
        ({"properties": {"a": {}}}, {"properties": {}}, "breaking"),
        ({"properties": {}}, {"properties": {"a": {"required": ["b"], "minimum": 1}}}, ""),
        ({"properties": {"a": {}}}, {"properties": {"a": {}}, "required": ["a"]}, "breaking"),
        ({"properties": {"a": {}}}, {"properties": {"a": {"default": 0}}, "required": ["a"]}, ""),
        ({"enum": ["a", "b"]}, {"enum": ["a"]}, "breaking"),
        ({"enum": ["a"]}, {"enum": ["b", "a"]}, ""),
        ({}, {"minimum": 0}, "breaking"),
        ({}, {"minLength": 0}, ""),
        ({"items": {"maxLength": 9}}, {"items": {"maxLength": 8}}, "breaking"),
        ({"maxItems": 8}, {"maxItems": 9}, ""),
        ({"nullable": True}, {}, "breaking"),
        ({"x-kubernetes-preserve-unknown-fields": True}, {}, "breaking"),
        ({}, {"x-kubernetes-list-type": "set"}, "breaking"),
        ({}, {"pattern": "a"}, "breaking"),
        ({"pattern": "a"}, {"pattern": "b"}, "risk"),
        ({}, rules("self > 0"), "breaking"),
        (rules("self > 1"), rules("self > 0"), "risk"),
        ({}, rules("self == oldSelf"), ""),
        (rules("self > 0"), {}, ""),
    ],
)
def test_a_schema_that_refuses_stored_objects_is_marked(before, after, verdict):
    [change] = compared([crd("c", spec=before)], [crd("c", spec=after)]).changes
    assert (bool(change.breaking), bool(change.risks)) == (verdict == "breaking", verdict == "risk")


def test_a_version_or_a_crd_that_goes_is_breaking_in_the_headline():
    old = merged(crd("c"), {"spec": {"versions": [{"name": "v1", "served": True}, {"name": "v2", "served": True}]}})
    found = compared([old, crd("d")], [merged(old, {"spec": {"versions": old["spec"]["versions"][1:]}})])
    assert [one.breaking for one in found.changes] == [["v1 is removed"], ["its stored objects go with it"]]
    assert report.markdown(found).splitlines()[2].startswith("BREAKING: 2 CRD(s).")


def patched(source):
    """Four stacks, of which each has its own blend of two patches."""

    def view(name):
        planned = merged(source, {"spec": {"scheduler": "gang"}} if "gang" in name else {})
        if "gpu" in name:
            planned = merged(planned, {"spec": {"volumes": [*source["spec"].get("volumes", []), {"name": "shm"}]}})
        return View({"key": planned}, {"key": source})

    return Revision({(name,): view(name) if source else View({}) for name in ("cpu", "cpu-gang", "gpu", "gpu-gang")})


def test_a_new_object_is_shown_once_and_each_patch_once():
    found = compare(patched(None), patched(thing(spec={"size": 1})))
    assert [(one.action, one.fields[-1].path, one.stacks) for one in found.changes] == [
        ("added", "spec", ["cpu", "cpu-gang", "gpu", "gpu-gang"]),
        ("patched", "spec.scheduler", ["cpu-gang", "gpu-gang"]),
        ("patched", "spec.volumes", ["gpu", "gpu-gang"]),
    ]


def test_an_edit_beside_a_patch_is_shown_once():
    [change] = compare(patched(thing(spec={"volumes": [{"name": "data"}]})), patched(thing(spec={}))).changes
    assert (change.action, len(change.stacks), change.fields[0].path) == ("changed", 4, "spec.volumes")


def test_a_patch_that_changes_with_the_source_is_not_lost():
    before, after = (Revision({("s",): View({"k": thing(a=n, b=n)}, {"k": thing(a=n)})}) for n in (1, 2))
    found = compare(before, after).changes
    assert [(one.action, one.fields[0].path) for one in found] == [("changed", "a"), ("patched", "b")]


def test_a_change_that_several_suites_bring_is_printed_once():
    def revision(size):
        return Revision({("s",): View({})} | {("s", one): View({"k": thing(size=size)}) for one in ("a=1", "b=1")})

    lines = report.text(compare(revision(1), revision(2))).splitlines()
    assert lines[:3] == ["@@ s with a=1 @@", "@@ s with b=1 @@", "~ Thing one"] and len(lines) == 7


def test_a_shipped_suite_that_names_what_neither_side_has_is_no_news():
    lacking = Revision({("s",): View({}), ("s", "a=b"): View({}, error="No runtime 'b'. Did you mean 'c'?")})
    having = Revision({("s",): View({}), ("s", "a=b"): View({})})
    assert compare(lacking, lacking, has_own_suites=False).notes == []
    assert compare(lacking, lacking).notes == ["s with a=b is not compared. No runtime 'b'."]
    [note] = compare(lacking, having, has_own_suites=False).notes
    assert note == "s with a=b is not compared. At the base: No runtime 'b'."


def test_a_stack_that_is_left_out_is_neither_added_nor_removed():
    before = Revision({("s",): View({}), ("t",): View({})}, left_out=dict.fromkeys("uv", "Too old."))
    after = Revision({("s",): View({})}, left_out=dict.fromkeys("tuv", "Too old."))
    assert report.text(compare(before, after)).splitlines() == [
        "# Left out: u, v. Too old.",
        "# Left out: t. In the work tree: Too old.",
        "No change in 1 stack(s). 3 stack(s) left out.",
    ]
    assert not compare(after, before).changes
