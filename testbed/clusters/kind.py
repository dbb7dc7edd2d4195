"""kind, and nvkind, which is kind with GPUs."""

import os
from copy import deepcopy
from pathlib import Path

from testbed.clients import shell
from testbed.clients.engine import Engine
from testbed.clusters import proxy, registry
from testbed.clusters.local import Local
from testbed.core import yamlfile
from testbed.core.blueprint import GPU_MOUNTS, PROJECT_HOSTS, REGISTRY_HOSTS, Blueprint
from testbed.core.data import Data
from testbed.core.images import tagged_image

# What kind puts in front of several control planes.
_BALANCER_IMAGE = "docker.io/envoyproxy/envoy:v1.36.2"


def nodes(cluster: str, shape: Blueprint) -> list[str]:
    counts = {"control-plane": shape.control_planes, "worker": shape.workers}
    return [f"{cluster}-{role}{n if n > 1 else ''}" for role, count in counts.items() for n in range(1, count + 1)]


def _toml(data: Data) -> str:
    import tomlkit

    return tomlkit.dumps(data)


def config(cluster: str, engine: Engine, shape: Blueprint, gpus: dict[str, list[int]]) -> Data:
    """The blueprint's, as kind reads it on this machine."""
    whole = deepcopy(shape.config)
    reserved = engine.memory_mib() - shape.worker_memory_mib if shape.worker_memory_mib and shape.workers else 0
    for name, node in zip(nodes(cluster, shape), whole["nodes"], strict=True):
        image = node.get("image") or shape.image
        node["image"] = tagged_image(image) if "@" in image else image  # one from a mirror has lost its digest
        devices = [{"hostPath": "/dev/null", "containerPath": f"{GPU_MOUNTS}/{index}"} for index in gpus.get(name, [])]
        theirs = [one | {"hostPath": str(Path(shape.folder, one["hostPath"]))} for one in node.get("extraMounts", [])]
        node["extraMounts"] = theirs + devices
        if reserved and node["role"] == "worker":
            # A kubelet sees the whole machine whatever its container's limit, so the rest is reserved.
            flags = {"system-reserved": f"memory={reserved}Mi", "enforce-node-allocatable": "none"}
            patch = {"kind": "JoinConfiguration", "nodeRegistration": {"kubeletExtraArgs": flags}}
            node["kubeadmConfigPatches"] = [patch, *node.get("kubeadmConfigPatches", [])]
    for holder in (whole, *whole["nodes"]):
        holder["kubeadmConfigPatches"] = list(map(yamlfile.dump, holder.get("kubeadmConfigPatches", [])))
    whole["containerdConfigPatches"] = list(map(_toml, whole.get("containerdConfigPatches", [])))
    return whole


def _write_hosts(cluster: str, engine: Engine, shape: Blueprint) -> None:
    files = {f"{PROJECT_HOSTS}/{name}": content for name, content in shape.mirrors.items()}
    if shape.registry_image:
        files[f"{REGISTRY_HOSTS}/{registry.ADDRESS}"] = {"host": {registry.endpoint(cluster): {}}}
    for node in nodes(cluster, shape):
        for folder, content in files.items():
            script = 'mkdir -p "$0" && cat >"$0/hosts.toml"'
            engine.run("exec", "-i", node, "sh", "-c", script, folder, stdin=_toml(content))


class Kind(Local):
    @staticmethod
    def tools(shape: Blueprint) -> list[str]:
        return ["kind", "kubectl", "nvkind"] if shape.real_gpus else ["kind"]

    @staticmethod
    def images(shape: Blueprint) -> list[str]:
        of_nodes = sorted({node.get("image") or shape.image for node in shape.config["nodes"]})
        return [*of_nodes, *filter(None, [_BALANCER_IMAGE if shape.control_planes > 1 else "", shape.registry_image])]

    def _nodes(self, shape: Blueprint) -> list[str]:
        return nodes(self.environment.cluster, shape)

    def _helpers(self, shape: Blueprint) -> list[str]:
        return [f"{self.environment.cluster}-external-load-balancer"] if shape.control_planes > 1 else []

    def _network(self) -> str:
        return os.environ.get("KIND_EXPERIMENTAL_DOCKER_NETWORK") or "kind"

    def _boot(self, shape: Blueprint, gpus: dict[str, list[int]]) -> None:
        environment, engine, name = self.environment, self.engine, self.environment.cluster
        text = yamlfile.dump(config(name, engine, shape, gpus))
        command = ["kind", "create", "cluster", "--config", "-"]
        if gpus:  # nvkind reads a Go template
            command, text = (
                ["nvkind", "cluster", "create", "--config-template", "/dev/stdin"],
                text.replace("{{", '{{"{{"}}'),
            )
        # nvkind ignores --kubeconfig, and takes kind's remark on a chosen provider for the names of nodes.
        own = {"KUBECONFIG": environment.kubeconfig.name, "KIND_EXPERIMENTAL_PROVIDER": "" if gpus else engine.program}
        own["KUBECACHEDIR"] = str(environment.pulse / "kube")  # for nvkind's kubectl
        env = engine.environ(**own, **proxy.variables(engine, name, []))
        # The nodes of a failed cluster are kept for `diagnose`.
        shell.run(*command, "--name", name, "--retain", stdin=text, env=env, cwd=environment.folder)
        _write_hosts(name, engine, shape)
