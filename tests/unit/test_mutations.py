"""Whatever is done to a valid project, it is planned or refused. Nothing ends in a traceback."""

from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from testbed.config.stacks import Stack
from testbed.core import objects
from testbed.core.errors import Refusal
from testbed.objects import apply
from testbed.review import render
from testbed.review.planning import plan_of
from tests.support.files import stack, write
from tests.support.projects import chart, config_map, crd, deployment

CONTAINER = {
    "name": "a",
    "image": "example.com/app",
    "env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "s"}}}],
}
POD = {"initContainers": [CONTAINER], "containers": [CONTAINER], "volumes": [{"configMap": {"name": "c"}}]}
OBJECTS = [
    objects.make("batch/v1", "Job", "job", "app", spec={"template": {"spec": POD}}),
    objects.make("v1", "Secret", "s", data={"a": "YQ=="}, metadata={"annotations": {"a": "b"}}),
    crd("example.com", "Thing"),
    objects.make("example.com/v1", "Thing", "thing", spec=POD),
    {"apiVersion": "v1", "kind": "List", "items": [objects.namespace("app")]},
]
IMAGE = {"name": "example.com/app", "args": {"A": 1}, "contexts": {"a": "."}, "secrets": {"a": "A"}, "target": "a"}
ADDON = {"name": "app", "namespace": "app", "manifests": ["m.yaml"], "proof": "proof.yaml", "env": {"A": "b"}}
ADDON |= {
    "images": [IMAGE, {"name": "b"}],
    "before": "workload",
    "after": [],
    "ready": [{"apiVersion": "v1", "kind": "A", "name": "a"}],
}
DEPENDENCY = {"name": "sub", "version": "1.x", "repository": "file://../sub", "condition": "on", "alias": "two"}
FILES = {
    "Pulumi.base.yaml": stack(workload="none", workers=1, versions={"kai": "0.16.9"}, addons=[ADDON]),
    "Pulumi.mine.yaml": stack(extends="base", addons=[{"name": "app", "images": [{"name": "b", "from": "c:1"}]}]),
    "Pulumi.web.yaml": stack(workload="none", addons=[{"name": "a", "chart": "web", "valuesFiles": ["v.yaml"]}]),
    "Pulumi.k.yaml": stack(workload="none", addons=[{"name": "a", "kustomize": "k"}]),
    "Dockerfile": "FROM b",
    "m.yaml": OBJECTS,
    "proof.yaml": objects.make("v1", "Pod", "proof", spec=POD),
    "v.yaml": {"on": True},
    "k/kustomization.yaml": {"resources": ["a.yaml"], "secretGenerator": [{"name": "s", "files": ["a=a.yaml"]}]},
    "k/a.yaml": deployment("a", "b"),
    **chart("web", deployment("web", "b"), dependencies=[DEPENDENCY]),
    **chart("sub", config_map("sub")),
}
ODD = [
    None,
    3,
    1.5,
    True,
    "",
    " ",
    "a/b",
    "\0",
    "x" * 300,
    "..",
    "é",
    [],
    [3],
    [[]],
    [None],
    [{}],
    {},
    {"a": 1},
    {3: 4},
]
GONE = object()


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


def mutated(path, value):
    holder = files = dict(FILES)
    for key in path[:-1]:
        holder[key] = deepcopy(holder[key])  # it may stand in two places
        holder = holder[key]
    if value is GONE:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return files


def attempt(name, files, assignments=()):
    with TemporaryDirectory() as folder:
        plan = plan_of(Stack.fresh(name, assignments, write(Path(folder), files)))
    for part in plan.parts:
        apply.digests(part.manifest())
    return "".join(render.stream(plan))


@pytest.mark.parametrize(
    ("name", "files", "examples"),
    [
        ("mine", ("Pulumi.base", "Pulumi.mine"), 100),
        ("mine", ("m.", "proof"), 100),
        ("web", ("web", "v."), 25),
        ("k", ("k",), 25),
    ],
    ids=["stacks", "manifests", "charts", "kustomizations"],
)
def test_a_mutated_project_is_planned_or_refused(name, files, examples):
    assert attempt(name, FILES)

    @settings(max_examples=examples, suppress_health_check=list(HealthCheck))
    @given(
        st.sampled_from([one for one in places(FILES) if one and one[0].startswith(files)]),
        st.sampled_from([GONE, *ODD]),
    )
    def check(path, value):
        with suppress(Refusal):
            attempt(name, mutated(path, value))

    check()


KEYS = [
    "workers",
    "workers.a.b",
    "addons",
    "addons.0.name",
    "values.app.a",
    "versions.kai",
    "versions",
    "images",
    "",
    ".",
]


@given(st.lists(st.tuples(st.sampled_from(KEYS), st.sampled_from(["", "1", "[1]", "{a: 1}", "[{", "~"])), max_size=3))
def test_any_assignments_are_taken_or_refused(pairs):
    with suppress(Refusal):
        assert Stack.fresh("cpu-default", ["=".join(pair) for pair in pairs]).settings
