"""The one routine that applies. It does as a repeated `kubectl apply` would, and puts back what was edited by hand."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

from testbed.core import edits, labels, objects, pods, status
from testbed.core.data import Data, dig, digest, merged
from testbed.core.errors import ApiError, Failure
from testbed.core.order import rank
from testbed.core.pending import Pending, is_late, refusal
from testbed.core.pods import Trouble
from testbed.objects import drift, inventory
from testbed.objects.delete import contents, delete, is_container
from testbed.objects.session import Session
from testbed.state.records import Entry, Inventory


def digests(items: list[Data]) -> dict[str, str]:
    """Each object's, by key. What runs once has changed when something that it reads has."""
    own = {objects.key(item): digest(objects.body(item)) for item in items}
    for item in filter(objects.runs_once, items):
        read = [own.get(f"/{kind}/{item['metadata']['namespace']}/{name}") for kind, name in sorted(pods.reads(item))]
        own[objects.key(item)] = digest(objects.body(item), read)
    return own


def has_failed(live: Data) -> bool:
    return objects.runs_once(live) and (status.holds(live, "Failed") or dig(live, "status.phase") == "Failed")


def is_immutable(session: Session, item: Data, error: ApiError) -> bool:
    """Whether the API server refuses the change, though it would take the object as a new one."""
    return (error.code == 422 or "immutable" in str(error)) and session.kube.could_create(item)


def _holds_data(session: Session, live: Data) -> bool:
    is_volume = objects.is_a(live, "", "PersistentVolume", "PersistentVolumeClaim")
    takes_claims = dig(live, "spec.persistentVolumeClaimRetentionPolicy.whenDeleted") == "Delete"
    return is_volume or is_container(live) or takes_claims or bool(contents(session, live).items)


def make_way(session: Session, live: Data) -> None:
    """Deletes an object that is about to be made again."""
    if _holds_data(session, live):
        raise Failure(
            f"{objects.title(live)} cannot take this change, and replacing it would lose what it holds. "
            "Delete it yourself, or take the change back."
        )
    delete(session, [live])


def taken(live: Data) -> Failure:
    return Failure(
        f"{objects.title(live)} exists, and is not this stack's. testbed takes over nothing. "
        "Remove it, or leave it out of the stack."
    )


def take_if_left(session: Session, live: Data) -> None:
    """A Namespace or a CRD that testbed had to leave is there for the next stack."""
    if is_container(live) and labels.annotation(live, labels.LEFT):
        session.ownership.claim(live)


def onto(live: Data, item: Data) -> Data:
    """With its UID, an apply changes the very object that was read, and makes none."""
    return merged(item, {"metadata": {"uid": live["metadata"]["uid"]}})


def create(session: Session, item: Data) -> Data:
    made = session.kube.create(session.marked(item := objects.without_ttl(item)))
    if objects.is_crd(item):  # each write of one takes the API server up to a second, so the rest waits for a change
        return made
    return session.kube.amend(made, {"managedFields": edits.as_applied(made, item)}) or made


def _count_as_applied(session: Session, crd: Data) -> None:
    if not edits.was_applied(crd) and (whole := session.kube.refresh(crd)):
        session.kube.amend(whole, {"managedFields": edits.as_applied(whole, whole)})


def _mend(session: Session, item: Data, entry: Entry, seen: Data) -> None:
    """Leaves alone what controllers own, such as an injected CA or an autoscaler's replicas."""
    if not (live := session.kube.refresh(seen)):
        return
    try:
        mended = session.kube.replace(edits.undone(live, objects.body(item), entry))
    except ApiError as error:
        if not is_immutable(session, item, error):
            raise
        if entry.is_adopted or _holds_data(session, live):
            return session.say(f"note: {objects.title(live)} stays as it was edited: only deleting it would undo that.")
        return make_way(session, live)
    session.kube.amend(mended, {"managedFields": edits.as_applied(mended, item)})


def _trouble(session: Session, held: Inventory, error: ApiError) -> Trouble:
    """What is refused now may be accepted once the part's own pods run, so their trouble is what counts."""
    own = inventory.pods(session.kube, [held]) if error.code else []
    is_starting = any(not status.holds(pod, "Ready") and dig(pod, "status.phase") != "Succeeded" for pod in own)
    if is_starting and (is_late(error) or error.code == 404):
        found = pods.worst(session.kube.logs, own)
        return Trouble(f"{error}. {found.reason}", found.patience) if found else Trouble(str(error))
    return refusal(error)


