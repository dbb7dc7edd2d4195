"""GPUs through dynamic resource allocation."""

from dataclasses import replace
from uuid import NAMESPACE_DNS, uuid5

from packaging.version import Version

from testbed.catalog import install
from testbed.catalog import proof as plain
from testbed.catalog.contracts import Features, Site
from testbed.catalog.model import NODES, Part
from testbed.config import pins
from testbed.core import objects
from testbed.core.data import Data
from testbed.core.objects import DRA_DRIVER, make
from testbed.steps.nodes import DevicesPublished
from testbed.steps.proof import Prove

API = "resource.k8s.io/v1"
# What Kubernetes' example driver says of its devices. Fake nodes say the same, so that one selector fits both.
SIM_PRODUCT, SIM_MEMORY_GIB = "LATEST-GPU-MODEL", 80
_NAMESPACE = "dra-driver"
_RBAC = "rbac.authorization.k8s.io"
# By minor version, what answers plain requests for nvidia.com/gpu, and what lets `testbed fail` take one GPU away.
_FEATURES = {
    34: Features(["DRAExtendedResource", "DRADeviceTaints"], ["resource.k8s.io/v1alpha3"]),
    35: Features(["DRAExtendedResource", "DRADeviceTaints", "DRADeviceTaintRules"], ["resource.k8s.io/v1alpha3"]),
    36: Features(["DRADeviceTaintRules"], ["resource.k8s.io/v1beta2"]),
}


def features(kubernetes: Version) -> Features:
    return replace(_FEATURES.get(kubernetes.minor, Features()), since=Version(f"1.{min(_FEATURES)}"))


def _account() -> list[Data]:
    claims = {"apiGroups": ["resource.k8s.io"], "resources": ["resourceclaims"], "verbs": ["get", "list", "watch"]}
    rules = [
        claims,
        claims | {"resources": ["resourceslices"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
    ]
    binding: Data = {
        "roleRef": {"apiGroup": _RBAC, "kind": "ClusterRole", "name": _NAMESPACE},
        "subjects": [{"kind": "ServiceAccount", "name": "plugin", "namespace": _NAMESPACE}],
    }
    return [
        make("v1", "ServiceAccount", "plugin", _NAMESPACE),
        make(f"{_RBAC}/v1", "ClusterRole", _NAMESPACE, rules=rules),
        make(f"{_RBAC}/v1", "ClusterRoleBinding", _NAMESPACE, **binding),
    ]


def _plugin(gpus: int) -> Data:
    folders = {
        "registry": "/var/lib/kubelet/plugins_registry",
        "plugins": "/var/lib/kubelet/plugins",
        "cdi": "/var/run/cdi",
    }
    flags = [f"--driver-name={DRA_DRIVER}", f"--num-devices={gpus}", f"--cdi-root={folders['cdi']}"]
    container = {
        "name": "plugin",
        "image": pins.SIM_DRA_IMAGE,
        "command": ["dra-example-kubeletplugin", *flags],
        "env": [{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "securityContext": {"privileged": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in folders.items()],
    }
    pod = {
        "serviceAccountName": "plugin",
        "priorityClassName": "system-node-critical",
        "terminationGracePeriodSeconds": 1,
        # No fake node has the second label.
        "nodeSelector": {f"{objects.GPU}.present": "true", "kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "containers": [container],
        "volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()],
    }
    labels = {"app": _NAMESPACE}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    return make("apps/v1", "DaemonSet", "plugin", _NAMESPACE, spec=spec)


def simulated(site: Site, gpus: int) -> Part:
    """Kubernetes' example driver, under NVIDIA's name. It prepares each claim, and gives a pod a variable for it."""
    spec = {
        "selectors": [{"cel": {"expression": f"device.driver == '{DRA_DRIVER}'"}}],
        "extendedResourceName": objects.GPU,
    }
    items = [objects.namespace(_NAMESPACE), *_account(), _plugin(gpus), make(API, "DeviceClass", DRA_DRIVER, spec=spec)]
    part = install.manifests(site, "dra-driver", items, [NODES])
    part.ready.append(DevicesPublished(DRA_DRIVER, gpus))
    return part


def nvidias(site: Site, after: list[str]) -> Part:
    """nvkind gives a node the host's driver at its own root, and the GPU Operator labels the nodes that have a GPU."""
    chart = "oci://registry.k8s.io/dra-driver-nvidia/charts/dra-driver-nvidia-gpu"
    folder = site.reader.remote_chart(chart, site.settings.version("dra-driver"))
    has_gpu: Data = {
        "matchExpressions": [{"key": f"{objects.GPU}.deploy.operands", "operator": "NotIn", "values": ["false"]}]
    }
    has_gpu["matchExpressions"].append({"key": "kubernetes.io/os", "operator": "Exists"})  # no fake node has it
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [has_gpu]}}}
    values = {
        "nvidiaDriverRoot": "/",
        "gpuResourcesEnabledOverride": True,
        "resources": {"computeDomains": {"enabled": False}},
        "kubeletPlugin": {"affinity": affinity, "tolerations": [{"operator": "Exists"}]},
    }
    part = install.chart(site, "dra-driver", folder, "dra-driver-nvidia-gpu", _NAMESPACE, values, after)
    part.ready.append(DevicesPublished(DRA_DRIVER, None))
    return part


def fake_slice(node: str, gpus: int) -> Data:
    def device(index: int) -> Data:
        attributes = {
            "type": {"string": "gpu"},  # NVIDIA's class asks for it
            "index": {"int": index},
            "uuid": {"string": f"gpu-{uuid5(NAMESPACE_DNS, f'{index}.{node}')}"},
            "model": {"string": SIM_PRODUCT},
            "driverVersion": {"version": "1.0.0"},
        }
        return {
            "name": f"gpu-{index}",
            "attributes": attributes,
            "capacity": {"memory": {"value": f"{SIM_MEMORY_GIB}Gi"}},
        }

    pool = {"name": node, "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": DRA_DRIVER, "nodeName": node, "pool": pool, "devices": list(map(device, range(gpus)))}
    return make(API, "ResourceSlice", f"{node}-gpus", spec=spec)


def proof(site: Site) -> list[Part]:
    """A pod whose claim is allocated, and which sees its device."""
    if site.settings.gpu_api != "dra":
        return []
    if reason := plain.unanswered(site.settings):
        site.notes.append(f"A plain request for {objects.GPU} gets no GPU, because {reason}. Pods have to make claims.")
    requests = [{"name": "gpu", "exactly": {"deviceClassName": DRA_DRIVER}}]
    template = make(
        API, "ResourceClaimTemplate", "dra-proof", site.namespace, spec={"spec": {"devices": {"requests": requests}}}
    )
    spec = plain.pod_spec(
        site, "env | grep ^GPU_DEVICE_" if site.settings.hardware == "sim" else "true", is_claimed=True
    )
    spec["containers"][0]["resources"] = {"claims": [{"name": "gpu"}]}
    pod = plain.pod(
        site, spec | {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "dra-proof"}]}, "dra-proof"
    )
    return [Part("dra-proof", site.earlier, ready=[Prove([template, pod], site.namespace, site.scheduler.name)])]
