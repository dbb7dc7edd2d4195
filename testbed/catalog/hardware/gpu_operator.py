"""NVIDIA's GPU Operator, on the nodes that nvkind made."""

from packaging.version import Version

from testbed.catalog import install
from testbed.catalog.contracts import Site
from testbed.catalog.hardware import dra
from testbed.catalog.model import NODES, Part
from testbed.core import objects, yamlfile
from testbed.core.data import Data, dig
from testbed.steps.nodes import RealGpus
from testbed.steps.waits import Rollout

NAMESPACE = "gpu-operator"


def _time_slicing(slices: int) -> Data:
    config: Data = {"version": "v1", "flags": {"migStrategy": "none"}}
    if slices > 1:  # the device plugin refuses to share a GPU one way
        config["sharing"] = {"timeSlicing": {"resources": [{"name": objects.GPU, "replicas": slices}]}}
    return {"create": True, "name": "gpu-time-slicing-config", "default": "any", "data": {"any": yamlfile.dump(config)}}


def _toolkit(version: str) -> Data:
    """nvkind has put the toolkit on the nodes. Before v25.10, which uses CDI, the operator still needs its own."""
    if Version(version.partition("-")[0]) >= Version("25.10"):
        return {"enabled": False}
    # Otherwise it can write a drop-in in a newer format than kind's own file, and containerd does not start.
    return {"enabled": True, "env": [{"name": "RUNTIME_CONFIG_SOURCE", "value": "file"}]}


def _operand_images(rendered: list[Data]) -> list[str]:
    operands = [
        dig(policy, f"spec.{name}", {"enabled": False})
        for policy in objects.of_kind(rendered, "ClusterPolicy")
        for name in ("validator", "devicePlugin", "gfd", "toolkit", "dcgmExporter")
    ]
    return ["{repository}/{image}:{version}".format(**one) for one in operands if one.get("enabled", True)]


def parts(site: Site) -> list[Part]:
    if site.settings.hardware != "gpu" or site.settings.cluster == "existing":
        return []
    version, slices = site.settings.version("gpu-operator"), site.settings.gpu_slices
    folder = site.reader.remote_chart("https://helm.ngc.nvidia.com/nvidia/gpu-operator", version)
    values: Data = {
        "driver": {"enabled": False},
        "toolkit": _toolkit(version),
        "dcgmExporter": {"enabled": False},
        "migManager": {"enabled": False},  # it could repartition the host's GPUs
        "devicePlugin": {"config": _time_slicing(slices)},
    }
    if is_dra := site.settings.gpu_api == "dra":
        values["devicePlugin"] = {"enabled": False}
    if site.settings.is_tuned:
        small = {"resources": install.SMALL_REQUESTS}
        values |= {"operator": small, "node-feature-discovery": {"master": small}}
    part = install.chart(site, "gpu-operator", folder, "gpu-operator", NAMESPACE, values, [NODES])
    assert part.chart
    part.objects = [objects.namespace(NAMESPACE, {"pod-security.kubernetes.io/enforce": "privileged"})]
    part.images += _operand_images(part.chart.rendered)
    # The operator calls itself ready on a machine with no GPU, so the nodes are counted instead.
    part.ready += [] if is_dra else [RealGpus(slices, NAMESPACE)]
    # Its pods are ready only once they have run a CUDA program on their node.
    part.ready.append(Rollout(NAMESPACE, ["DaemonSet/nvidia-operator-validator"]))
    return [part, dra.nvidias(site, [part.name])] if is_dra else [part]
