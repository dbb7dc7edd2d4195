"""Registers a plan with Pulumi. What to install is decided in `testbed.catalog`; these only give it an order."""

from components.cluster import Cluster
from components.outputs import publish
from components.part import Part

__all__ = ["Cluster", "Part", "publish"]
