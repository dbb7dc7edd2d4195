"""`up` lays a part's upgrade aside, with its built images filled in. `testbed upgrade` carries it out."""

import base64
import gzip
import json
from dataclasses import dataclass

from testbed.core.data import Data
from testbed.core.errors import Failure
from testbed.core.objects import make
from testbed.objects.session import Session
from testbed.objects.upgrade import upgrade
from testbed.steps.context import Step
from testbed.steps.task import Task

_LABEL = "testbed/upgrade"
# A Secret holds 1 MiB.
_CHUNK = 900_000


def _secrets(session: Session, namespace: str, part: str) -> list[Data]:
    found = filter(session.owns, session.kube.all("v1", "Secret", namespace, f"{_LABEL}={part}"))
    return sorted(found, key=lambda one: one["metadata"]["name"])


def staged(session: Session, namespace: str, part: str) -> list[Data]:
    packed = b"".join(base64.b64decode(one["data"]["tasks"]) for one in _secrets(session, namespace, part))
    if not packed:
        raise Failure(f"The upgrade of {part} has been deleted from {namespace}. Run `testbed down`, and start again.")
    return list(json.loads(gzip.decompress(packed)))


@dataclass(frozen=True)
class Stage(Task):
    """The tasks may hold Secrets, so they are kept in the cluster as Helm keeps a release, and on no disk of ours."""

    namespace: str
    tasks: list[Data]

    def run(self, step: Step) -> None:
        packed = gzip.compress(json.dumps(self.tasks).encode())

        def store() -> None:
            step.delete(_secrets(step, self.namespace, step.part))
            for number, start in enumerate(range(0, len(packed), _CHUNK)):
                name, data = f"upgrade-{step.ownership.id}-{step.part}-{number:02}", packed[start : start + _CHUNK]
                fields: Data = {
                    "metadata": {"labels": {_LABEL: step.part}},
                    "data": {"tasks": base64.b64encode(data).decode()},
                }
                step.kube.create(step.marked(make("v1", "Secret", name, self.namespace, **fields)))

        step.wait("the upgrade to be stored", store)


@dataclass(frozen=True)
class Upgrade(Task):
    objects: list[Data]
    chart: Data | None

    def run(self, step: Step) -> None:
        upgrade(step, step.inventory, self.objects, self.chart)
