"""The first and last steps of an environment."""

import json
from dataclasses import asdict

from testbed import objects
from testbed.host import gpus, guard, images, lease, outputs, registry
from testbed.host.drivers import DRIVERS, host_images
from testbed.host.steps.context import Step
from testbed.tasks import Claim, Cluster, Publish

# What outlives a cluster that is made anew.
_LASTING = ("instance.json", "engine.json", "run.json", "last-up.json", "steps")


def claim(step: Step, task: Claim) -> None:
    environment = step.environment
    if not step.repeated:
        environment.write("engine", asdict(step.engine))
        guard.run(environment, step.engine, keep_folder=True)
        for path in environment.folder.iterdir():
            if path.name not in _LASTING and path.suffix != ".draft":
                path.unlink()
        (environment.folder / "steps").mkdir(exist_ok=True)
    lease.renew(environment, step.engine, task.ttl)
    environment.write("claim", {"generation": step.generation, "nodes": task.nodes})


def create(step: Step, shape: Cluster) -> None:
    environment, driver, name = step.environment, DRIVERS[shape.driver], step.environment.cluster
    if environment.read("cluster").get("generation") == step.generation:
        return
    images.obtain(step.engine, host_images(shape))
    schedulable = step.nodes[1:] or step.nodes
    shares = gpus.assign(gpus.count(), len(schedulable), shape.gpus_per_node) if shape.real_gpus else []
    assigned = dict(zip(schedulable, shares, strict=False))

    # The guard reads this, to wait for containers that the engine has begun but does not list yet.
    creating = environment.folder / "creating"
    containers = [*step.nodes, *([registry.container(name)] if shape.registry_image else [])]
    creating.write_text("".join(f"{container} {shape.image}\n" for container in containers))
    step.say(f"starting {shape.image}")
    driver.create(environment, step.engine, shape, assigned)
    if shape.registry_image:
        registry.start(step.engine, name, shape.registry_image, driver.network(name), shape.registry_port)
    creating.unlink()
    environment.write("cluster", {"generation": step.generation, "containers": containers, "gpus": assigned})


def publish(step: Step, task: Publish) -> str:
    environment = step.environment
    has_registry = registry.container(environment.cluster) in environment.read("cluster")["containers"]
    port = registry.port(step.engine, environment.cluster) if has_registry else ""
    values = {
        "kubeconfig": str(environment.kubeconfig),
        "cluster_name": environment.cluster,
        "registry": port and f"localhost:{port}",
        **task.outputs,
    }
    data = {name: outputs.as_text(value) for name, value in values.items()}
    config_map = objects.make("v1", "ConfigMap", "testbed", "kube-public", data=data)
    step.wait("the outputs to be stored", lambda: step.kube.apply(config_map))
    variables = task.variables | ({"E2E_REGISTRY_PORT": port} if port else {})
    environment.write("outputs", {"outputs": values, "variables": variables})
    return json.dumps(values)
