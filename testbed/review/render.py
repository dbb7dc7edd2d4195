"""A plan as one YAML stream."""

import json
from collections.abc import Iterator

from testbed.catalog.model import Plan
from testbed.core import objects, yamlfile
from testbed.core.data import Data
from testbed.sources import cache
from testbed.steps.forward import Forward


def _text(item: Data) -> str:
    if objects.is_crd(item):  # writing the CRDs takes longer than all the rest of `render`
        return str(cache.memo(["render", item], lambda: yamlfile.dump(item)))
    return yamlfile.dump(item)


def stream(plan: Plan) -> Iterator[str]:
    yield from filter(None, [plan.cluster.comment])
    for part in plan.parts:
        yield from (f"---\n# Part: {part.name}\n{_text(objects.body(item))}" for item in part.manifest())
    for part in (part.upgrade for part in plan.parts if part.upgrade):
        lines = (line for item in part.manifest() for line in f"---\n{_text(objects.body(item))}".splitlines())
        yield from (f"# {line}\n" for line in [f"Part: {part.name}, after `testbed upgrade`", *lines])
    for part in plan.parts:
        for task in (task for task in part.ready if isinstance(task, Forward)):
            yield from (
                f"# Part: {part.name} forwards the Service {one['service']}, at ${name}\n"
                for name, one in task.forwards.items()
            )
    for build in (build for build in plan.builds if build.aliases or build.command):
        how = f", by {json.dumps(build.command)}" if build.command else ""
        yield f"# Image: {build.reference}{how}{''.join(f', also as {name}' for name in build.aliases)}\n"
