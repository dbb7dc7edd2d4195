"""One part of the plan, such as Trainer, its Runtimes or a scheduler: images, then objects or a chart, then waits."""

import json
from collections.abc import Callable
from typing import Any

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions

from components.cluster import Cluster
from components.images import Images
from testbed import model, objects
from testbed.data import Data, digest, merged
from testbed.host import cache
from testbed.host.kube import FIELD_MANAGER
from testbed.tasks import Accepted, Apply, Installing, Task

_ANNOTATIONS = {
    # Our own waits fail early and say why. The provider's take 10 s for each Service.
    "pulumi.com/skipAwait": "true",
    "pulumi.com/patchForce": "true",
    "pulumi.com/patchFieldManager": FIELD_MANAGER,
}


class Part(pulumi.ComponentResource):
    def __init__(self, part: model.Part, cluster: Cluster, earlier: dict[str, "Part"]) -> None:
        super().__init__(f"testbed:index:{part.name.title().replace('-', '')}", part.name)
        self.part, self.cluster = part, cluster
        after = [earlier[name] for name in part.after]
        images = Images(part, cluster, self) if part.images or part.builds else None
        self.tags: dict[str, Output[str]] = merged(*(other.tags for other in after), images.tags if images else {})
        for_pods = [*(images.loads if images else []), *(one for name in part.pods_after for one in earlier[name].last)]

        prepared = self._prepare([resource for other in after for resource in other.last], for_pods)
        installed = self._objects(prepared, for_pods) + self._release(prepared + for_pods)
        content = [
            [objects.body(item) for item in part.objects],
            part.chart and [part.chart.folder.name, part.chart.values],
        ]
        # Whatever changes here or before makes the waits, and so the proof, run again.
        self.revision: Output[str] = Output.all(digest(content), self.tags, *(one.revision for one in after)).apply(
            digest
        )
        self.last: list[Resource] = prepared + for_pods + installed
        if ready := [*([Installing(part.name, finished=True)] if part.chart else []), *part.ready]:
            tasks = self._filled([task.encoded() for task in ready])
            self.last = [cluster.step(f"{part.name}: wait", tasks, cluster.inside(self, self.last), self.revision)]
        self.register_outputs({})

    def _with_tags(self, data: object, make: Callable[[dict[str, str]], Any]) -> Input[Any]:
        """Waits for just the builds that the data names, so that a preview still shows everything else."""
        text = json.dumps(data)
        needed = {name: tag for name, tag in self.tags.items() if model.placeholder(name) in text}
        return Output.all(**needed).apply(make) if needed else make({})

    def _filled(self, data: Any) -> Any:
        if isinstance(data, dict):
            return {key: self._filled(value) for key, value in data.items()}
        if isinstance(data, list):
            return [self._filled(value) for value in data]
        if isinstance(data, str) and model.UNBUILT in data:
            return self._with_tags(data, lambda tags: model.filled(data, tags))
        return data

    def _prepare(self, after: list[Resource], for_pods: list[Resource]) -> list[Resource]:
        part = self.part
        bulk = [objects.body(item) for item in part.objects if part.in_bulk(item)]
        custom = [objects.body(item) for item in part.objects if objects.is_custom(item) and not part.in_bulk(item)]

        def tasks(tags: dict[str, str]) -> list[Task]:
            return [
                *([Installing(part.name, finished=False)] if part.chart else []),
                *part.before,
                *([Apply(part.name, str(cache.store(bulk)), tags)] if bulk else []),
                *([Accepted(str(cache.store(custom)), tags)] if custom else []),
            ]

        if not (bulk or custom or part.before or part.chart):
            return after
        options = self.cluster.inside(self, after + (for_pods if part.is_large else []))
        because = part.chart and [part.chart.folder.name, self._filled(part.chart.values)]
        return [self.cluster.step(f"{part.name}: prepare", self._with_tags([bulk, custom], tasks), options, because)]

    def _objects(self, after: list[Resource], for_pods: list[Resource]) -> list[Resource]:
        """A pod that starts before its account and permissions exist backs off, so workloads come last."""
        items = [item for item in self.part.objects if not self.part.in_bulk(item)]
        workloads = objects.of_kind(items, *objects.WORKLOADS, "Pod")
        support = [self._object(item, after) for item in items if item not in workloads]
        return support + [self._object(item, after + support + for_pods) for item in workloads]

    def _object(self, item: Data, after: list[Resource]) -> Resource:
        version = item["apiVersion"] if "/" in item["apiVersion"] else f"core/{item['apiVersion']}"
        fields = self._filled(merged(objects.body(item), {"metadata": {"annotations": _ANNOTATIONS}}))
        own = ResourceOptions(provider=self.cluster.provider, replace_on_changes=self.part.immutable)
        name = objects.title(item).partition(" ")[2].replace("::", ":_:")  # `::` separates the parts of a URN
        return pulumi.CustomResource(
            f"kubernetes:{version}:{item['kind']}", name, fields, self.cluster.inside(self, after).merge(own)
        )

    def _release(self, after: list[Resource]) -> list[Resource]:
        if not (chart := self.part.chart):
            return []
        from pulumi_kubernetes.helm.v3 import Release

        return [
            Release(
                f"{self.part.name}: install the chart",
                name=chart.release,
                namespace=chart.namespace,
                chart=str(chart.folder),
                values=self._filled(chart.values),
                allow_null_values=True,
                skip_await=True,
                timeout=self.cluster.request.settings.ready_timeout,
                opts=self.cluster.inside(self, after).merge(ResourceOptions(provider=self.cluster.provider)),
            )
        ]
