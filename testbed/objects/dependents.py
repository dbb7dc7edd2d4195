"""What Kubernetes and controllers make for an object without naming it as the owner."""

import re
from typing import TYPE_CHECKING

from testbed.core import objects, order
from testbed.core.data import Data, dig

if TYPE_CHECKING:
    from testbed.objects.session import Session

# OpenShift and Istio add theirs to Kubernetes' own.
_IN_EVERY_NAMESPACE = {
    "ServiceAccount": ("default",),
    "ConfigMap": ("kube-root-ca.crt", "openshift-service-ca.crt", "istio-ca-root-cert", "istio-ca-crl"),
}


def comes_with_namespace(live: Data) -> bool:
    """Such an object goes with its namespace, and would be made again if it went before."""
    return not objects.group(live) and live["metadata"]["name"] in _IN_EVERY_NAMESPACE.get(live["kind"], ())


def is_kept_by_kubernetes(live: Data) -> bool:
    """Whether it holds nobody's work. A Service's Endpoints go with the Service."""
    writers = {one.get("manager") for one in dig(live, "metadata.managedFields", [])}
    return comes_with_namespace(live) or (
        objects.is_a(live, "", "Endpoints") and writers == {"kube-controller-manager"}
    )


def is_controller_made(claim: Data) -> bool:
    """A StatefulSet also uses, and may come to own, a claim that a person made under the name that it looks for."""
    entries = dig(claim, "metadata.managedFields", [])
    makers = {one.get("manager") for one in entries if "f:accessModes" in dig(one, "fieldsV1.f:spec", {})}
    return bool(makers) and makers <= {"kube-controller-manager", "k3s"}


def _claims(session: "Session", stateful_set: Data, items: list[Data]) -> list[Data]:
    whole, metadata = session.kube.find(stateful_set), stateful_set["metadata"]
    templates = [re.escape(one["metadata"]["name"]) for one in dig(whole, "spec.volumeClaimTemplates", [])]
    name = re.compile(rf"({'|'.join(templates)})-{re.escape(metadata['name'])}-\d+")
    return [
        one
        for one in items
        if objects.is_a(one, "", "PersistentVolumeClaim")
        and one["metadata"]["namespace"] == metadata["namespace"]
        and name.fullmatch(one["metadata"]["name"])
        and one["metadata"]["creationTimestamp"] >= metadata["creationTimestamp"]
        and is_controller_made(one)
    ]


def claim_volumes(session: "Session", stateful_set: Data) -> None:
    """Once the StatefulSet has gone, nothing else would say whose its claims are."""
    claims = session.kube.all("v1", "PersistentVolumeClaim", stateful_set["metadata"]["namespace"], brief=True)
    for claim in _claims(session, stateful_set, claims):
        session.ownership.claim(claim)


def _services_called(session: "Session", hook: Data) -> set[str]:
    whole = session.kube.find(hook)
    services = [dig(one, "clientConfig.service") for one in whole.get("webhooks") or []] or [dig(whole, "spec.service")]
    return {f"/Service/{dig(one, 'namespace')}/{dig(one, 'name')}" for one in services}


def among(session: "Session", items: list[Data]) -> list[Data]:
    """Those that depend on our objects: volume claims, leaders' leases, and webhooks that only we serve."""
    ours = {objects.key(one): one for one in items if session.owns(one)}
    places = {one["metadata"]["namespace"] for one in ours.values() if objects.is_a(one, "", "Pod")}
    has_services = any(objects.is_a(one, "", "Service") for one in ours.values())
    others = [one for one in items if objects.key(one) not in ours and not session.is_another_stacks(one)]

    def is_led(lease: Data) -> bool:
        holder = dig(session.kube.find(lease), "spec.holderIdentity", "").partition("_")[0]
        return f"/Pod/{lease['metadata']['namespace']}/{holder}" in ours

    sets = [one for one in ours.values() if objects.is_a(one, "apps", "StatefulSet")]
    leases = [one for one in others if objects.is_a(one, "coordination.k8s.io", "Lease")]
    hooks = [one for one in others if has_services and order.rank(one) == order.WEBHOOKS]
    return [
        *(claim for one in sets for claim in _claims(session, one, others)),
        *(one for one in leases if one["metadata"]["namespace"] in places and is_led(one)),
        *(one for one in hooks if _services_called(session, one) <= set(ours)),
    ]
