"""In somebody else's cluster, all that is ours goes and nothing else is touched."""

from copy import deepcopy

import pytest

from testbed.core.data import merged
from testbed.core.errors import Refusal
from testbed.core.objects import make
from tests.unit.live.world import Chart, config, crd, deployment, job, names, namespace, uid, widget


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

    with pytest.raises(Refusal, match="may not:\n  create deployments.apps in default"):
        guest.admit(web=[config(), deployment()])


@pytest.mark.parametrize("item", [config(place="kube-system"), make("v1", "Node", "fake")], ids=lambda one: one["kind"])
def test_admission_refuses_nodes_and_kube_system(guest, item):
    with pytest.raises(Refusal, match="changes no node and nothing in kube-system"):
        guest.admit(web=[item])
