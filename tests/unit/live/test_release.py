"""Helm writes and deletes by name, so each thing that it would touch is asked about first."""

import pytest

from testbed.core.errors import Failure
from tests.unit.live.world import Chart, config, deployment, hook, job, names, namespace, uid


def test_a_chart_takes_over_nothing_of_the_users_however_often_it_tries(world, api):
    api.create(config("ledger", owner="me"), "helm")

    for _ in range(3):
        with pytest.raises(Failure, match="ConfigMap default/ledger"):
            world.up(shop=Chart([config("ledger", owner="chart")]))
    world.up()

    assert api.get("ConfigMap", "ledger")["data"] == {"owner": "me"}


def test_an_object_that_moves_between_manifests_and_charts_stays(world, api):
    world.up(first=[config()])
    before = uid(api.get("ConfigMap", "settings"))

    for parts in (
        {"first": [], "shop": Chart([config()])},
        {"shop": Chart([config("other")]), "till": Chart([config()])},
        {"first": [config()]},
    ):
        world.up(**parts)
        assert uid(api.get("ConfigMap", "settings")) == before


def test_a_removed_chart_goes_with_its_release(world, api):
    world.up(shop=Chart([config(), deployment()]))

    world.up()

    assert names(api.all("ConfigMap") + api.all("Deployment") + api.all("Secret")) == []


def test_a_hook_does_not_delete_what_was_there_before(world, api):
    theirs = uid(api.create(namespace("research")))
    with pytest.raises(Failure, match="Namespace research exists, and is not this stack's"):
        world.up(shop=Chart([hook(namespace("research"), "pre-install")]))
    assert uid(api.get("Namespace", "research")) == theirs


def test_a_hook_does_not_delete_its_own_namespace_with_somebodys_work_in_it(world, api):
    scratch = hook(namespace("scratch"), "pre-install,pre-upgrade")
    world.up(shop=Chart([scratch]))
    api.create(config("theirs", "scratch"))
    with pytest.raises(Failure, match="A hook would delete Namespace scratch, and it holds ConfigMap scratch/theirs"):
        world.up(shop=Chart([scratch, config()]))
    assert api.get("ConfigMap", "theirs")


def test_somebodys_release_of_the_same_name_is_neither_upgraded_nor_uninstalled(world, api, helm):
    world.up(shop=Chart([config()]))
    helm.uninstall("shop", "default")
    helm.upgrade("shop", "default", [config(owner="them")])

    with pytest.raises(Failure, match="the Helm release default/shop exists, and is not this stack's"):
        world.up(shop=Chart([config()]))
    world.up()

    assert api.get("ConfigMap", "settings")["data"] == {"owner": "them"} and len(api.all("Secret")) == 1


def test_a_removed_charts_finished_hooks_go(world, api):
    world.up(shop=Chart([hook(job(), "post-install"), hook(job("goodbye"), "post-delete")]))
    world.up()
    assert api.all("Job") + api.all("Pod") == []
