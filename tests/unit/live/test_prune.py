"""An object is its group, kind, namespace and name. What no part declares goes, and nothing else."""

import pytest

from testbed.objects import inventory
from testbed.steps.cluster import Resume
from testbed.steps.publish import Publish
from tests.unit.live.world import as_format_1, config, crd, deployment, job, names, namespace, uid, widget


def test_what_is_no_longer_declared_goes(world, api):
    world.up(web=[config("kept"), config("dropped")])
    world.up(web=[config("kept")])
    assert names(api.all("ConfigMap")) == ["kept"]


def test_a_removed_part_goes_but_for_its_namespace_and_what_the_user_keeps_there(world, api):
    world.up(web=[namespace("shop"), config(place="shop"), deployment()])
    api.create(config("mine", "shop"))
    world.up()
    assert names(api.all("ConfigMap") + api.all("Deployment") + api.all("Pod")) == ["mine"]
    assert inventory.of_all(world.environment) == []


def test_an_object_with_a_new_api_version_is_the_same_object(world, api):
    world.up(web=[crd(), widget(version="v1")])
    before = uid(api.get("Widget", "one"))
    world.up(web=[crd(), widget(version="v2")])
    assert uid(api.get("Widget", "one")) == before


def test_kinds_of_one_name_are_told_apart_by_group(world, api):
    kinds = [crd(group="a.example"), crd(group="b.example")]
    world.up(web=[*kinds, widget(group="a.example"), widget(group="b.example")])
    world.up(web=[*kinds, widget(group="b.example")])
    assert [one["apiVersion"] for one in api.all("Widget")] == ["b.example/v1"]


def test_an_object_that_moves_between_parts_stays(world, api):
    world.up(first=[config()], second=[])
    before = uid(api.get("ConfigMap", "settings"))
    for parts in ({"first": [], "second": [config()]}, {"first": [config()], "second": []}, {"renamed": [config()]}):
        world.up(**parts)
        assert uid(api.get("ConfigMap", "settings")) == before


def test_an_object_that_has_only_taken_the_name_of_ours_stays(world, api):
    world.up(web=[config()])
    api.delete("ConfigMap", "settings")
    theirs = uid(api.create(config(mine="yes")))
    world.up()
    assert uid(api.get("ConfigMap", "settings")) == theirs


def test_a_delete_misses_an_object_that_took_the_name_after_it_was_read(world, api):
    kube = world.cluster.connect()
    read = kube.apply(config())
    api.delete("ConfigMap", "settings")
    api.create(config())
    kube.delete(read)
    assert api.get("ConfigMap", "settings")


def operator(api):
    """While its Deployment exists, it takes the finalizer off each Widget that is being deleted."""
    for item in api.all("Widget") if api.get("Deployment", "web") else []:
        if item["metadata"].get("deletionTimestamp"):
            item["metadata"]["finalizers"] = []
            api.remove(item)


def test_custom_resources_go_while_their_controller_can_still_finalize_them(world, api):
    api.controllers.append(operator)
    world.up(web=[crd(), deployment(), widget(metadata={"finalizers": ["example.com/clean"]})])
    world.up()
    assert api.all("Widget") + api.all("Deployment") + api.all("CustomResourceDefinition") == []


def test_the_users_own_custom_resources_do_not_go_with_a_removed_part(world, api):
    world.up(web=[crd(), deployment()])
    api.create(widget("mine"))
    world.up()
    assert names(api.all("Widget") + api.all("Deployment")) == ["mine"]


@pytest.mark.parametrize("tool", ["kubectl-create", "helm", "pulumi-kubernetes-1a2b"])
def test_an_object_that_was_there_first_stays_whichever_tool_made_it(world, api, tool):
    world.run(Publish({}, {}))
    theirs = uid(api.create(config(), tool))
    world.up(web=[config()])
    world.up()
    assert uid(api.get("ConfigMap", "settings")) == theirs


def test_what_format_1_made_is_ours(world, api):
    for item in (config(), config("mine"), job()):
        api.create(item, "pulumi-kubernetes-1a2b")
    as_format_1(world, {}, ["ConfigMap default/settings"])
    with world.environment.changing() as record:
        record.id = "drawn"
    world.run(Resume())
    world.up(web=[config(), config("mine"), job()])
    world.up()
    assert names(api.all("ConfigMap") + api.all("Job")) == ["mine"]
