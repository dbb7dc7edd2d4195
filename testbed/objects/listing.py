"""All that a cluster or a namespace holds, as metadata. A list that fails never counts as an empty one."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from testbed.core import objects
from testbed.core.data import Data
from testbed.core.errors import ApiError

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

# Kubernetes keeps these for itself, and clears them up.
_BOOKKEEPING = ("Event", "IPAddress", "CertificateSigningRequest", "CSINode")


@dataclass
class Listing:
    items: list[Data] = field(default_factory=list)
    # The kinds that this user may not list, and those whose own server does not answer, each with the reason.
    forbidden: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def _gather(kube: "Kube", kinds: list[tuple[str, Data]], namespace: str, allowed: Iterable[str]) -> Listing:
    listing = Listing()

    def of_kind(served: tuple[str, Data], place: str = namespace) -> list[Data]:
        version, resource = served
        try:
            return kube.all(version, resource["kind"], place, brief=True)
        except ApiError as error:
            if error.code == 403:
                listing.forbidden.append(resource["name"])
                places = allowed if resource["namespaced"] and not place else ()
                return [item for one in places for item in of_kind(served, one)]
            if error.code in (404, 405):  # its CRD has just gone
                return []
            if not (error.code and objects.is_custom({"apiVersion": version})):
                raise
            listing.failed.append(f"{resource['name']} ({error})")
            return []

    kinds = [one for one in kinds if "delete" in one[1]["verbs"] and one[1]["kind"] not in _BOOKKEEPING]
    with ThreadPoolExecutor(4) as pool:
        listing.items = [item for items in pool.map(of_kind, kinds) for item in items]
    return listing


def of_cluster(kube: "Kube", allowed: Iterable[str] = ()) -> Listing:
    """A kind that we may not list everywhere is listed in the `allowed` namespaces."""
    return _gather(kube, kube.served(), "", allowed)


def of_namespace(kube: "Kube", name: str) -> Listing:
    return _gather(kube, [one for one in kube.served() if one[1]["namespaced"]], name, ())


def of_crd(kube: "Kube", crd: Data) -> Listing:
    spec = kube.find(crd).get("spec", {})
    served = [f"{spec['group']}/{version['name']}" for version in spec.get("versions", []) if version["served"]]
    if spec and not served:
        return Listing(failed=["its objects (it serves no version)"])
    kinds = [(one, kind) for one in served[:1] if (kind := kube.kinds(one).get(spec["names"]["kind"]))]
    return _gather(kube, kinds, "", ())
