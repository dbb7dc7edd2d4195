"""A cluster is a container too: a changed setting replaces it only if it holds nothing of the user's."""

from testbed.clusters.interface import Cluster
from testbed.core import objects
from testbed.core.errors import Failure, Refusal
from testbed.objects import baseline, dependents

# How the command knows this refusal among the program's.
ADVICE = "Save what you need and add --replace, or use --name for a second environment."
_MOST_NAMED = 5


def _at_stake(cluster: Cluster) -> str:
    session = cluster.session()
    try:
        if not cluster.answers():
            return "It does not answer, so what it holds is not known."
        things = [*baseline.extras(session), *session.kube.all("v1", "PersistentVolumeClaim", brief=True)]
    except Failure as error:
        return f"What it holds is not known: {error}."
    things.sort(key=lambda one: bool(objects.owners(one)) or dependents.is_kept_by_kubernetes(one))
    titles = list(dict.fromkeys(map(objects.title, things)))
    if titles:
        more = f" and {len(titles) - _MOST_NAMED} more" if titles[_MOST_NAMED:] else ""
        return f"That loses {', '.join(titles[:_MOST_NAMED])}{more}."
    is_doubtful = cluster.environment.record.has_doubtful_baseline
    return "An earlier release made it, so what is yours in it is not known." if is_doubtful else ""


def require(cluster: Cluster, changed: list[str]) -> None:
    if at_stake := _at_stake(cluster):
        raise Refusal(
            f"The {' and the '.join(changed)} of {cluster.environment.stack} cannot be changed in place, "
            f"so its cluster has to be made anew. {at_stake}\n{ADVICE}"
        )
