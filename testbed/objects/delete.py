"""The one routine that deletes and waits. A container goes only if all that it holds may go."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from testbed.core import objects, order
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError
from testbed.core.pending import Pending, refusal
from testbed.objects import dependents, listing
from testbed.objects.listing import Listing
from testbed.objects.session import Session

# How long controllers get to run their finalizers, before force is used.
_FINALIZER_SECONDS = 2

Judge = Callable[[Data], bool]


@dataclass(frozen=True)
class Spared:
    container: Data
    reason: str

    def __str__(self) -> str:
        return f"{objects.title(self.container)} stays, because {self.reason}."


def is_container(item: Data) -> bool:
    return objects.is_crd(item) or objects.is_a(item, "", "Namespace")


def contents(session: Session, live: Data) -> Listing:
    """What would go with it."""
    if objects.is_a(live, "apps", "StatefulSet"):
        claims = session.kube.all("v1", "PersistentVolumeClaim", live["metadata"]["namespace"], brief=True)
        return Listing([one for one in claims if live["metadata"]["uid"] in objects.owners(one)])
    if objects.is_a(live, "", "Namespace"):
        return listing.of_namespace(session.kube, live["metadata"]["name"])
    return listing.of_crd(session.kube, live) if objects.is_crd(live) else Listing()


def obstacle(session: Session, live: Data, may_go: Judge) -> str | None:
    """Why an object has to stay, for the sake of what it holds."""
    inside = contents(session, live)
    session.ownership.learn(inside.items)
    is_whole = session.is_own_namespace(live)
    staying = [
        one
        for one in inside.items
        if not (is_whole or dependents.is_kept_by_kubernetes(one) or dig(one, "metadata.deletionTimestamp"))
        and not (may_go(one) and (is_container(live) or dependents.is_controller_made(one)))
    ]
    if staying:
        first = min(staying, key=lambda one: bool(objects.owners(one)))
        return f"it holds {objects.title(first)}" + (f" and {len(staying) - 1} more" if staying[1:] else "")
    if unseen := [] if is_whole else [*inside.failed, *inside.forbidden]:
        return f"it may hold what cannot be listed: {', '.join(unseen[:3])}"
    return None


def _force(session: Session, live: Data) -> None:
    kube = session.kube
    with suppress(ApiError):  # the wait goes on, and names what remains
        if dig(live, "metadata.finalizers"):
            kube.amend(live, {"finalizers": None})
        if objects.is_a(live, "", "Namespace"):  # its controller takes five seconds to find that it is empty
            if inside := contents(session, live).items:
                for item in inside:
                    kube.delete(item, at_once=True)
                    _force(session, item)
            elif kube.refresh(live):
                kube.request("DELETE", kube.path("v1", "Event", live["metadata"]["name"]))
                kube.request("PUT", f"{kube.path_of(live)}/finalize", live | {"spec": {"finalizers": []}})


def _wait_until_gone(session: Session, going: list[Data], by_force: bool) -> None:
    began = time.monotonic()

    def gone() -> None:
        is_late = time.monotonic() - began > _FINALIZER_SECONDS
        for item in going if by_force else []:
            if (is_late or objects.is_a(item, "", "Namespace")) and (live := session.kube.refresh(item)):
                _force(session, live)
        while going and not (live := session.kube.refresh(going[-1])):
            going.pop()
        if going:
            finalizers = ", ".join(dig(live, "metadata.finalizers", []))
            raise Pending(f"{objects.title(live)} remains" + (finalizers and f", held by {finalizers}"))

    session.wait("what is deleted to go", gone, interval=0.05)


def delete(
    session: Session, items: list[Data], may_go: Judge | None = None, at_once: bool = False, by_force: bool = False
) -> list[Spared]:
    """Deletes the very objects that were read, in an order that lets finalizers finish. Returns what had to stay.

    Only what is ours may go, unless the caller has the user's word for more. With `by_force` it has that for all.
    """
    judge = (lambda _: True) if by_force else may_go or session.owns
    spared, refused = list[Spared](), list[Data]()

    def send(item: Data) -> None:
        if not by_force and (reason := obstacle(session, item, judge)):
            return spared.append(Spared(item, reason))
        if objects.is_a(item, "apps", "StatefulSet") and session.owns(item) and not by_force:
            dependents.claim_volumes(session, item)
        session.kube.delete(item, at_once)
        sent.append(item)

    def insist() -> None:
        while refused:
            try:
                send(refused[-1])
            except ApiError as error:
                raise Pending("", refusal(ApiError(error.code, f"{objects.title(refused[-1])}: {error}"))) from None
            refused.pop()

    going = session.wait("the API server", lambda: list(filter(judge, items)))
    # A pod goes after its owner, which would make it again.
    going.sort(key=lambda one: (-order.rank(one), one["kind"] == "Pod"))
    for rank, batch in groupby(going, order.rank):
        sent: list[Data] = []
        if rank < order.WEBHOOKS:
            session.wait("a deletion to be accepted", insist)
        for item in batch:
            try:
                send(item)
            except ApiError:  # a webhook may protect an object for as long as it is installed
                refused.append(item)
        _wait_until_gone(session, sent, by_force)
    sent = []
    session.wait("a deletion to be accepted", insist)
    _wait_until_gone(session, sent, by_force)
    return spared
