"""The names that testbed's own program gave its resources in format 1. A changed URN would be a delete."""

import pulumi
from pulumi import Resource, ResourceOptions

from testbed.catalog.model import Part
from testbed.state.environment import Environment

COMMAND = "command:local:Command"


def alias(part: str, kind: str, name: str) -> str:
    parent = part.title().replace("-", "")
    return f"urn:pulumi:{pulumi.get_stack()}::testbed::testbed:index:{parent}${kind}::{name}"


def releases(environment: Environment, parts: list[Part], is_preview: bool) -> list[str]:
    """The parts whose chart format 1 installed in the live cluster, for as long as they keep one."""
    found = environment.record.retained_releases
    still = [part.name for part in parts if part.chart and part.name in found]
    if set(still) != set(found) and not is_preview:
        with environment.changing() as record:
            record.retained_releases = still
    return still


def retained_release(part: Part, options: ResourceOptions) -> Resource:
    """A chart was a resource, which Pulumi would uninstall if the program left it out. It stays, and does nothing."""
    from pulumi_kubernetes.helm.v3 import Release

    assert part.chart
    name = f"{part.name}: install the chart"
    own = ResourceOptions(
        aliases=[alias(part.name, "kubernetes:helm.sh/v3:Release", name)], ignore_changes=["*"], retain_on_delete=True
    )
    chart = part.chart
    return Release(
        name,
        name=chart.release,
        namespace=chart.namespace,
        chart=str(chart.folder),
        values=chart.values,
        skip_await=True,
        opts=options.merge(own),
    )
