"""kind's configuration: testbed's, with the project's own on top.

kind applies the cluster's patches in order and then the node's, so ours go first. They name no API version, which makes
kind turn their flags into the form that kubeadm takes: a map up to Kubernetes 1.35, and a list from 1.36.
"""

import re
from copy import deepcopy
from pathlib import PurePosixPath

from packaging.version import Version

from testbed.catalog import kind_registries
from testbed.catalog.contracts import Features, Site
from testbed.config.settings import Settings
from testbed.core.blueprint import GPU_MOUNTS, MODEL_MOUNT
from testbed.core.data import Data, dig, merged
from testbed.core.errors import Refusal

_PATCHES = "kubeadmConfigPatches"


def kubernetes(config: Data, settings: Settings) -> Version:
    """That in the tag of the first node's own image, if it has one."""
    tag = re.search(r":v(1\.\d+\.\d+)", config["nodes"][0].get("image", ""))
    return Version(tag[1] if tag else settings.kubernetes)


def _kubeadm_version(config: Data, settings: Settings) -> str:
    return f"kubeadm.k8s.io/v1beta{4 if kubernetes(config, settings) >= Version('1.36') else 3}"


def _applies(patch: Data, kubeadm_version: str) -> bool:
    version = str(patch.get("apiVersion", ""))
    return not version.startswith("kubeadm.k8s.io/") or version == kubeadm_version


def _patches(config: Data, settings: Settings, kind: str, place: int = 0) -> list[Data]:
    """Those that kind applies to one of a node's documents, in order."""
    given = [*config.get(_PATCHES, []), *config["nodes"][place].get(_PATCHES, [])]
    return [patch for patch in given if patch["kind"] == kind and _applies(patch, _kubeadm_version(config, settings))]


def _registration(place: int) -> str:
    return "JoinConfiguration" if place else "InitConfiguration"


def _stated_taints(config: Data, settings: Settings, place: int) -> list[Data] | None:
    taints: list[Data] | None = dig(
        merged(*_patches(config, settings, _registration(place), place)), "nodeRegistration.taints"
    )
    return taints


def _own_patches(config: Data, settings: Settings, control_planes: int) -> list[Data]:
    # From 1.35 the kubelet refuses cgroup v1 unless it is told otherwise. On v2 this changes nothing.
    kubelet: Data = {"failCgroupV1": False} if kubernetes(config, settings) >= Version("1.35") else {}
    cluster: Data = {}
    if settings.is_tuned:
        # Controllers wait for the kubelet to refresh their mounted certificates, by default for up to two minutes.
        kubelet["syncFrequency"] = "1s"
        cluster = {"controllerManager": {"extraArgs": {"kube-api-qps": "200", "kube-api-burst": "300"}}}
    if settings.is_tuned and control_planes == 1:
        # One control plane needs no election, and a cluster that does not outlive a power cut needs no flush to disk.
        no_election = {"extraArgs": {"leader-elect": "false"}}
        is_external = dig(merged(*_patches(config, settings, "ClusterConfiguration")), "etcd.external")
        no_flush = {} if is_external else {"etcd": {"local": {"extraArgs": {"unsafe-no-fsync": "true"}}}}
        cluster = merged(cluster, {"controllerManager": no_election, "scheduler": no_election}, no_flush)
    # For the rest of kube-proxy's usual second, a webhook's calls would go to a pod that is gone, and time out.
    proxy = {"iptables": {"minSyncPeriod": "100ms"}} if settings.is_tuned else {}
    documents = {"KubeletConfiguration": kubelet, "ClusterConfiguration": cluster, "KubeProxyConfiguration": proxy}
    return [{"kind": kind, **fields} for kind, fields in documents.items() if fields]


def _nodes(theirs: list[Data], settings: Settings) -> list[Data]:
    workers = sum(node["role"] == "worker" for node in theirs)
    if theirs and "workers" in settings.model_fields_set and settings.workers != workers:
        raise Refusal(
            f"workers is {settings.workers}, but {settings.kind_config} has {workers}. "
            f"The nodes come from that file: leave `workers` out, or make it {workers}."
        )
    return theirs or [{"role": role} for role in ["control-plane", *["worker"] * settings.workers]]


def _take_what_is_ours(config: Data, settings: Settings, notes: list[str]) -> None:
    if name := config.pop("name", ""):
        notes.append(f"kindConfig: the name {name!r} is not used. The outputs give the cluster's name and kubeconfig.")
    registrations = [
        dig(patch, "nodeRegistration") for holder in (config, *config["nodes"]) for patch in holder.get(_PATCHES, [])
    ]
    if [one.pop("name") for one in registrations if isinstance(one, dict) and "name" in one]:
        notes.append("kindConfig: nodeRegistration.name is not used. Each node is named after its container.")
    # As with `kind create cluster --image`, a version that is asked for beats the file's.
    if "kubernetes" in settings.model_fields_set and [node.pop("image") for node in config["nodes"] if "image" in node]:
        notes.append(f"kindConfig: its node images are not used, because `kubernetes` is set to {settings.kubernetes}.")
    for node in config["nodes"] if settings.hardware == "gpu" else []:
        mounts = node.get("extraMounts", [])
        kept = [one for one in mounts if not PurePosixPath(one["containerPath"]).is_relative_to(GPU_MOUNTS)]
        if kept != mounts:
            node["extraMounts"] = kept
            notes.append("kindConfig: its mounts of GPUs are not used. `gpus` sets how many each node gets.")


