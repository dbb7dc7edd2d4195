"""Removes what a part had and no part declares now."""

from testbed.clients import helm
from testbed.core import objects, order
from testbed.objects import inventory, releases
from testbed.objects.delete import delete
from testbed.objects.session import Session


def prune(session: Session, part: str) -> None:
    environment, kube = session.environment, session.kube
    held, declared = inventory.of(environment, part), environment.record.parts
    is_removed = declared is not None and part not in declared
    staying = [one for one in inventory.of_all(environment) if declared is None or one.part in declared]
    releases.claim_hooks(session, held)

    had = held.former | (held.objects if is_removed else {})
    needed = {key for one in staying for key in one.objects | one.hooks}
    needed |= {key for key, entry in had.items() if entry.outlives_part}
    found = session.wait("the API server", lambda: inventory.live(kube, {key: had[key] for key in set(had) - needed}))

    # Custom objects go while their controller can still run their finalizers.
    delete(session, [one for one in found.values() if order.rank(one) == order.CUSTOM])
    in_use = {helm.Release(one.release.name, one.release.namespace) for one in staying}
    for entry in (one for one in [*held.former_releases, held.release] if one.name):
        if (release := helm.Release(entry.name, entry.namespace)) not in in_use:
            releases.uninstall(session, release, held, needed)
    hooks = inventory.live(kube, {key: held.hooks[key] for key in set(held.hooks) - needed})
    rest = [one for one in (found | hooks).values() if not objects.is_a(one, "", "Namespace")]
    for spared in delete(session, rest):
        session.say(f"note: {spared}")
    held.former, held.former_releases = {}, []
    inventory.forget(environment, held) if is_removed else inventory.save(environment, held)
