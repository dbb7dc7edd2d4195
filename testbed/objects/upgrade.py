"""Moves a part to another release as a user would. Unlike `up`, it replaces, mends and prunes nothing."""

from functools import partial

from testbed.core import objects, order
from testbed.core.data import Data
from testbed.core.errors import ApiError
from testbed.core.pending import Pending, refusal
from testbed.objects import apply, inventory, releases
from testbed.objects.session import Session
from testbed.state.records import Inventory


def _put(session: Session, item: Data) -> Data | None:
    """As `kubectl apply --server-side --force-conflicts` does."""
    try:
        if not (live := session.kube.find(item)):
            return apply.create(session, item)
        if session.owns(live) or not session.is_shared:
            return session.kube.apply(apply.onto(live, item))
    except ApiError as error:
        raise Pending("", refusal(error)) from None
    if not objects.is_a(item, "", "Namespace"):
        raise apply.taken(live)
    return None


def _apply(session: Session, held: Inventory, items: list[Data]) -> None:
    session.kube.scope(items)
    wanted = apply.digests(items)
    for item in items:
        entry = inventory.declare(held, item)
        inventory.save(session.environment, held)
        if made := session.wait(f"{objects.title(item)} to be accepted", partial(_put, session, item)):
            entry.digest = wanted[objects.key(item)]
            inventory.settle(entry, made)


def upgrade(session: Session, held: Inventory, items: list[Data], chart: Data | None) -> None:
    """`items` lack the chart's crds/, which Helm leaves as they were."""
    items, held.is_settled = sorted(items, key=order.rank), False
    try:
        _apply(session, held, [item for item in items if order.rank(item) != order.CUSTOM])
        made = releases.install(session, held, chart, {}, is_plain=True) if chart else []
        _apply(session, held, [item for item in items if order.rank(item) == order.CUSTOM])
        inventory.keep_only(held, [*items, *made])
    finally:
        inventory.save(session.environment, held)
