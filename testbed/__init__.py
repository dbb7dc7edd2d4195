"""Throw-away Kubernetes test environments. The public surface is the command, the settings and the pytest plugin."""

__version__ = "0.1.0"
