"""The last step, which makes a proven environment known."""

import json
from contextlib import suppress
from dataclasses import dataclass

from testbed.clusters import registry
from testbed.core import objects
from testbed.core.data import Data
from testbed.core.errors import ApiError
from testbed.objects import apply, baseline
from testbed.state import outputs
from testbed.steps.context import Step
from testbed.steps.task import Task


def _store(step: Step, config_map: Data) -> None:
    """In an existing cluster, the first stack has the name."""
    if not (live := step.kube.find(config_map)):
        step.kube.create(step.marked(config_map))
    elif step.owns(live) or not step.is_shared:
        step.kube.apply(apply.onto(live, config_map))


@dataclass(frozen=True)
class Publish(Task):
    """Write the outputs for `env`, for `run`, and into the cluster."""

    outputs: Data
    variables: dict[str, str]

    def run(self, step: Step) -> str:
        environment = step.environment
        address = registry.address(environment, step.engine)
        own = {"kubeconfig": str(environment.kubeconfig), "cluster_name": environment.cluster, "registry": address}
        values = own | self.outputs
        data = {name: outputs.as_text(value) for name, value in values.items()}
        config_map = objects.make("v1", "ConfigMap", "testbed", "kube-public", data=data)
        if step.is_shared:
            with suppress(ApiError):  # a guest may have no right to
                _store(step, config_map)
        else:
            step.wait("the outputs to be stored", lambda: _store(step, config_map))
            step.wait("a listing of the cluster", lambda: baseline.extend(step))
        variables = self.variables | ({"E2E_REGISTRY_PORT": address.rpartition(":")[2]} if address else {})
        with environment.changing() as record:
            record.outputs, record.variables, record.windows, record.last_up.began = values, variables, [], None
        return json.dumps(values)