def _update(session: Session, item: Data, entry: Entry, is_changed: bool, live: Data) -> Data | None:
    """Returns the object as it then is, unless it needed no apply."""
    is_ours = not entry.is_adopted
    if is_ours and not labels.carries(live, session.ownership.id):  # an edit has dropped the label
        session.ownership.claim(live)
    # A fake node's size is part of its status, which is written only when it is made.
    starts_over = (
        is_changed and entry.digest is not None and (objects.runs_once(item) or objects.is_a(item, "", "Node"))
    )
    if is_ours and (starts_over or has_failed(live)):
        make_way(session, live)
        return create(session, item)
    has_drifted = drift.change(entry, live)
    if is_ours and objects.is_crd(item) and (is_changed or has_drifted):
        _count_as_applied(session, live)
    if (is_ours or not is_changed) and has_drifted:
        _mend(session, item, entry, live)
        if not session.kube.refresh(live):
            return create(session, item)
    if not is_changed:
        return None
    try:
        return session.kube.apply(onto(live, item))
    except ApiError as error:
        if not (is_ours and is_immutable(session, item, error)):
            raise
    make_way(session, live)
    return create(session, item)


def _put(session: Session, item: Data, entry: Entry, wanted: str, live: Data | None) -> None:
    """In our own cluster a part may add to what is not ours, such as CoreDNS. That never makes it ours."""
    if live and live["metadata"].get("deletionTimestamp"):
        if session.kube.find(item):
            raise ApiError(503, "it is still being deleted")
        live = None
    if live:
        take_if_left(session, live)
        if is_adopted := not session.owns(live):
            entry.uid = ""
        entry.is_adopted = is_adopted
        if is_adopted and session.is_shared:
            if objects.is_a(item, "", "Namespace"):  # it is used as it is
                entry.digest = None
                return
            raise taken(live)
        made = _update(session, item, entry, entry.digest != wanted, live)
    else:
        made = None if entry.may_vanish and entry.digest == wanted else create(session, item)
    if made:
        entry.digest, entry.is_adopted, entry.may_vanish = wanted, not session.owns(made), False
        entry.uid = "" if entry.is_adopted else made["metadata"]["uid"]
        inventory.settle(entry, made)


def _established(session: Session, names: set[str]) -> None:
    for name in sorted(names):
        crd = session.kube.get("apiextensions.k8s.io/v1", "CustomResourceDefinition", name)
        if not status.holds(crd, "Established"):
            raise Pending(f"{name} is not established. {status.condition(crd, 'NamesAccepted').get('message', '')}")
        names.remove(name)


def apply(session: Session, held: Inventory, items: list[Data], wanted: dict[str, str], by_helm: bool = False) -> None:
    """Each round tries all that is left, so nothing waits for an object that comes after it."""
    entries = {objects.key(item): inventory.declare(held, item, by_helm) for item in items}
    held.is_settled = False
    inventory.save(session.environment, held)
    left = sorted(items, key=rank)

    def attempt(found: dict[str, Data], item: Data) -> ApiError | None:
        key = objects.key(item)
        try:
            _put(session, item, entries[key], wanted[key], found.get(key))
        except ApiError as error:
            return ApiError(error.code, f"{objects.title(item)}: {error}")
        return None

    def one_round() -> None:
        refused: list[tuple[Data, ApiError]] = []
        for _, same_rank in groupby(left, rank):
            batch = list(same_rank)
            # Not all at the start: a custom kind cannot be listed while its conversion webhook is down.
            found = inventory.live(session.kube, {key: entries[key] for key in map(objects.key, batch)})
            errors = list(pool.map(partial(attempt, found), batch))
            refused += [(item, error) for item, error in zip(batch, errors, strict=True) if error]
            made = [item for item, error in zip(batch, errors, strict=True) if not error and objects.is_crd(item)]
            new = {crd["metadata"]["name"] for crd in made if objects.key(crd) not in found}
            session.wait("CRDs", partial(_established, session, new))
        left[:] = [item for item, _ in refused]
        if refused:
            errors_by_code = {error.code: error for _, error in refused}
            troubles = [_trouble(session, held, error) for error in errors_by_code.values()]
            raise Pending("", max(troubles, key=lambda trouble: trouble.patience or float("inf")))

    try:
        session.wait("the API server", lambda: session.ownership)  # once, before the threads share it
        with ThreadPoolExecutor(4) as pool:
            session.wait("its objects to be accepted", one_round)
    finally:
        inventory.save(session.environment, held)
