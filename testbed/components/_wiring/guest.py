"""What differs when the cluster is somebody else's: its nodes pull for themselves, and we ask before we touch."""

import json
from dataclasses import replace
from typing import Any

from testbed.catalog.model import Part
from testbed.catalog.planner import Planner
from testbed.clients import helm
from testbed.clusters import access
from testbed.clusters.existing import Existing
from testbed.clusters.interface import Cluster
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.core.images import placeholder, split_image
from testbed.objects import admission
from testbed.sources import releases
from testbed.state.environment import Environment


def locate(cluster: Cluster, settings: Settings) -> None:
    if isinstance(cluster, Existing):
        releases.ensure("kubectl")
        cluster.found_at = access.locate(cluster.environment, settings)


def lent_namespace(environment: Environment, settings: Settings) -> str:
    """A user who may make no namespace has the proofs and the tests run in one of theirs."""
    releases.ensure("kubectl")
    location = access.locate(environment, settings)
    if not admission.denied(access.connect(environment, location, 15), ("create", "", "namespaces", "")):
        return ""
    of_addons = (addon.namespace or addon.name for addon in settings.addons)
    return access.namespace(location) or next(of_addons, "default")


def record(cluster: Cluster) -> None:
    if isinstance(cluster, Existing):
        with cluster.environment.changing() as stored:
            stored.location = cluster.location
        access.write_kubeconfig(cluster.environment, cluster.location)


def pushed(data: Any, planner: Planner) -> Any:
    """The data with each build under its name in `pushTo`."""
    text = json.dumps(data)
    for build in (build for part in planner.parts for build in part.builds):
        local = build.reference.partition(tag := placeholder(build.name))[0]
        text = text.replace(local + tag, f"{planner.settings.push_to.rstrip('/')}/{build.name}{local[-1]}{tag}")
    return json.loads(text)


def adapt(parts: list[Part], planner: Planner) -> None:
    builds = [build for part in planner.parts for build in part.builds]
    if builds and not planner.settings.push_to:
        raise Refusal(
            f"The image {builds[0].name} has to reach the nodes. Set `pushTo` to a registry that they can pull from."
        )
    for part in [*parts, *(one.upgrade for one in parts if one.upgrade)]:
        part.images, part.optional_images, part.on_demand = [], [], []
        if part.chart:  # a value may give it a build's tag, but none gives it the new name
            named = {split_image(build.reference)[0]: build.reference for build in builds}
            part.chart = replace(part.chart, built=named | part.chart.built)


def admit(parts: list[Part], cluster: Cluster, environment_id: str) -> None:
    items = [item for part in parts for item in part.manifest()]
    items = [item for item in items if dig(item, "metadata.name")]
    items += [objects.make("v1", "Secret", one.name, one.namespace) for part in parts for one in part.secrets]
    charts = [helm.Release(part.chart.release, part.chart.namespace) for part in parts if part.chart]
    session = cluster.session()
    session.ownership.id = environment_id  # it may come from the state, and be in no record yet
    admission.admit(session, items, charts)
