"""Builds an image."""

import re
from dataclasses import dataclass
from pathlib import Path

from testbed.clients import commands, shell
from testbed.clients.engine import csv_field
from testbed.core.data import Data, dig, digest
from testbed.core.errors import Failure
from testbed.core.images import IMAGE_CONTEXT, Build, qualified_image
from testbed.images import engine_images
from testbed.sources.build_inputs import base_images, reads_more
from testbed.sources.mirror import Mirror
from testbed.state import builds
from testbed.steps.context import Step
from testbed.steps.task import Task

# In a build's reference. Its placeholder would make its step wait for its own output.
OWN_TAG = "{id}"


def _local_bases(step: Step, build: Build) -> dict[str, str]:
    """The images in the engine that take the place of those that the Dockerfile names."""
    bases = {name: qualified_image(reference) for name, reference in build.bases.items()}
    if Mirror().offline:
        found = engine_images.obtain(step.engine, [], optional=base_images(build))
        bases |= {name: image.name for name, image in found.items() if "@" in name}
    return bases


def _build(step: Step, build: Build, name: str) -> None:
    engine, bases = step.engine, _local_bases(step, build)
    contexts = {one: IMAGE_CONTEXT + image for one, image in bases.items()} | build.contexts
    file = str(Path(build.context, build.dockerfile))
    flags = [f"--file={csv_field(file)}"] if engine.program == "podman" else [f"--file={file}", "--load"]
    flags += [f"--tag={name}", f"--label={engine_images.LABEL}={build.name}"]
    flags += [f"--build-arg={one}={value}" for one, value in build.args.items()]
    flags += [f"--build-context={one}={value}" for one, value in contexts.items()]
    flags += [f"--secret=id={one},env={variable}" for one, variable in build.secrets.items()]
    flags += [f"--target={build.target}"] if build.target else []
    # An attestation holds the time, and would give the same sources a new ID on every build.
    env = engine.environ(DOCKER_BUILDKIT="1", BUILDX_NO_DEFAULT_ATTESTATIONS="1", BUILDKIT_PROGRESS="plain")
    if bases or Mirror().offline:  # a builder in a container does not see the engine's images
        env["BUILDX_BUILDER"] = engine.address.get("DOCKER_CONTEXT") or "default"
    try:
        log = shell.run(engine.program, "build", *flags, build.context, env=env, with_errors=True)
    except Failure as error:
        raise Failure(f"Cannot build the image {build.name} from {build.dockerfile}. {error}") from None
    has_triggers = any(
        dig(one, "Config.OnBuild") for one in engine.inspect("image", *base_images(build), *bases.values())
    )
    if has_triggers or reads_more(build, log):
        builds.doubt(step.environment, build.name).touch()


def _build_by_command(step: Step, build: Build) -> str:
    """The variables are those that kubebuilder's Makefile, Skaffold's and Tilt's scripts, and ko read."""
    repository = build.reference.removesuffix(f":{OWN_TAG}")
    name = f"{repository}:{(tag := f'{engine_images.DRAFT}-{digest(step.environment.cluster)}')}"
    told = dict.fromkeys(("IMAGE", "IMG", "EXPECTED_REF"), name) | {"IMAGE_TAG": tag}
    told |= dict.fromkeys(("IMAGE_REPO", "KO_DOCKER_REPO"), repository)
    step.engine.run("rmi", name, check=False)  # a killed build's would pass for this one's
    env = step.engine.environ(**told, KUBECONFIG=str(step.environment.kubeconfig), BUILDX_NO_DEFAULT_ATTESTATIONS="1")
    words = [
        re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda one: told.get(one[1] or one[2], one[0]), word) for word in build.command
    ]
    commands.run(words, build.context, env, None)
    if not (made := engine_images.held(step.engine, [name]).get(name)):
        raise Failure(
            f"`{' '.join(build.command)}` left no image {name} in {step.engine.program}. "
            "Have it build $IMAGE, or $IMAGE_REPO with the tag $IMAGE_TAG, and load that into the engine."
        )
    return made.name


@dataclass(frozen=True)
class BuildImage(Task):
    """Its output takes the place of the build's placeholder."""

    build: Data
    # The digest of each input, by its name.
    inputs: dict[str, str]

    def run(self, step: Step) -> str:
        build, engine = Build(**self.build), step.engine

        def reference(short_id: str) -> str:
            return qualified_image(build.reference.replace(OWN_TAG, f"id-{short_id}"))

        if build.source:
            name, drafts = engine_images.obtain(engine, [build.source])[build.source].name, []
        elif build.command:
            drafts = [name := _build_by_command(step, build)]
        else:
            # It needs a name at once: Docker's containerd store cannot tag the ID that the builder reports.
            drafts = [name := f"localhost/{engine_images.DRAFT}:{digest(step.environment.cluster, build.name)}"]
            _build(step, build, name)
        listed = engine_images.tags(
            engine, "" if build.source or build.command else f"{engine_images.LABEL}={build.name}"
        )
        engine.run("tag", name, reference(listed[name]))
        earlier = [one for one, short_id in listed.items() if one == reference(short_id) != reference(listed[name])]
        if unwanted := [*drafts, *earlier[engine_images.KEPT_BUILDS - 1 :]]:
            engine.run("rmi", *unwanted, check=False)  # one that is in use stays
        builds.remember(step.environment, build.name, self.inputs)
        return f"id-{listed[name]}"
