"""The cluster's shape: what cannot change without making it anew."""

from pathlib import Path

from packaging.version import Version

from testbed import catalog
from testbed.catalog import k3d, kind, kind_file
from testbed.catalog.contracts import Features, Site
from testbed.catalog.model import Shape
from testbed.config import pins
from testbed.core.data import Data, digest
from testbed.core.errors import TooOld


def _identity(site: Site, common: Data, theirs: Data, folder: str) -> str:
    """Of what the user asked for, so that a release which makes it another way leaves live clusters alone."""
    settings = site.settings
    image = {"kind": "kindest/node:v{}", "k3d": "rancher/k3s:v{}-k3s1"}[settings.cluster].format(settings.kubernetes)
    nodes = theirs.get("nodes", [])
    is_relative = any(not one["hostPath"].startswith("/") for node in nodes for one in node.get("extraMounts", []))
    first_release = {"task": "Cluster", "image": image, "workers": 0 if nodes else settings.workers, **common}
    since = {
        "stock": settings.stock,
        "kindConfig": theirs,
        "folder": is_relative and folder,
        "model": settings.model_folder,
    }
    if any("image" in node for node in nodes) and "kubernetes" not in settings.model_fields_set:
        since["image"] = [node.get("image", image) for node in nodes]
    return digest(first_release | {key: value for key, value in since.items() if value})


def _features(site: Site, kubernetes: Version) -> Features:
    wanted = catalog.features(site.settings, kubernetes)
    for name, one in wanted.items():
        if kubernetes < one.since:
            raise TooOld(
                f"{name} needs Kubernetes {one.since} or later, and this stack has {kubernetes}, whose API for that is "
                f"another or none. Set `kubernetes` to {one.since}."
            )
    return Features(
        [gate for one in wanted.values() for gate in one.gates], [api for one in wanted.values() for api in one.apis]
    )


def of(site: Site) -> Shape:
    settings, workers, notes = site.settings, site.workload.workers, list[str]()
    if settings.cluster == "existing":
        _features(site, Version(settings.kubernetes))
        return Shape("existing", control_planes=0, kubernetes=settings.kubernetes, identity=digest("existing"))
    common: Data = {
        "driver": settings.cluster,
        "real_gpus": settings.hardware == "gpu",
        "gpus_per_node": settings.gpus if settings.hardware == "gpu" else None,
        "worker_taints": workers.taints,
        "worker_memory_mib": workers.memory_mib,
        "registry_image": pins.REGISTRY_IMAGE if settings.registry else None,
        "registry_port": settings.registry_port,
    }
    file = Path(settings.kind_config)
    theirs, folder = (kind_file.read(site.reader, file), str(file.parent)) if settings.kind_config else ({}, "")
    own = k3d.fields(site, notes) if settings.cluster == "k3d" else kind.fields(site, theirs, notes)
    version = str(kind.kubernetes(own["config"], settings)) if settings.cluster == "kind" else settings.kubernetes
    features = _features(site, Version(version))
    (k3d if settings.cluster == "k3d" else kind).turn_on(own["config"], features)
    identity = _identity(site, common | ({"gates": features.gates} if features.gates else {}), theirs, folder)
    return Shape(
        **common, **own, kubernetes=version, folder=folder, identity=identity, notes=list(dict.fromkeys(notes))
    )
