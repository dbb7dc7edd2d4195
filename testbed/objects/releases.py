"""A part's Helm release. Helm writes and deletes by name, so the rule is asked first, of all that it would touch."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress

from testbed.clients import helm
from testbed.core import labels, objects, patching, pods, status
from testbed.core.data import Data, digest
from testbed.core.errors import ApiError, Failure
from testbed.core.pending import Pending
from testbed.core.pods import Trouble
from testbed.objects import apply, dependents, drift, inventory
from testbed.objects.delete import delete, is_container, obstacle
from testbed.objects.session import Session
from testbed.state.records import Inventory, ReleaseEntry


def _usable(session: Session, release: helm.Release) -> list[Data]:
    """Its revisions, less those of an operation that was cut off. We hold the stack, so none is under way."""
    revisions = release.revisions(session.kube)
    if revisions and not session.owns(revisions[-1]):
        raise Failure(f"{release} exists, and is not this stack's. Uninstall it, or give the add-on another name.")
    # One that never got installed starts over, or its install hooks would never run.
    was_installed = any(helm.state(one) in ("deployed", "superseded") for one in revisions)
    usable = [one for one in revisions if was_installed and not helm.state(one).startswith(("pending", "uninstall"))]
    delete(session, [one for one in revisions if one not in usable])
    return usable


def _installed(release: helm.Release, revision: helm.Revision) -> list[Data]:
    """Its objects as Helm writes them, but for the ID, which an object gets only by being made."""
    items = list(map(labels.unmarked, revision.objects))
    for item in items:
        item["metadata"] |= {name: (item["metadata"].get(name) or {}) | one for name, one in release.metadata().items()}
    return items


def _running_at(hooks: list[Data], event: str) -> list[Data]:
    return [one for one in hooks if f"-{event}" in objects.hooks(one) and one["metadata"].get("name")]


def _objection(session: Session, live: Data) -> Failure | None:
    """Why Helm must not run a hook of this name: it deletes what it finds there."""
    if not session.owns(live):
        return apply.taken(live)
    reason = obstacle(session, live, session.owns)
    return Failure(f"A hook would delete {objects.title(live)}, and {reason}. Remove that first.") if reason else None


def _expect_hooks(session: Session, held: Inventory, hooks: list[Data]) -> None:
    held.hooks |= inventory.entries(hooks)
    held.unmarked_hooks = list(map(objects.key, hooks))
    if held.part:
        inventory.save(session.environment, held)


def claim_hooks(session: Session, held: Inventory) -> None:
    """Nothing foreign had one of their names when Helm began."""
    for live in inventory.live(session.kube, {key: held.hooks[key] for key in held.unmarked_hooks}).values():
        if objects.hooks(live) and not (session.owns(live) or session.is_another_stacks(live)):
            session.ownership.claim(live)
    if held.unmarked_hooks:
        _expect_hooks(session, held, [])


def _is_immutable(session: Session, item: Data, live: Data) -> bool:
    try:
        session.kube.apply(apply.onto(live, item), dry_run=True)
    except ApiError as error:
        return apply.is_immutable(session, item, error)
    return False


def _refuse_strangers(session: Session, coming: helm.Revision) -> list[tuple[Data, Data]]:
    """Returns each object that exists, as it is declared and as it is."""
    found = inventory.live(session.kube, inventory.entries([*coming.objects, *coming.hooks]))
    for live in (found[key] for key in map(objects.key, coming.hooks) if key in found):
        if objection := _objection(session, live):
            raise objection
    there = [(item, found[objects.key(item)]) for item in coming.objects if objects.key(item) in found]
    for _, live in there:
        apply.take_if_left(session, live)
        if not session.owns(live):
            raise apply.taken(live)
    return there


def _clear_the_way(
    session: Session, release: helm.Release, there: list[tuple[Data, Data]], wanted: dict[str, str]
) -> None:
    """Does for Helm what it will not: it replaces nothing, and adopts nothing."""
    known = inventory.everything(inventory.of_all(session.environment))
    for item, live in there:
        key = objects.key(item)
        if helm.Release.of_object(live) != release:
            session.kube.amend(live, release.metadata())
        is_changed = key not in known or known[key].digest != wanted.get(key)
        if apply.has_failed(live) or (is_changed and (objects.runs_once(item) or _is_immutable(session, item, live))):
            apply.make_way(session, live)


def _hook_trouble(session: Session, rendered: list[Data], old: set[str]) -> Trouble | None:
    """Helm would say only that a hook failed, and only after all its retries."""
    runners = {objects.key(item): item for item in rendered if objects.is_workload(item)}
    found = inventory.live(session.kube, inventory.entries(runners.values()))
    hooks = [one for key, one in found.items() if objects.hooks(runners[key]) and one["metadata"]["uid"] not in old]
    running = [one for one in hooks if not status.holds(one, "Complete")]
    troubles = (pods.trouble(session.kube.logs, pod, restarts=0) for pod in session.kube.pods_of(running))
    if not (trouble := next(filter(None, troubles), None)):
        return None
    # A hook may be retrying because the chart's own controller has not started yet.
    starting = [one for key, one in found.items() if not objects.hooks(runners[key]) and status.shortfall(one)]
    return Trouble(f"a hook failed: {trouble.reason}", None if starting else trouble.patience)


def _run_helm(session: Session, release: helm.Release, chart: Data) -> None:
    hooks = inventory.entries(item for item in chart["rendered"] if objects.hooks(item) and objects.is_workload(item))
    old = {one["metadata"]["uid"] for one in inventory.live(session.kube, hooks).values()}
    arguments = chart, session.environment.kubeconfig, session.timeout, session.ownership.id
    installing, last = ThreadPoolExecutor(1).submit(release.install, *arguments), list[str]()

    def done() -> None:
        is_over = bool(wait([installing], timeout=1).done)
        if is_over and not installing.exception():
            return
        trouble = None
        with suppress(ApiError):
            trouble = _hook_trouble(session, chart["rendered"], old) if hooks else None
        if trouble and not last:
            session.say(f"note: {release.name}: {trouble.reason}".replace("\n", " "))
        last[:] = [trouble.reason] if trouble else last
        if is_over:
            raise Failure("\n".join([f"Cannot install the chart of {release.name}. {installing.exception()}", *last]))
        raise Pending("it is at work", trouble)

    session.wait("Helm", done, interval=0)


def _coming(session: Session, release: helm.Release, chart: Data, event: str) -> helm.Revision:
    """What Helm is about to write. Where strangers work, a chart's `lookup` must hide nothing from the rule."""
    rendered = chart["rendered"]
    coming = helm.Revision(
        {}, [one for one in rendered if not objects.hooks(one)], list(filter(objects.hooks, rendered))
    )
    if session.is_shared:
        arguments = chart, session.environment.kubeconfig, session.timeout, session.ownership.id
        with suppress(Failure):  # it fails on an object that Helm does not know as its own, which is dealt with next
            said = release.install(*arguments, "--dry-run=server", "--output=json")
            coming = helm.Revision.of(session.kube, json.loads(said), release.namespace)
    return helm.Revision({}, coming.objects, _running_at(coming.hooks, event) if chart["has_hooks"] else [])


