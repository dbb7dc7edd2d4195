"""Node labels: the domains that nodes lie in, and the GPUs that they have."""

from testbed.catalog.contracts import Site
from testbed.catalog.model import Part
from testbed.steps.waits import Current


def labels(site: Site, index: int, is_fake: bool) -> dict[str, str]:
    """Those of a node that takes the tests' pods. Real nodes share no domain with fake ones, where nothing runs."""
    settings, workers = site.settings, site.workload.workers
    levels = {level.label: level.nodes for level in settings.topology}
    if levels and not is_fake:
        index += -(-settings.fake_nodes // max(levels.values())) * max(levels.values())
    domains = {key: f"{key.rpartition('/')[2]}-{index // size}" for key, size in (levels or workers.topology).items()}
    return workers.labels | domains


def parts(site: Site, after: list[str]) -> list[Part]:
    keys = [level.label for level in site.settings.topology]
    items = site.scheduler.topology([*keys, "kubernetes.io/hostname"]) if keys else []
    return [Part("topology", after, objects=items, ready=[Current()])] if items else []
