"""k3d, which runs k3s in containers."""

import json
from copy import deepcopy
from tempfile import TemporaryDirectory

from testbed.clients import shell
from testbed.clients.engine import Engine
from testbed.clusters import proxy, registry
from testbed.clusters.local import Local
from testbed.config import pins
from testbed.core import yamlfile
from testbed.core.blueprint import Blueprint
from testbed.core.data import Data

_TOOLS_IMAGE = f"ghcr.io/k3d-io/k3d-tools:{pins.TOOLS['k3d'][0]}"
# k3s adds its own pods and Services, but not the engine's networks, where the nodes are.
_DIRECT = ["localhost", "127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"]


def nodes(cluster: str, shape: Blueprint) -> list[str]:
    return [f"k3d-{cluster}-server-0", *(f"k3d-{cluster}-agent-{index}" for index in range(shape.workers))]


def config(cluster: str, engine: Engine, shape: Blueprint, variables: list[str]) -> Data:
    """The blueprint's, as k3d reads it on this machine. The nodes get what the variables hold."""
    whole: Data = deepcopy(shape.config) | {"image": shape.image}
    whole["env"] = [{"envVar": f"${{{name}}}", "nodeFilters": ["all"]} for name in variables]
    if shape.worker_memory_mib and shape.workers:
        # Unlike agentsMemory, this also works under Docker-in-Docker.
        flag = f"--kubelet-arg=system-reserved=memory={engine.memory_mib() - shape.worker_memory_mib}Mi"
        whole["options"]["k3s"]["extraArgs"].append({"arg": flag, "nodeFilters": ["agent:*"]})
    if shape.registry_image:
        mirrors = {registry.ADDRESS: {"endpoint": [registry.endpoint(cluster)]}}
        whole["registries"] = {"config": yamlfile.dump({"mirrors": mirrors})}
    return whole


class K3d(Local):
    @staticmethod
    def tools(shape: Blueprint) -> list[str]:
        return ["k3d"]

    @staticmethod
    def images(shape: Blueprint) -> list[str]:
        return [shape.image, _TOOLS_IMAGE, *filter(None, [shape.registry_image])]

    def _nodes(self, shape: Blueprint) -> list[str]:
        return nodes(self.environment.cluster, shape)

    def _network(self) -> str:
        return f"k3d-{self.environment.cluster}"

    def _boot(self, shape: Blueprint, gpus: dict[str, list[int]]) -> None:
        environment, engine, name = self.environment, self.engine, self.environment.cluster
        # k3d expands variables in the text of its configuration, so a password with a `$` has to come in one.
        for_nodes = proxy.variables(engine, name, [*nodes(name, shape), *_DIRECT])
        carriers = {f"TESTBED_NODE_{key}": json.dumps(f"{key}={value}") for key, value in for_nodes.items()}
        text = yamlfile.dump(config(name, engine, shape, list(carriers)))
        with TemporaryDirectory() as scratch:  # it leaves the expanded text behind
            env = engine.environ(K3D_IMAGE_TOOLS=_TOOLS_IMAGE, TMPDIR=scratch, **carriers)
            shell.run("k3d", "cluster", "create", name, "--config", "-", stdin=text, env=env)
            environment.kubeconfig.touch(mode=0o600)
            environment.kubeconfig.write_text(shell.run("k3d", "kubeconfig", "get", name, env=env))
