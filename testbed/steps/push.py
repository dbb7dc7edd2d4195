"""Takes built images to a registry, for nodes that are not ours."""

from dataclasses import dataclass

from testbed.core.errors import Failure
from testbed.core.images import qualified_image
from testbed.images import archives
from testbed.steps.context import Step
from testbed.steps.task import Task


@dataclass(frozen=True)
class Push(Task):
    """It uses the engine's own login."""

    # Each image's name in the engine, and its name in the registry.
    images: list[list[str]]

    def run(self, step: Step) -> None:
        archives.give_to_engine(step.environment, step.engine, [local for local, _ in self.images])
        for local, remote in self.images:
            step.say(f"copying {remote}")
            step.engine.run("tag", qualified_image(local), remote)
            try:
                step.engine.run("push", remote, timeout=None)
            except Failure as error:
                raise Failure(
                    f"Cannot push {remote}. Check `pushTo` and `{step.engine.program} login`. {error}"
                ) from None
            finally:
                step.engine.run("rmi", remote, check=False)
