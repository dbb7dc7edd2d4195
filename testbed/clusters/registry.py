"""A stack's own image registry. Nodes know it by one address, whatever its container is called."""

from testbed.clients.engine import Engine
from testbed.config import pins
from testbed.images import engine_images
from testbed.state.environment import Environment

ADDRESS = "registry:5001"


def container(cluster: str) -> str:
    return f"{cluster}-registry"


def endpoint(cluster: str) -> str:
    return f"http://{container(cluster)}:5000"


def start(engine: Engine, cluster: str, image: str, network: str, port: int | None) -> None:
    flags = ["--name", container(cluster), "--label", f"testbed.cluster={cluster}", "--network", network]
    engine.run("run", "--detach", *flags, "--publish", f"127.0.0.1:{port or ''}:5000", image)


def restore(environment: Environment, engine: Engine) -> bool:
    """Makes it again, empty, if its container was removed. Returns whether it did."""
    name, record = container(environment.cluster), environment.record.made
    if name not in record.containers or name in engine.containers(environment.cluster):
        return False
    [node] = engine.inspect("container", record.containers[0])
    engine_images.obtain(engine, [pins.REGISTRY_IMAGE])
    network = next(iter(node["NetworkSettings"]["Networks"]))
    start(engine, environment.cluster, pins.REGISTRY_IMAGE, network, record.registry_port)
    return True


def address(environment: Environment, engine: Engine) -> str:
    """Where this machine reaches it, if there is one."""
    name = container(environment.cluster)
    if name not in environment.record.made.containers:
        return ""
    return f"localhost:{engine.run('port', name, '5000').split()[0].rpartition(':')[2]}"
