"""k3d's configuration, and the images that k3s needs."""

from packaging.version import Version

from testbed.catalog.contracts import Features, Site
from testbed.config.settings import Settings
from testbed.core.data import Data
from testbed.core.errors import Missing

# k3s never released these.
_NEXT_RELEASE = {"1.34.0": "1.34.1"}
_UNUSED_IMAGES = ("traefik", "klipper", "metrics-server")


def _release(settings: Settings) -> str:
    return _NEXT_RELEASE.get(settings.kubernetes, settings.kubernetes)


def _arguments(site: Site) -> dict[str, list[str]]:
    settings, taints = site.settings, site.workload.workers.taints
    # etcd, because SQLite stalls under many nodes. k3s's own RuntimeClass `nvidia` would clash with ours.
    server = ["--cluster-init", *(f"--disable={one}" for one in ("traefik", "servicelb", "metrics-server", "runtimes"))]
    if settings.workers and not taints:  # as kubeadm does, and k3s does not
        server.append("--node-taint=node-role.kubernetes.io/control-plane:NoSchedule")
    agent = ["--node-taint={key}={value}:{effect}".format(**taint) for taint in taints]
    both = ["--kubelet-arg=sync-frequency=1s"] if settings.is_tuned else []
    if Version(settings.kubernetes) >= Version("1.35"):
        both.append("--kubelet-arg=fail-cgroupv1=false")
    return {"server:0": server + both, "agent:*": agent + both if settings.workers else []}


def fields(site: Site, notes: list[str]) -> Data:
    """Those of the blueprint that k3d's configuration decides."""
    settings, release = site.settings, _release(site.settings)
    if release != settings.kubernetes:
        notes.append(f"k3s has no release of Kubernetes {settings.kubernetes}, so the cluster gets {release}.")
    arguments = [{"arg": one, "nodeFilters": [nodes]} for nodes, given in _arguments(site).items() for one in given]
    config = {
        "apiVersion": "k3d.io/v1alpha5",
        "kind": "Simple",
        "servers": 1,
        "agents": settings.workers,
        "kubeAPI": {"host": "127.0.0.1", "hostIP": "127.0.0.1"},
        "options": {
            # The nodes of a failed cluster are kept for `diagnose`.
            "k3d": {"wait": True, "timeout": "300s", "disableLoadbalancer": True, "disableRollback": True},
            "k3s": {"extraArgs": arguments},
            "kubeconfig": {"updateDefaultKubeconfig": False, "switchCurrentContext": False},
        },
    }
    hosts = list(range(1, settings.workers + 1)) or [0]
    return {"image": f"rancher/k3s:v{release}-k3s1", "workers": settings.workers, "hosts": hosts, "config": config}


def turn_on(config: Data, features: Features) -> None:
    gates, apis = (",".join(f"{name}=true" for name in names) for names in (features.gates, features.apis))
    on_server = [
        f"--kube-{name}-arg=feature-gates={gates}" for name in ("apiserver", "controller-manager", "scheduler")
    ]
    on_server += [f"--kube-apiserver-arg=runtime-config={apis}"]
    flags = {"server:0": on_server, "all": [f"--kubelet-arg=feature-gates={gates}"]} if gates else {}
    config["options"]["k3s"]["extraArgs"] += [{"arg": one, "nodeFilters": [at]} for at in flags for one in flags[at]]


def system_images(site: Site) -> list[str]:
    """Unlike kind's, k3s's image does not hold them. Each release lists its own."""
    release = f"https://github.com/k3s-io/k3s/releases/download/v{_release(site.settings)}+k3s1"
    try:
        listing = site.reader.text(site.reader.file(f"{release}/k3s-images.txt"))
    except Missing:
        site.notes.append("The mirror lacks k3s's own images, so the nodes will pull them. `testbed mirror` adds them.")
        return []
    return [image for image in listing.split() if not any(word in image for word in _UNUSED_IMAGES)]
