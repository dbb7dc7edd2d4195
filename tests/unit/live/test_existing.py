"""In somebody else's cluster, all that is ours goes and nothing else is touched."""

import json
from copy import deepcopy

import pytest
from msgspec.structs import asdict

from testbed.core.data import merged
from testbed.core.errors import Failure, Refusal
from testbed.core.objects import key, make
from testbed.state import left
from testbed.steps.cluster import Resume
from tests.unit.live.world import (
    Chart,
    as_older,
    config,
    crd,
    deployment,
    hook,
    job,
    names,
    namespace,
    stateful_set,
    uid,
    widget,
)


def uids(api):
    return set(map(uid, api.objects.values()))


def test_leaving_takes_our_objects_and_their_heirs_and_none_of_the_others(guests, api):
    guest, neighbour = guests("guest"), guests("neighbour")
    for item in (config("theirs"), deployment("their-server"), namespace("research")):
        api.create(item)
    neighbour.up(other=[config("neighbours")])
    before = uids(api)

    guest.up(web=[namespace("shop"), crd(), widget(), deployment()], chart=Chart([config(), job()]))
    guest.down()

    assert uids(api) == before
    assert not guest.environment.folder.exists()


def test_a_copy_of_our_object_is_not_ours(guest, api):
    guest.up(web=[config()])
    marks = {key: api.get("ConfigMap", "settings")["metadata"][key] for key in ("labels", "annotations")}
    api.create(merged(config("backup"), {"metadata": deepcopy(marks)}))

    guest.down()

    assert names(api.all("ConfigMap")) == ["backup"]


def test_admission_names_what_is_somebody_elses_and_passes_what_is_ours(guest, api, helm):
    parts = {"web": [config()], "chart": Chart([config("charted")])}
    guest.up(**parts)
    guest.admit(**parts)
    api.create(config("theirs"))
    helm.upgrade("cache", "default", [config("cached")])

    with pytest.raises(
        Refusal, match="not this stack's:\n  the Helm release default/cache\n  ConfigMap default/theirs"
    ):
        guest.admit(web=[config(), config("theirs")], cache=Chart([config("other")]))


def test_admission_names_what_the_user_may_not_do(guest, api):
    api.forbidden.add("deployments")

    with pytest.raises(Refusal, match=r"may not:\n  create deployments\.apps in default"):
        guest.admit(web=[config(), deployment()])


@pytest.mark.parametrize("item", [config(place="kube-system"), make("v1", "Node", "fake")], ids=lambda one: one["kind"])
def test_admission_refuses_nodes_and_kube_system(guest, item):
    with pytest.raises(Refusal, match="changes no node and nothing in kube-system"):
        guest.admit(web=[item])


def test_what_appears_after_admission_is_neither_overwritten_nor_deleted(guest, api):
    guest.admit(web=[config()])
    theirs = deepcopy(api.create(config(owner="them")))

    with pytest.raises(Failure, match="ConfigMap default/settings exists, and is not this stack's"):
        guest.up(web=[config()])
    guest.down()

    assert api.all("ConfigMap") == [theirs]


def test_a_namespace_and_a_crd_stay_for_what_others_keep_in_them_until_a_purge(guest, api):
    guest.up(web=[namespace("shop"), config(place="shop"), crd(), widget()])
    for item in (config("theirs", "shop"), widget("theirs")):
        api.create(item)
    assert guest.cluster.belongings() == ["ConfigMap shop/settings", "Widget default/one"]

    said = guest.down()
    assert "Namespace shop stays, because it holds ConfigMap shop/theirs." in said and "--purge" in said
    assert names(api.all("ConfigMap") + api.all("Widget")) == ["theirs", "theirs"]

    guest.down(purge=True)
    assert not (api.get("Namespace", "shop") or api.all("CustomResourceDefinition") or left.of(guest.environment))


def test_the_last_stack_out_removes_a_namespace_that_testbed_left(guests, api):
    first, second, unrelated = guests("first"), guests("second"), guests("unrelated")
    first.up(web=[namespace("shop")])
    second.up(web=[namespace("shop"), config(place="shop")])
    first.down()
    api.delete("ConfigMap", "settings")

    unrelated.down(purge=True)
    assert api.get("Namespace", "shop")
    second.down()
    assert not api.get("Namespace", "shop")


