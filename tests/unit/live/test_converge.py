"""Installing a part, and changing it."""

import pytest

from testbed.core.errors import Failure
from testbed.core.objects import make
from testbed.lifecycle import last_up
from testbed.steps.install import Install
from tests.unit.live.world import (
    TIMEOUT,
    config,
    crd,
    deployment,
    job,
    names,
    namespace,
    stateful_set,
    uid,
    webhook,
    widget,
)


def test_objects_in_the_worst_order_are_made_in_the_right_one(world, api):
    account = make("v1", "ServiceAccount", "robot", "shop")
    world.up(web=[widget(), webhook("widgets"), deployment(), config(place="shop"), account, crd(), namespace("shop")])
    kinds = [name.partition("/")[0] for method, name in api.writes if method == "POST"]
    assert set(kinds[:2]) == {"Namespace", "CustomResourceDefinition"}
    assert kinds[2:] == ["ServiceAccount", "ConfigMap", "Deployment", "ValidatingWebhookConfiguration", "Widget"]


def test_a_second_up_writes_nothing(world, api):
    items = [config(), deployment(reads="settings"), job(), crd(), widget()]
    world.up(web=items)
    api.writes.clear()
    world.up(web=items)
    assert api.writes == []


def test_an_object_that_a_webhook_refuses_does_not_hold_up_the_webhooks_own_server(world, api):
    api.create(webhook("secrets"))
    world.up(web=[make("v1", "Secret", "key", "default"), deployment()])
    assert api.get("Secret", "key")


def test_a_webhooks_deleted_server_is_put_back_though_the_webhook_refuses_all_config_maps(world, api):
    world.up(web=[deployment(), webhook("configmaps")])
    api.delete("Deployment", "web")
    world.up(web=[deployment(), webhook("configmaps")])
    assert world.findings() == []


def test_a_kind_that_an_operator_defines_late_is_waited_for(world, api, clock):
    clock.after(4, lambda: api.create(crd(), "operator"))
    world.up(web=[widget()])
    assert api.get("Widget", "one")


def test_the_api_server_says_which_kinds_have_a_namespace(world, api):
    world.up(kinds=[crd("Cluster")], web=[widget()])
    assert "namespace" not in api.get("Widget", "one")["metadata"]
    assert world.findings() == []


def test_an_invalid_change_fails_early_by_name_and_deletes_nothing(world, api, clock):
    world.up(web=[deployment()])
    before = uid(api.get("Deployment", "web"))
    with pytest.raises(Failure, match=r"Deployment default/web: .*spec.replicas"):
        world.up(web=[deployment(replicas=-1)])
    assert uid(api.get("Deployment", "web")) == before
    assert clock.elapsed < TIMEOUT / 4


def test_a_field_that_is_no_longer_declared_goes(world, api):
    world.up(web=[config(colour="red", size="big")])
    world.up(web=[config(colour="blue")])
    assert api.get("ConfigMap", "settings")["data"] == {"colour": "blue"}


def test_an_immutable_field_means_a_replacement(world, api):
    world.up(web=[deployment()])
    world.up(web=[deployment(app="shop")])
    assert api.get("Deployment", "web")["spec"]["selector"] == {"matchLabels": {"app": "shop"}}


def test_a_volume_claim_is_never_replaced(world, api):
    fast, slow = (make("v1", "PersistentVolumeClaim", "data", "default", spec={"storageClassName": n}) for n in "fs")
    world.up(web=[fast])
    with pytest.raises(Failure, match="would lose what it holds"):
        world.up(web=[slow])
    assert api.get("PersistentVolumeClaim", "data")["spec"] == fast["spec"]


def test_a_job_runs_again_when_what_it_reads_has_changed(world, api):
    world.up(web=[config(), job(reads="settings"), job("other")])
    before = {name: uid(api.get("Job", name)) for name in ("migrate", "other")}
    world.up(web=[config(colour="blue"), job(reads="settings"), job("other")])
    assert [name for name in before if uid(api.get("Job", name)) != before[name]] == ["migrate"]


def test_a_job_that_failed_is_tried_again(world, api):
    attempts = set()
    for _ in range(2):
        with pytest.raises(Failure):
            world.up(web=[job(image="crashing")])
        attempts.add(uid(api.get("Job", "migrate")))
    assert len(attempts) == 2


def test_a_changed_config_map_restarts_its_readers_in_any_part_but_not_the_users(world, api):
    others = [deployment("reader", reads="settings"), deployment("bystander")]
    world.up(web=[config()], shop=others)
    api.create(deployment("mine", reads="settings"))
    before = names(api.all("Pod"))
    world.up(web=[config(colour="blue")], shop=others)
    assert [name.partition("-")[0] for name in before if not api.get("Pod", name)] == ["reader"]
    assert len(api.all("Pod")) == 3


def test_a_secret_that_its_controller_fills_in_restarts_nothing(world, api):
    items = [make("v1", "Secret", "certificate", "default"), deployment()]
    items[1]["spec"]["template"]["spec"]["volumes"] = [{"name": "tls", "secret": {"secretName": "certificate"}}]
    world.run(Install(items, None))
    api.edit("Secret", "certificate", {"data": {"tls.crt": "Y2VydA=="}}, "manager")
    last_up.note_success(world.cluster, [])
    before = names(api.all("Pod"))
    world.up(web=items)
    assert names(api.all("Pod")) == before


def test_an_object_that_is_still_being_deleted_is_made_again(world, api, clock):
    world.up(web=[config()])
    api.edit("ConfigMap", "settings", {"metadata": {"finalizers": ["example.com/slow"]}}, "operator")
    api.delete("ConfigMap", "settings")
    assert world.findings()
    clock.after(4, lambda: api.edit("ConfigMap", "settings", {"metadata": {"finalizers": None}}, "operator"))
    world.up(web=[config()])
    assert api.get("ConfigMap", "settings")["data"] == {"colour": "red"}


def test_an_object_that_the_user_made_first_keeps_their_fields_and_outlives_the_part(world, api):
    api.create(config(mine="yes"))
    world.up(web=[config()])
    assert api.get("ConfigMap", "settings")["data"] == {"mine": "yes", "colour": "red"}
    world.up()
    assert api.get("ConfigMap", "settings")["data"]["mine"] == "yes"


def test_a_job_that_the_user_made_first_is_not_replaced(world, api):
    theirs = uid(api.create(job(image="theirs")))
    with pytest.raises(Failure, match="Job default/migrate"):
        world.up(web=[job()])
    assert uid(api.get("Job", "migrate")) == theirs


def test_a_stateful_set_is_not_replaced_if_its_claims_would_go_with_it(world, api):
    policy = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    world.up(web=[stateful_set("1Gi", **policy)])
    before = uid(api.get("StatefulSet", "db"))
    with pytest.raises(Failure, match="replacing it would lose what it holds"):
        world.up(web=[stateful_set("2Gi", **policy)])
    assert uid(api.get("StatefulSet", "db")) == before


@pytest.mark.parametrize("by_hand", [{}, {"spec": {"names": {"shortNames": ["w"]}}}])
def test_a_crd_loses_a_field_that_the_plan_drops_and_keeps_its_mark(world, api, by_hand):
    (first := crd())["spec"]["names"]["categories"] = ["all"]
    world.up(web=[first])
    api.edit("CustomResourceDefinition", "widgets.example.com", by_hand)
    world.up(web=[crd()])
    live = api.get("CustomResourceDefinition", "widgets.example.com")
    assert live["spec"] == crd()["spec"] and world.cluster.session().owns(live)
    assert world.environment.record.id in live["metadata"]["labels"].values()
