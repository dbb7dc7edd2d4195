"""Helm writes and deletes by name, so each thing that it would touch is asked about first."""

import pytest

from testbed.core.errors import Failure
from tests.unit.live.world import Chart, config, deployment, names, uid


def test_a_chart_takes_over_nothing_of_the_users_however_often_it_tries(world, api):
    api.create(config("ledger", owner="me"))

    for _ in range(3):
        with pytest.raises(Failure, match="ConfigMap default/ledger"):
            world.up(shop=Chart([config("ledger", owner="chart")]))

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
