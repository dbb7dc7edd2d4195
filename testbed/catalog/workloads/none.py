"""No project: a cluster, its hardware and a scheduler, proven by one pod."""

from testbed.catalog import proof
from testbed.catalog.contracts import Site, Workload
from testbed.catalog.model import Part
from testbed.steps.proof import Prove


def parts(site: Site) -> list[Part]:
    pod = proof.pod(site, proof.pod_spec(site))
    return [Part("proof", site.earlier, ready=[Prove([pod], site.namespace, site.scheduler.name)])]


WORKLOAD = Workload(parts)
