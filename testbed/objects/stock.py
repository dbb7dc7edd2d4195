"""What Kubernetes came with, such as CoreDNS and the storage class. `reset` puts it back from copies."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from testbed.core import objects
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError
from testbed.objects import dependents
from testbed.objects.session import Session

_KINDS = {
    "v1": "Namespace ServiceAccount ConfigMap Service",
    "rbac.authorization.k8s.io/v1": "ClusterRole ClusterRoleBinding Role RoleBinding",
    "storage.k8s.io/v1": "StorageClass",
    "scheduling.k8s.io/v1": "PriorityClass",
    "apps/v1": "Deployment DaemonSet",
}
_PLACES = ("", "default", "kube-system", "kube-public", "local-path-storage")
_KUBERNETES = re.compile(r"kube-.*|k3s.*|deploy@.*|clusterrole-aggregation-controller")


def live(session: Session) -> dict[str, Data]:
    kinds = [(version, kind) for version, names in _KINDS.items() for kind in names.split()]
    with ThreadPoolExecutor(4) as pool:
        items = [item for listed in pool.map(lambda kind: session.kube.all(*kind), kinds) for item in listed]
    return {
        objects.key(item): item
        for item in items
        if dig(item, "metadata.namespace", "") in _PLACES
        and not (objects.owners(item) or dependents.comes_with_namespace(item) or session.owns(item))
    }


def writes(item: Data) -> set[tuple[str, str]]:
    """Who last wrote to it, and when."""
    entries = dig(item, "metadata.managedFields", [])
    return {(one["manager"], one.get("time", "")) for one in entries if not one.get("subresource")}


def is_kubernetes_own(item: Data) -> bool:
    """kind applies its network and storage plugins with kubectl."""
    is_kinds = re.search("kindnet|local-path|^(standard|default)$", item["metadata"]["name"])
    return bool(is_kinds) or any(_KUBERNETES.fullmatch(manager) or manager == "kubeadm" for manager, _ in writes(item))


def _content(item: Data) -> Data:
    metadata = {key: one for key, one in item["metadata"].items() if key in ("name", "namespace", "labels")}
    annotations = dict(dig(item, "metadata.annotations", {}))
    annotations.pop("deployment.kubernetes.io/revision", None)
    computed = ("status", "rules") if "aggregationRule" in item else ("status",)
    body = {key: one for key, one in item.items() if key not in computed}
    return body | {"metadata": metadata | {"annotations": annotations}}


def restore(session: Session, copies: dict[str, Data]) -> Iterator[Data]:
    """Gives each object that it has put back. What only Kubernetes itself has changed stays."""
    kube, found = session.kube, live(session)
    for key, copy in copies.items():
        if now := found.get(key) or kube.find(copy):
            writers = [manager for manager, _ in writes(now) - writes(copy)]
            if _content(now) == _content(copy) or (writers and all(map(_KUBERNETES.fullmatch, writers))):
                continue
            (wanted := _content(copy))["metadata"] |= {
                name: now["metadata"][name] for name in ("uid", "resourceVersion")
            }
            try:
                yield kube.replace(wanted)
                continue
            except ApiError as error:
                if error.code != 422 or objects.is_a(now, "", "Namespace"):
                    raise
            kube.delete(now)  # a field that cannot change differs
        yield kube.create(_content(copy))