def _ignored(config: Data, settings: Settings) -> list[str]:
    """kind skips a patch for another version of kubeadm in silence."""
    version = _kubeadm_version(config, settings)
    kinds = {
        patch["kind"]
        for given in (holder.get(_PATCHES, []) for holder in (config, *config["nodes"]))
        for patch in given
        if not any(other["kind"] == patch["kind"] and _applies(other, version) for other in given)
    }
    return [
        f"kindConfig: kind skips its {kind} patch, because Kubernetes {kubernetes(config, settings)} gets "
        f"{version}. Without an apiVersion, a patch applies to every version."
        for kind in sorted(kinds)
    ]


def _taint(config: Data, site: Site, control_planes: int) -> list[int]:
    """Sets taints as a node registers, before a pod can land on it. Returns the places of the tests' nodes."""
    nodes, kept_for_tests = config["nodes"], site.workload.workers.taints
    hosts = list(range(control_planes, len(nodes)))
    for place, node in enumerate(nodes):
        stated, is_worker = _stated_taints(config, site.settings, place), place >= control_planes
        is_open = stated == [] or len(nodes) == control_planes
        if not is_worker and is_open and (not kept_for_tests or len(nodes) == control_planes):
            hosts.append(place)
        # kind itself opens a lone node, and fails if that has no taint to remove.
        if stated is None and len(nodes) > 1 and (kept_for_tests or is_open):
            own = {"kind": _registration(place), "nodeRegistration": {"taints": kept_for_tests if is_worker else []}}
            node[_PATCHES] = [own, *node.get(_PATCHES, [])]
    return sorted(hosts)


def fields(site: Site, theirs: Data, notes: list[str]) -> Data:
    """Those of the blueprint that kind's configuration decides."""
    settings = site.settings
    config: Data = {"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster"} | deepcopy(theirs)
    nodes = config["nodes"] = _nodes(config.get("nodes", []), settings)
    control_planes = sum(node["role"] == "control-plane" for node in nodes)
    _take_what_is_ours(config, settings, notes)
    notes += _ignored(config, settings)
    for node in nodes if settings.model_folder else []:
        mount = {"hostPath": settings.model_folder, "containerPath": MODEL_MOUNT, "readOnly": True}
        node["extraMounts"] = [*node.get("extraMounts", []), mount]
    if combined := [*_own_patches(config, settings, control_planes), *config.get(_PATCHES, [])]:
        config[_PATCHES] = combined
    return {
        "image": nodes[0].get("image") or f"kindest/node:v{settings.kubernetes}",
        "control_planes": control_planes,
        "workers": len(nodes) - control_planes,
        "hosts": _taint(config, site, control_planes),
        "mirrors": kind_registries.share(config, notes),
        "config": config,
    }


def turn_on(config: Data, features: Features) -> None:
    """The project's own file has the last word."""
    for table, wanted in (
        ("featureGates", dict.fromkeys(features.gates, True)),
        ("runtimeConfig", dict.fromkeys(features.apis, "true")),
    ):
        if wanted:
            config[table] = wanted | config.get(table, {})


def can_hurry_dns(config: Data, settings: Settings) -> bool:
    """Whether there is one control plane, with no taint of the project's that CoreDNS might not tolerate."""
    is_alone = sum(node["role"] == "control-plane" for node in config["nodes"]) == 1
    return is_alone and not _stated_taints(config, settings, 0)


def has_dns(config: Data, settings: Settings) -> bool:
    skipped = dig(merged(*_patches(config, settings, "InitConfiguration")), "skipPhases", [])
    is_off = dig(merged(*_patches(config, settings, "ClusterConfiguration")), "dns.disabled")
    return not (is_off or {"addon", "addon/coredns"} & set(skipped))


def api_flags(config: Data, settings: Settings) -> dict[str, str]:
    """The feature gates and API groups that the API server is started with."""
    tables = {"feature-gates": config.get("featureGates", {}), "runtime-config": config.get("runtimeConfig", {})}
    flags = {
        flag: ",".join(f"{key}={str(value).lower()}" for key, value in sorted(table.items()))
        for flag, table in tables.items()
    }
    for patch in _patches(config, settings, "ClusterConfiguration"):
        given = dig(patch, "apiServer.extraArgs", {})
        flags |= given if isinstance(given, dict) else {dig(one, "name"): dig(one, "value") for one in given}
    return {flag: str(flags[flag]) for flag in tables if flags[flag]}
