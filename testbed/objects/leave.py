"""Takes all that is ours out of an existing cluster. It goes by the ID, so it needs no inventory."""

from contextlib import suppress

from testbed.clients import helm
from testbed.core import labels, objects, order
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError, Failure
from testbed.objects import dependents, inheritance, inventory, listing, releases
from testbed.objects.delete import Spared, delete, is_container, obstacle
from testbed.objects.session import Session
from testbed.state.records import Inventory

# A controller may make one more thing as it goes.
_ROUNDS = 5


def _containers_of(session: Session, item: Data) -> set[str]:
    """The keys of its Namespace and of its CRD."""
    plural = session.kube.path(item["apiVersion"], item["kind"]).rpartition("/")[2]
    crd = f"apiextensions.k8s.io/CustomResourceDefinition//{plural}.{objects.group(item)}"
    return {f"/Namespace//{dig(item, 'metadata.namespace', '')}", crd}


class Departure:
    """With `purge`, the user has agreed to lose all that our Namespaces and CRDs hold."""

    def __init__(self, session: Session, purge: bool, left_before: list[Data]) -> None:
        self._session, self._purge = session, purge
        self._held = inventory.of_all(session.environment)
        # The containers that this stack uses. If testbed has left one, the last stack out removes it.
        self._used = {*inventory.everything(self._held), *map(objects.key, left_before)}
        self._doomed = set[str]()
        self._unlisted = list[str]()

    def _may_go(self, live: Data) -> bool:
        is_left = labels.annotation(live, labels.LEFT) and objects.key(live) in self._used
        return bool(is_left or self._session.owns(live) or self._doomed & _containers_of(self._session, live))

    def _survey(self, may_write: bool) -> list[Data]:
        session = self._session
        found = listing.of_cluster(session.kube, {*inventory.namespaces(self._held), session.namespace, "kube-public"})
        items, self._unlisted = found.items, found.failed
        session.ownership.learn(items)
        for item in dependents.among(session, items):
            session.ownership.claim(item) if may_write else session.ownership.assume(item)
        self._used |= {key for one in items if session.owns(one) for key in _containers_of(session, one)}
        self._doomed |= {
            objects.key(one)
            for one in items
            if is_container(one) and (session.is_own_namespace(one) or (self._purge and self._may_go(one)))
        }
        return [
            one
            for one in items
            if self._may_go(one) and (session.owns(one) or not dependents.is_kept_by_kubernetes(one))
        ]

    def foresee(self) -> list[Data]:
        """What would go. Nothing is changed."""
        session = self._session
        if known := session.environment.record.inheritance:
            for item in inheritance.find(session, known):
                session.ownership.assume(item)
        return [one for one in self._survey(may_write=False) if not obstacle(session, one, self._may_go)]

    def _is_deletable(self, item: Data) -> bool:
        """A webhook may protect an object for as long as it is installed."""
        try:
            self._session.kube.request("DELETE", f"{self._session.kube.path_of(item)}?dryRun=All")
        except ApiError:
            return False
        return True

    def leave(self) -> list[Spared]:
        """Returns what had to stay, which is marked as left by testbed."""
        session, spared = self._session, dict[str, Spared]()
        inheritance.claim(session)
        for held in self._held:
            releases.claim_hooks(session, held)
        for _ in range(_ROUNDS):
            going = session.wait("a listing of the cluster", lambda: self._survey(may_write=True))
            if all(one["metadata"]["uid"] in spared for one in going):
                break
            custom = [one for one in going if order.rank(one) == order.CUSTOM and self._is_deletable(one)]
            delete(session, custom, self._may_go)
            for release in {helm.Release.of_revision(one) for one in going if labels.is_revision(one)}:
                with suppress(Failure):  # its delete hooks have had their chance, and its objects carry the ID
                    releases.uninstall(session, release, Inventory(), set())
            spared = {one.container["metadata"]["uid"]: one for one in delete(session, going, self._may_go)}
        else:
            titles = [objects.title(one) for one in going if one["metadata"]["uid"] not in spared]
            raise Failure(f"These come back: {', '.join(titles[:10])}. Stop what makes them, and try again.")
        for kind in self._unlisted:
            session.say(
                f"note: Objects of {session.environment.stack} may be left among {kind}, which cannot be listed."
            )
        for one in (one for one in spared.values() if session.owns(one.container)):
            session.kube.amend(one.container, {"annotations": {labels.LEFT: session.environment.stack}})
        return list(spared.values())
