"""Whatever strangers make, change and replace, between our verbs and during them, none of it is changed or deleted."""

import random
from contextlib import suppress
from copy import deepcopy

import pytest

from testbed.core.errors import Failure
from testbed.core.objects import title
from tests.fakes.api import Refused
from tests.unit.live.world import Chart, config, crd, deployment, hook, job, namespace, uid, widget

THINGS = [namespace("shop"), config("a"), config("b", "shop"), crd(), widget(), deployment(), job()]
CHARTED = [config("a"), config("c"), hook(config("d"), "pre-install,pre-upgrade,pre-delete")]


class Stranger:
    def __init__(self, api, dice):
        self.api, self.dice, self.made = api, dice, {}

    def act(self):
        """It makes an object, often in the place of one that is there, or edits one of its own."""
        self.check()
        item = deepcopy(self.dice.choice([*THINGS, config("c"), config("d"), config("e", "shop"), widget("two")]))
        live = self.api.find(item)
        if item["kind"] == "Widget" and not self.api.all("CustomResourceDefinition"):
            return
        with suppress(Refused):
            if live and uid(live) in self.made:
                self.api.change(item, {"metadata": {"labels": {"edit": str(self.dice.random())}}})
            elif not (live and item["kind"] in ("Namespace", "CustomResourceDefinition")):
                self.api.discard(item)
                self.api.create(item, self.dice.choice(["kubectl-create", "helm", "testbed"]))
            else:
                return
            self.made[uid(self.api.find(item))] = self.substance(self.api.find(item))

    @staticmethod
    def substance(live):
        marks = {name: live["metadata"].get(name) for name in ("labels", "annotations", "deletionTimestamp")}
        return title(live), deepcopy([live.get("spec"), live.get("data"), marks])

    def check(self):
        found = {uid(one): self.substance(one) for one in self.api.objects.values() if uid(one) in self.made}
        assert found == self.made


def some(dice, items):
    return deepcopy([item for item in items if dice.random() < 0.6])


@pytest.mark.parametrize("seed", range(25))
def test_nothing_of_a_strangers_is_changed_or_deleted(guest, api, monkeypatch, seed):
    dice = random.Random(seed)
    stranger, faults = Stranger(api, dice), []

    def meddled(method, url, *rest, answer=api.answer):
        """It strikes between our look and our write.

        No precondition covers what a container holds, or what Helm writes, so those looks are not raced.
        """
        is_container = "customresourcedefinitions" in url or url.partition("?")[0].endswith("/namespaces/shop")
        if method in ("POST", "PATCH", "PUT", "DELETE") and not (is_container or "/secrets" in url or is_charted):
            try:
                with api.lock:
                    stranger.act() if dice.random() < 0.2 else None
            except AssertionError as error:
                faults.append(error)
        return answer(method, url, *rest)

    monkeypatch.setattr(api, "answer", meddled)
    is_charted = seed % 2
    for _ in range(4):
        for _ in range(dice.randrange(3)):
            stranger.act()
        plain = some(dice, [one for one in THINGS if not (is_charted and one in CHARTED)])
        with suppress(Failure):
            guest.up(web=plain, **({"shop": Chart(some(dice, CHARTED))} if is_charted and dice.random() < 0.8 else {}))
        stranger.check()
    guest.down()

    stranger.check()
    assert faults == []
    ours = [one for one in api.objects.values() if "testbed/environment" in one["metadata"].get("labels", {})]
    assert [title(one) for one in ours if "testbed/left" not in one["metadata"]["annotations"]] == []