def install(
    session: Session, held: Inventory, chart: Data, ignored: dict[str, list[str]], is_plain: bool = False
) -> list[Data]:
    """Installs, upgrades, mends, or picks up where it was cut off. Returns the release's objects.

    With `is_plain`, Helm gets no help: it fails wherever a user's `helm upgrade` would.
    """
    kube, release = session.kube, helm.Release(chart["release"], chart["namespace"])
    kube.scope(chart["rendered"], release.namespace)
    expected = [item for item in chart["rendered"] if not objects.hooks(item)]
    wanted, content = (
        apply.digests(expected),
        digest(chart["digest"], chart["values"], chart["built"], expected, *chart["edits"].values()),
    )
    kept = drift.ignored(kube, expected, ignored)
    chart = chart | {
        "edits": {key: [*chart["edits"].get(key, []), *kept.get(key, [])] for key in chart["edits"] | kept}
    }
    session.wait("its hooks", lambda: claim_hooks(session, held))
    secrets = session.wait("Helm's records", lambda: _usable(session, release))
    is_deployed = bool(secrets) and helm.state(secrets[-1]) == "deployed"
    is_as_installed = is_deployed and held.release.revision in ("", secrets[-1]["metadata"]["uid"])
    is_current = is_as_installed and held.release.digest == content

    last = [
        (one, helm.Revision.read(kube, one)) for one in secrets if one is secrets[-1] or helm.state(one) == "deployed"
    ]
    before = [item for _, revision in last for item in _installed(release, revision)]
    for item in (item for item in before if objects.key(item) not in held.objects):
        inventory.declare(held, item, by_helm=True)
    if is_deployed and not is_plain:  # what Helm itself made is the truth, with all that the chart drew at random
        staying = [one for one in before if is_current or (objects.key(one) in wanted and not objects.runs_once(one))]
        for item in staying:
            patching.apply(item, kept.get(objects.key(item), []))
            entry = inventory.declare(held, item, by_helm=True)
            entry.digest = wanted.get(objects.key(item), "") if entry.digest is None else entry.digest
        known = {key: held.objects[key].digest or "" for key in map(objects.key, staying)}
        apply.apply(session, held, staying, known, by_helm=True)
        if is_current:
            held.release.revision = secrets[-1]["metadata"]["uid"]
            return before

    coming = _coming(session, release, chart, "upgrade" if secrets else "install")
    there = _refuse_strangers(session, coming)
    if not is_plain:
        _clear_the_way(session, release, there, wanted)
    for item in coming.objects:
        inventory.declare(held, item, by_helm=True)
    held.release, held.is_settled = ReleaseEntry(release.name, release.namespace), False
    _expect_hooks(session, held, coming.hooks)
    for secret, revision in last:  # what the chart has dropped is pruned later, unless another part has taken it
        dropped = set(map(objects.key, revision.objects)) - set(map(objects.key, coming.objects))
        if is_plain:
            found = inventory.live(kube, {key: held.objects[key] for key in dropped})
            dropped = {
                key
                for key, live in found.items()
                if not session.owns(live) or (session.is_shared and _objection(session, live))
            }
        revision.withhold(kube, secret, dropped)
    try:
        _run_helm(session, release, chart)
    finally:
        with suppress(ApiError):  # then the next step does it
            claim_hooks(session, held)
    made = _installed(release, helm.Revision.read(kube, newest := release.revisions(kube)[-1]))
    for item in made:
        entry = inventory.declare(held, item, by_helm=True)
        entry.digest, entry.uid, entry.fields, entry.is_adopted = wanted.get(objects.key(item), ""), "", {}, False
        entry.may_vanish = False
    held.release.digest, held.release.revision = content, newest["metadata"]["uid"]
    return made


def uninstall(session: Session, release: helm.Release, held: Inventory, needed: set[str]) -> None:
    """Helm runs its delete hooks, and deletes what is ours, is not `needed` and holds nothing else."""
    kube = session.kube
    if not (secrets := release.revisions(kube)) or not session.owns(secrets[-1]):
        return
    revision = helm.Revision.read(kube, secrets[-1])
    hooks = _running_at(revision.hooks, "delete")
    found = inventory.live(kube, inventory.entries([*revision.objects, *hooks]))
    withheld = needed | {key for key, live in found.items() if is_container(live) or _objection(session, live)}
    withheld |= {objects.key(one) for one in revision.objects if objects.key(one) not in found}
    revision.withhold(kube, secrets[-1], withheld)
    for live in (one for one in found.values() if objects.is_a(one, "apps", "StatefulSet") and session.owns(one)):
        dependents.claim_volumes(session, live)
    if helm.state(secrets[-1]) != "uninstalled":
        _expect_hooks(session, held, [one for one in hooks if objects.key(one) not in withheld])
        try:
            release.uninstall(session.environment.kubeconfig, session.timeout)
        finally:
            claim_hooks(session, held)
    delete(session, secrets)
