"""Kubernetes objects as plain data."""

from collections.abc import Iterable, Iterator
from typing import Any

from testbed.core import kinds
from testbed.core.data import Data, dig, merged, walk

# The file that an object came from. It travels beside the object's own fields and never reaches a cluster.
ORIGIN = "$origin"

_WORKLOADS = {
    "": ("Pod", "ReplicationController"),
    "apps": ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"),
    "batch": ("Job", "CronJob"),
}
FAKE_NODE = "kwok.x-k8s.io/node"
GPU = "nvidia.com/gpu"
# The name of NVIDIA's DRA driver, and of its class.
DRA_DRIVER = "gpu.nvidia.com"
TTL = "testbed/ttl-seconds"


def make(api_version: str, kind: str, name: str, namespace: str = "", **fields: Any) -> Data:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name: str, labels: dict[str, str] | None = None) -> Data:
    return make("v1", "Namespace", name, metadata={"labels": labels} if labels else {})


def body(item: Data) -> Data:
    return {key: value for key, value in item.items() if key != ORIGIN}


def title(item: Data) -> str:
    place = dig(item, "metadata.namespace")
    return f"{item['kind']} {place + '/' if place else ''}{item['metadata']['name']}"


def group(item: Data) -> str:
    return str(item["apiVersion"].rpartition("/")[0])


def key(item: Data) -> str:
    """What an object is, whatever its API version and whoever declares it."""
    return "/".join([group(item), item["kind"], dig(item, "metadata.namespace", ""), item["metadata"]["name"]])


def named_by(key: str, api_version: str) -> Data:
    _, kind, place, name = key.split("/", 3)
    return make(api_version, kind, name, place)


def is_a(item: Data, api_group: str, *names: str) -> bool:
    return item["kind"] in names and group(item) == api_group


def is_crd(item: Data) -> bool:
    return is_a(item, "apiextensions.k8s.io", "CustomResourceDefinition")


def is_workload(item: Data) -> bool:
    """Whether Kubernetes itself runs pods for it."""
    return item["kind"] in _WORKLOADS.get(group(item), ())


def runs_once(item: Data) -> bool:
    return is_a(item, "batch", "Job") or is_a(item, "", "Pod")


def may_vanish(item: Data) -> bool:
    return is_a(item, "batch", "Job") and dig(item, "spec.ttlSecondsAfterFinished") is not None


def without_ttl(item: Data) -> Data:
    """A Job gets its TTL only once it has been seen to succeed, or it could fail and go unseen."""
    if not may_vanish(item) or hooks(item):
        return item
    spec = dict(item["spec"])
    return merged(item, {"metadata": {"annotations": {TTL: str(spec.pop("ttlSecondsAfterFinished"))}}}) | {"spec": spec}


def owners(item: Data) -> set[str]:
    """Their UIDs."""
    return {one["uid"] for one in dig(item, "metadata.ownerReferences", [])}


def is_custom(item: Data) -> bool:
    return "." in group(item) and group(item) not in kinds.GROUPS


def of_kind(items: Iterable[Data], *names: str) -> list[Data]:
    """The name of a built-in kind means that kind alone: a `Job` is not Volcano's."""
    return [item for item in items if item["kind"] in names and not (item["kind"] in kinds.NAMES and is_custom(item))]


def defined_by(items: Iterable[Data]) -> list[str]:
    """The kinds that the CRDs among some objects serve, each as GROUP/VERSION/KIND."""
    return [
        f"{dig(crd, 'spec.group')}/{dig(version, 'name')}/{dig(crd, 'spec.names.kind')}"
        for crd in filter(is_crd, items)
        for version in dig(crd, "spec.versions", [])
        if dig(version, "served")
    ]


def place_in(items: list[Data], default: str, others: Iterable[Data] = ()) -> list[Data]:
    """Gives a namespace to the objects that need one. Their CRDs may be among `others`; if not, a step asks later."""
    namespaced = kinds.NAMESPACED | {
        (dig(crd, "spec.group"), dig(crd, "spec.names.kind")): dig(crd, "spec.scope") != "Cluster"
        for crd in filter(is_crd, [*others, *items])
    }
    for item in items:
        if namespaced.get((group(item), item["kind"]), True):
            item["metadata"].setdefault("namespace", default)
        else:
            item["metadata"].pop("namespace", None)
    return items


def hooks(item: Data) -> str:
    """When Helm runs it, if it is a hook."""
    return str(dig(item, "metadata.annotations", {}).get("helm.sh/hook", ""))


def pod_specs(items: Iterable[Data]) -> Iterator[Data]:
    """Every pod spec, however deep a custom resource keeps it."""
    for item in items:
        if not is_crd(item):
            yield from (one for one in walk(item) if isinstance(one, dict) and isinstance(one.get("containers"), list))


def containers(items: Iterable[Data]) -> Iterator[Data]:
    for pod in pod_specs(items):
        for listed in (pod.get("initContainers"), pod["containers"]):
            yield from (one for one in (listed if isinstance(listed, list) else []) if isinstance(one, dict))


def images(items: Iterable[Data]) -> list[str]:
    return sorted({str(container["image"]) for container in containers(items) if container.get("image")})
