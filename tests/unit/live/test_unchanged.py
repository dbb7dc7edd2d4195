"""`up` leaves Pulumi out only when nothing that Pulumi would act on has changed."""

import sys

import pytest

from testbed.config.stacks import Stack
from testbed.lifecycle import generators, planning, unchanged
from testbed.sources import build_inputs
from testbed.state import builds
from testbed.state.records import Phase
from tests.support import files
from tests.support.files import edit, write
from tests.unit.live.world import config

ADDON = {
    "name": "web",
    "manifests": ["web.yaml"],
    "images": [{"name": "example.com/web", "context": "app", "tags": ["dev"]}],
    "commands": [{"run": ["true"], "when": "before", "inputs": ["api"]}],
}
STATE = "state/.pulumi/stacks/testbed/dev.json"


def stack(project, *assignments):
    return Stack.fresh("dev", assignments, project)


@pytest.fixture
def project(world, tmp_path, monkeypatch):
    """Its stack is up, as the program and the command have recorded."""
    sources = {"web.yaml": config(), "app/Dockerfile": "FROM scratch\nCOPY code /\n", "app/code": "1", "api/a": "1"}
    folder = write(tmp_path / "project", sources | {"Pulumi.dev.yaml": files.stack(workload="none", addons=[ADDON])})
    environment, found = world.environment, stack(folder)
    write(environment.home, {STATE: "{}"})
    planner = planning.planner(environment, found.given, found.settings, environment.record.id)
    planner.has_generated = True
    plan = planner.whole()
    world.up(web=[config()])
    with environment.changing() as record:
        record.identity, record.last_up.plan = planner.identity, unchanged.fingerprint(plan)
        record.generated = generators.run(found.settings.addons, 10, {}, environment.kubeconfig, print)
    for build in plan.builds:
        builds.remember(environment, build.name, build_inputs.digests(build))
    unchanged.seal(environment, unchanged.circumstances(found))
    return folder


def is_renewed(found, world):
    return unchanged.renew(found, world.environment, unchanged.circumstances(found), print)


def test_with_no_change_only_the_lease_is_extended(world, project):
    write(project, {"README.md": "nothing reads this"})
    assert is_renewed(stack(project), world)
    assert world.cluster.lease()


CHANGES = {
    "a manifest": lambda project, *_: edit(project / "web.yaml", "red", "blue"),
    "a broken manifest": lambda project, *_: write(project, {"web.yaml": "[unclosed"}),
    "an image's source": lambda project, *_: write(project, {"app/code": "2"}),
    "a generator's input": lambda project, *_: write(project, {"api/b": "2"}),
    "Pulumi's state": lambda _, world, *__: write(world.environment.home, {STATE: '{"edited": true}'}),
    "a lost state": lambda _, world, *__: (world.environment.home / STATE).unlink(),
    "Pulumi's lock": lambda _, world, *__: write(
        world.environment.home, {"state/.pulumi/locks/organization/testbed/dev/a.json": "{}"}
    ),
    "an up by plain Pulumi": lambda _, world, *__: world.up(web=[config()]),
    "a begun removal": lambda _, world, *__: world.environment.enter(Phase.REMOVING),
    "a deleted object": lambda _, world, api, __: api.delete("ConfigMap", "settings"),
    "a silent API server": lambda _, world, api, __: setattr(api, "is_down", True),
    "another Python": lambda *given: given[-1].setattr(sys, "executable", "/moved/python"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_any_change_is_left_to_pulumi(world, api, project, monkeypatch, change):
    change(project, world, api, monkeypatch)
    assert not is_renewed(stack(project), world)


def test_so_is_a_setting_that_is_in_no_plan_but_has_to_be_remembered(world, project):
    assert not is_renewed(stack(project, "ttl=3h"), world)
