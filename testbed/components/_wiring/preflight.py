"""Refuses what cannot work before anything is made, and installs the tools that are missing."""

from testbed import clusters
from testbed.catalog.model import Part
from testbed.catalog.shape import Shape
from testbed.clients.engine import Engine
from testbed.core import secrets
from testbed.core.errors import Missing
from testbed.images import engine_images
from testbed.sources import releases
from testbed.sources.mirror import Mirror


def check(engine: Engine, parts: list[Part], shape: Shape | None = None) -> None:
    for part in parts:
        for variable in [
            *(one.variable for one in part.secrets),
            *(v for b in part.builds for v in b.secrets.values()),
        ]:
            secrets.require(variable)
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
