"""Gives the ID to what an older release made. It marked only objects in an existing cluster, and by a name."""

from testbed.clients import helm
from testbed.core import edits, labels, objects
from testbed.core.data import Data
from testbed.objects import delete, inventory, listing
from testbed.objects.session import Session
from testbed.state.records import Inheritance

_OLD_ORIGINAL = "testbed/object"


def _is_unlisted(live: Data) -> bool:
    """Whether it is of a sort that an inventory does not list, or no longer."""
    is_kept = labels.annotation(live, "helm.sh/resource-policy") == "keep"
    is_outputs = objects.key(live) == "/ConfigMap/kube-public/testbed"
    return delete.is_container(live) or is_kept or is_outputs or bool(labels.annotation(live, labels.PROOF))


def find(session: Session, known: Inheritance) -> list[Data]:
    """Another machine's stack may have the same old mark, so the inventory decides wherever it can."""
    name, held = session.environment.cluster, inventory.of_all(session.environment)
    entries = {key: entry for one in held for key, entry in (one.former | one.objects).items()}
    items = listing.of_cluster(session.kube, inventory.namespaces(held)).items
    titles = set(known.titles)
    recorded = {helm.Release(one.name, one.namespace) for each in held for one in [each.release, *each.former_releases]}

    def is_made(live: Data) -> bool:
        if (entry := entries.get(objects.key(live))) and entry.uid:
            return entry.uid == live["metadata"]["uid"] and not entry.is_adopted
        if labels.carries(live, name, _OLD_ORIGINAL) and labels.is_revision(live):
            return not held or helm.Release.of_revision(live) in recorded
        if labels.carries(live, name, _OLD_ORIGINAL):
            return not held or bool(entry) or _is_unlisted(live)
        if session.is_shared:
            return False
        is_applied = edits.is_ours(live) and bool(
            labels.annotation(live, labels.PROOF) or (entry and not entry.is_adopted)
        )
        is_listed = objects.title(live) in titles or (known.is_format_1 and objects.runs_once(live))  # it listed no Job
        return is_applied or (is_listed and edits.may_be_ours(live))

    found = {objects.key(one): one for one in items if is_made(one)}
    releases = {helm.Release.of_revision(one) for one in found.values() if labels.is_revision(one)}
    releases |= {helm.Release.of_object(one) for one in found.values() if known.is_format_1}
    charted, hooks = set[str](), set[str]()
    for secret in (one for one in items if labels.is_revision(one) and helm.Release.of_revision(one) in releases):
        found[objects.key(secret)] = secret
        revision = helm.Revision.read(session.kube, secret)
        charted |= set(map(objects.key, revision.objects))
        hooks |= set(map(objects.key, revision.hooks))
    for item in items:
        key = objects.key(item)
        is_charted = (
            key in charted and helm.Release.of_object(item) in releases and not (key in entries and entries[key].uid)
        )
        if is_charted or (key in hooks and objects.hooks(item)):
            found[key] = item
    return list(found.values())


def claim(session: Session) -> None:
    if not (known := session.environment.record.inheritance):
        return
    # A release goes last: until it is marked, the next attempt still finds its objects through it.
    for item in sorted(find(session, known), key=labels.is_revision):
        session.ownership.claim(item)
    with session.environment.changing() as record:
        record.inheritance = None
