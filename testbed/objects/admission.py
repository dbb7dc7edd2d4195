"""Refuses early what we may not do in an existing cluster. What is somebody else's is asked again at each write."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

from testbed.clients import helm
from testbed.clients.kube import Kube
from testbed.core import labels, objects
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError, Refusal
from testbed.objects import inheritance, inventory
from testbed.objects.session import Session

_VERBS = ("get", "list", "create", "patch", "update", "delete")
_MOST_NAMED = 12


def _needs(kube: Kube, items: list[Data], existing: set[str]) -> set[tuple[str, str, str, str]]:
    """Each verb, group, resource and namespace. A kind that is not served yet is known from its CRD."""
    coming = {
        (crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd["spec"]["names"]["plural"]
        for crd in items
        if objects.is_crd(crd)
    }
    needs = set()
    for item in (item for item in items if objects.key(item) not in existing):
        group, place = objects.group(item), dig(item, "metadata.namespace", "")
        try:
            resource = (
                coming.get((group, item["kind"])) or kube.path(item["apiVersion"], item["kind"]).rpartition("/")[2]
            )
        except ApiError:
            continue
        needs |= {(verb, group, resource, place) for verb in _VERBS}
        needs |= {("list", "", "pods", place)} if objects.is_workload(item) else set()
    return needs


def denied(kube: Kube, need: tuple[str, str, str, str]) -> str | None:
    attributes = dict(zip(("verb", "group", "resource", "namespace"), need, strict=True))
    review = kube.request(
        "POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", {"spec": {"resourceAttributes": attributes}}
    )
    verb, group, resource, place = need
    return (
        None if review["status"]["allowed"] else f"{verb} {f'{resource}.{group}'.rstrip('.')}{place and f' in {place}'}"
    )


def _refuse(what: str, things: list[str], fix: str) -> None:
    if things:
        more = f"\n  and {len(things) - _MOST_NAMED} more" if things[_MOST_NAMED:] else ""
        raise Refusal(what + "".join(f"\n  {thing}" for thing in things[:_MOST_NAMED]) + f"{more}\n{fix}")


def admit(session: Session, items: list[Data], releases: list[helm.Release]) -> None:
    kube = session.kube
    items = deepcopy([{key: item[key] for key in item if key != "spec" or objects.is_crd(item)} for item in items])
    kube.scope(items)
    off_limits = [
        one for one in items if dig(one, "metadata.namespace") == "kube-system" or objects.is_a(one, "", "Node")
    ]
    _refuse(
        "In an existing cluster testbed changes no node and nothing in kube-system:",
        list(map(objects.title, off_limits)),
        "Leave these out.",
    )

    namespaces = [item for item in items if objects.is_a(item, "", "Namespace") and not objects.hooks(item)]
    used_as_they_are = {objects.key(item) for item in namespaces if kube.find(item)}
    secrets = [objects.make("v1", "Secret", "", release.namespace) for release in releases]
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda need: denied(kube, need), sorted(_needs(kube, items + secrets, used_as_they_are)))
        _refuse(
            "This context's user may not:",
            list(filter(None, answers)),
            "Ask for these permissions, or use another context.",
        )

    if known := session.environment.record.inheritance:
        for item in inheritance.find(session, known):
            session.ownership.assume(item)
    unmarked = {key for held in inventory.of_all(session.environment) for key in held.unmarked_hooks}
    taken = [str(one) for one in releases if (found := one.revisions(kube)) and not session.owns(found[-1])]
    wanted = [one for one in items if objects.key(one) not in used_as_they_are | unmarked]
    for live in inventory.live(kube, inventory.entries(wanted)).values():
        if not (session.owns(live) or labels.annotation(live, labels.LEFT)):
            taken.append(objects.title(live))
    _refuse(
        "These exist, and are not this stack's:",
        taken,
        "testbed takes over nothing. Remove them, or leave them out of the stack.",
    )
