"""Refuses what cannot work before anything is made, and installs the tools that are missing."""

import os

from testbed import clusters
from testbed.catalog.model import Part, Shape
from testbed.catalog.planner import Planner
from testbed.clients.engine import Engine
from testbed.clusters import ports
from testbed.clusters.interface import Cluster
from testbed.core import secrets
from testbed.core.errors import Missing
from testbed.images import archives, engine_images, room
from testbed.lifecycle import consent
from testbed.lifecycle.last_up import Tokens
from testbed.sources import releases
from testbed.sources.mirror import Mirror
from testbed.state import instance


def check(engine: Engine, parts: list[Part], shape: Shape | None = None) -> None:
    for part in parts:
        for variable in [
            *(one.variable for one in part.secrets),
            *(v for b in part.builds for v in b.secrets.values()),
        ]:
            secrets.require(variable)
    archives.given()
    needed = [image for part in parts for image in [*part.images, *(one.source for one in part.builds if one.source)]]
    tools = ["helm"] if any(part.chart for part in parts) else []
    if shape:
        driver = clusters.driver(shape.driver)
        needed, tools = needed + driver.images(shape), tools + driver.tools(shape)
    missing = engine_images.unobtainable(engine, needed, Mirror())
    try:
        releases.ensure(*tools)
    except Missing as error:
        missing += error.things
    if missing:
        raise Missing(missing)


def refuse_if_impossible(cluster: Cluster, planner: Planner, tokens: Tokens) -> None:
    """Asked before a cluster is made, and before the one that it replaces is removed."""
    ports.refuse_if_taken(planner.shape, cluster.environment.cluster, cluster.engine)
    layout = cluster.layout(planner.shape)
    images = {
        node: [one for part in planner.parts if node in layout.needing(part.only_controllers) for one in part.images]
        for node in layout.schedulable
    }
    room.refuse_if_short(cluster.engine, list(images.values()))
    # Plain `pulumi up` has shown the replacement in its preview.
    if tokens.changed and instance.VARIABLE in os.environ and not os.environ.get(instance.CONSENT):
        consent.require(cluster, tokens.changed)