def test_a_later_stack_takes_over_a_crd_that_testbed_left(guests, api):
    (first := guests("first")).up(web=[crd()])
    api.create(widget("theirs"))
    first.down()

    (second := guests("second")).admit(web=[crd()])
    second.up(web=[crd()])
    api.delete("Widget", "theirs")
    second.down()

    assert api.all("CustomResourceDefinition") == []


def test_the_tests_namespace_is_emptied_by_reset_and_goes_with_all_that_is_in_it(guest, api):
    place = guest.cluster.session().namespace
    guest.up(web=[namespace(place)])
    for item in (config("of-a-test", place), config("theirs")):
        api.create(item)
    assert guest.cluster.reset(guest.cluster.session()) == 1

    api.create(config("of-a-test", place))
    guest.down()
    assert names(api.all("ConfigMap")) == ["theirs"] and not api.get("Namespace", place)


def test_a_namespace_stays_if_what_it_holds_cannot_be_listed(guest, api):
    guest.up(web=[namespace("shop")])
    api.forbidden.add("secrets")
    assert "it may hold what cannot be listed: secrets" in guest.down()
    assert api.get("Namespace", "shop")


def test_the_claims_that_our_stateful_set_made_go_and_one_that_a_person_made_for_it_stays(guest, api):
    guest.up(web=[stateful_set()])
    for number, maker in enumerate(["kube-controller-manager", "kubectl-create"]):
        spec = {"accessModes": ["ReadWriteOnce"]}
        api.create(make("v1", "PersistentVolumeClaim", f"data-db-{number}", "default", spec=spec), maker)
    guest.up(web=[])

    guest.down()

    assert names(api.all("PersistentVolumeClaim")) == ["data-db-1"]


def test_leaving_spares_what_somebody_put_in_place_of_a_charts_object_or_hook(guest, api):
    guest.up(shop=Chart([config(), hook(config("goodbye"), "pre-delete")]))
    api.delete("ConfigMap", "settings")
    theirs = [deepcopy(api.create(config(name, owner="them"))) for name in ("settings", "goodbye")]

    guest.down()

    assert api.all("ConfigMap") == theirs and api.all("Secret") == []


def test_the_hooks_of_an_install_that_was_killed_go_too(guest, api, helm, monkeypatch):
    helm.is_cut_off = True
    with monkeypatch.context() as killed, pytest.raises(Failure):
        killed.setattr("testbed.objects.releases.claim_hooks", lambda *_: None)
        guest.up(shop=Chart([hook(job(), "pre-install")]))

    guest.down()

    assert api.all("Job") + api.all("Secret") == []


@pytest.mark.parametrize("is_updated", [True, False])
def test_what_carries_the_mark_of_format_2_is_ours_if_the_inventory_lists_it(guest, api, helm, is_updated):
    def marked(item):
        marks = {"labels": {"testbed/environment": name}, "annotations": {"testbed/object": key(item)}}
        return api.create(merged(item, {"metadata": marks}), "testbed")

    name, folder = guest.environment.cluster, guest.environment.folder
    before = uids(api) | {uid(marked(config("another-machines")))}
    entries = {key(one): {"apiVersion": "v1", "uid": uid(one)} for one in map(marked, [namespace("shop"), config()])}
    helm.upgrade("web", "default", [config("charted"), hook(job(), "pre-install")], {"testbed/environment": name})
    release = {"name": "web", "namespace": "default"}
    (folder / "part-web.json").write_text(json.dumps({"format": 2, "objects": entries, "release": release}))
    as_older(guest, 2, existing=asdict(guest.cluster.location))

    if is_updated:
        guest.admit(web=Chart([config("charted")]), other=[config()])
        with guest.environment.changing() as record:
            record.id = "drawn"
        guest.run(Resume())
        guest.up(web=Chart([config("charted")]), other=[config()])
    guest.down()

    assert uids(api) == before
