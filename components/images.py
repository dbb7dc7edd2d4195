"""A part's images: built or pulled while the cluster starts, and then put on its nodes."""

import pulumi
from pulumi import Output, Resource, ResourceOptions

from components.cluster import Cluster
from testbed import model
from testbed.tasks import Load


class Images(pulumi.ComponentResource):
    def __init__(self, part: model.Part, cluster: Cluster, parent: Resource) -> None:
        super().__init__("testbed:index:Images", part.name, opts=ResourceOptions(parent=parent))
        options = ResourceOptions(parent=self, depends_on=[cluster.claim])
        # What takes the place of each build's placeholder.
        self.tags: dict[str, Output[str]] = {
            build.name: cluster.step(
                f"build {build.name}", [build], options, cluster.request.fingerprints[build.name]
            ).stdout
            for build in part.builds
        }
        self.loads: list[Resource] = []
        if part.images:
            self.loads.append(cluster.step(f"{part.name}: load images", [Load(sorted(set(part.images)))], options))
        if part.builds:
            references = [build.reference for build in part.builds]
            tasks = Output.all(**self.tags).apply(lambda tags: [Load(model.filled(references, tags))])
            self.loads.append(cluster.step(f"{part.name}: load builds", tasks, options))  # type: ignore[arg-type]
        self.register_outputs({})
