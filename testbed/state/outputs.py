"""A ready environment's outputs, as variables."""

import json

from testbed.state import late_values
from testbed.state.environment import Environment


def as_text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return value if isinstance(value, str) else json.dumps(value)


def variables(environment: Environment) -> dict[str, str]:
    published = environment.record
    named = {f"TESTBED_OUT_{name.upper()}": as_text(value) for name, value in published.outputs.items()}
    planned = late_values.filled(published.variables, environment)
    return {"KUBECONFIG": str(environment.kubeconfig), "TESTBED_STACK": environment.stack, **named, **planned}
