"""What a driver is told to make."""

from dataclasses import dataclass, field

from testbed.core.data import Data

# Where a node's containerd looks up each registry's hosts.toml: first testbed's, then those of a kindConfig.
REGISTRY_HOSTS, PROJECT_HOSTS = "/etc/containerd/certs.d", "/etc/containerd/project-certs.d"
# A mount in this folder gives a node the GPU of that number.
GPU_MOUNTS = "/var/run/nvidia-container-devices"
# Where nodes and model servers have a model of this machine's.
MODEL_MOUNT = "/testbed-model"


@dataclass(frozen=True)
class Blueprint:
    driver: str
    image: str = ""
    control_planes: int = 1
    workers: int = 0
    # The places, among the control planes and then the workers, of the nodes that take the tests' pods.
    hosts: list[int] = field(default_factory=list)
    real_gpus: bool = False
    gpus_per_node: int | None = None
    worker_taints: list[Data] = field(default_factory=list)
    worker_memory_mib: int | None = None
    registry_image: str | None = None
    registry_port: int | None = None
    # kind's or k3d's own configuration, with patches as structures. The driver adds what depends on the machine.
    config: Data = field(default_factory=dict)
    # Where its relative paths start.
    folder: str = ""
    # The content of a hosts.toml for each registry that the project mirrors.
    mirrors: dict[str, Data] = field(default_factory=dict)
