"""Builds an image, or takes it from a folder of builds."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

from testbed.core.data import Data
from testbed.core.images import Build
from testbed.images import archives, intake
from testbed.images.builder import Builder
from testbed.images.store import Store
from testbed.state import builds, files
from testbed.steps.context import Step
from testbed.steps.task import Task


def _take(step: Step, build: Build, archive: archives.Archive) -> bool:
    """It goes straight into the store, since the engine would unpack it only to pack it again."""
    store = Store(step.environment.home)
    with store.in_use(), Path(archive.file).open("rb") as file:
        try:
            if not store.manifest(archive.image):
                intake.unpack(store, file, [archive.image], lambda _: None)
        except (tarfile.TarError, ValueError):
            return False
        if not store.manifest(archive.image):
            return False
    files.write(builds.archive(step.environment, build.name), archive)
    return True


@dataclass(frozen=True)
class BuildImage(Task):
    """Its output takes the place of the build's placeholder."""

    build: Data
    # The digest of each input, by its name.
    inputs: dict[str, str]

    def run(self, step: Step) -> str:
        build, environment = Build(**self.build), step.environment
        builds.archive(environment, build.name).unlink(missing_ok=True)
        archive = archives.find(folder, build, step.engine) if (folder := archives.given()) else None
        if archive and _take(step, build, archive):
            tag, is_doubted = archive.tag, bool(archive.whole)
        else:
            if folder and not build.source:
                step.say(f"note: {folder} has no build of {build.name} from these inputs, so it is built here.")
            archives.give_to_engine(environment, step.engine, list(build.bases.values()))
            built = Builder(step.engine, environment.cluster, environment.kubeconfig).build(build)
            tag, is_doubted = built.tag, built.is_doubted
        if is_doubted:
            builds.doubt(environment, build.name).touch()
        builds.remember(environment, build.name, self.inputs)
        return tag
