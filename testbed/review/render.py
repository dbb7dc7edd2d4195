"""A plan as one YAML stream."""

from collections.abc import Iterator

from testbed import objects, yamlfile
from testbed.host import cache
from testbed.model import Plan


def stream(plan: Plan) -> Iterator[str]:
    for part in plan.parts:
        if items := [objects.body(item) for item in part.manifest()]:
            # Writing the CRDs takes longer than all the rest of `render`.
            texts = cache.memo(["render", items], lambda: [yamlfile.dump(item) for item in items])
            yield from (f"---\n# Part: {part.name}\n{text}" for text in texts)
