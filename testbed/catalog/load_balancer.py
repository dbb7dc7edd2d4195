"""MetalLB, which gives LoadBalancer Services addresses on the nodes' own network."""

from testbed.catalog import install
from testbed.catalog.contracts import Site
from testbed.catalog.model import NODES, SYSTEM, Part
from testbed.core import objects
from testbed.steps.nodes import AddressPool


def parts(site: Site) -> list[Part]:
    if not site.settings.load_balancer:
        return []
    tree = f"https://raw.githubusercontent.com/metallb/metallb/{site.settings.version('metallb')}"
    items = site.reader.manifests(site.reader.file(f"{tree}/config/manifests/metallb-native.yaml"))
    for speaker in objects.containers(objects.of_kind(items, "DaemonSet")):
        speaker["args"].append("--ignore-exclude-lb")  # kubeadm excludes the control plane, which may be the only node
    for container in objects.containers(items) if site.settings.is_tuned else []:
        container["readinessProbe"] |= {"initialDelaySeconds": 0, "periodSeconds": 1, "failureThreshold": 30}
    part = install.manifests(site, "metallb", items, [NODES])
    part.pods_after = [SYSTEM]
    part.ready.append(AddressPool("metallb-system"))
    return [part]
