"""Has the engine, or a project's own command, build an image."""

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from testbed.clients import commands, shell
from testbed.clients.engine import Engine, csv_field
from testbed.core.data import dig, digest
from testbed.core.errors import Failure
from testbed.core.images import IMAGE_CONTEXT, Build, qualified_image, split_image
from testbed.images import engine_images
from testbed.sources import cache
from testbed.sources.build_inputs import base_images, reads_more
from testbed.sources.mirror import Mirror


@dataclass(frozen=True)
class Built:
    tag: str
    # Whether the builder has read more than the Dockerfile shows.
    is_doubted: bool = False


def _digest_tags(listed: dict[str, str], builds: list[str]) -> list[str]:
    """ko also tags what it builds with its digest, which would keep each old build in the engine."""
    wanted = {(split_image(one)[0], listed[one]) for one in builds}
    return [one for one in listed if re.search(r":[0-9a-f]{64}$", one) and (split_image(one)[0], listed[one]) in wanted]


@dataclass(frozen=True)
class Builder:
    engine: Engine
    # It keeps apart the drafts of those who build the same image at once.
    owner: str
    # For a command, which must not reach the user's own cluster.
    kubeconfig: Path
    # A folder in which BuildKit keeps its layers between machines.
    layers: Path | None = None

    def _local_bases(self, build: Build) -> dict[str, str]:
        """The images in the engine that take the place of those that the Dockerfile names."""
        bases = {name: qualified_image(reference) for name, reference in build.bases.items()}
        if Mirror().offline:
            found = engine_images.obtain(self.engine, [], optional=base_images(build))
            bases |= {name: image.name for name, image in found.items() if "@" in name}
        return bases

    def _by_dockerfile(self, build: Build, name: str) -> bool:
        engine, bases = self.engine, self._local_bases(build)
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
        if is_local := bases or Mirror().offline:  # a builder in a container does not see the engine's images
            env |= engine.own_builder
        kept = self.layers / build.name if self.layers and not (is_local and engine.has_classic_store()) else None
        if kept:  # BuildKit never removes anything from a folder, so it writes a new one
            flags += [f"--cache-from=type=local,{csv_field(f'src={kept}')}"] if kept.exists() else []
            flags += [f"--cache-to=type=local,mode=max,{csv_field(f'dest={kept}.new')}"]
        try:
            log = shell.run(engine.program, "build", *flags, build.context, env=env, with_errors=True)
        except Failure as error:
            raise Failure(f"Cannot build the image {build.name} from {build.dockerfile}. {error}") from None
        if kept:
            cache.remove(kept)
            Path(f"{kept}.new").rename(kept)
        described = engine.inspect("image", *base_images(build), *bases.values())
        return any(dig(one, "Config.OnBuild") for one in described) or reads_more(build, log)

    def _by_command(self, build: Build) -> str:
        """The variables are those that kubebuilder's Makefile, Skaffold's and Tilt's scripts, and ko read."""
        repository, tag = build.named("").removesuffix(":"), f"{engine_images.DRAFT}-{digest(self.owner)}"
        told = dict.fromkeys(("IMAGE", "IMG", "EXPECTED_REF"), name := f"{repository}:{tag}") | {"IMAGE_TAG": tag}
        told |= dict.fromkeys(("IMAGE_REPO", "KO_DOCKER_REPO"), repository)
        self.engine.run("rmi", name, check=False)  # a killed build's would pass for this one's
        env = self.engine.environ(**told, KUBECONFIG=str(self.kubeconfig), BUILDX_NO_DEFAULT_ATTESTATIONS="1")
        words = [
            re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda one: told.get(one[1] or one[2], one[0]), word)
            for word in build.command
        ]
        commands.run(words, build.context, env, None)
        if not (made := engine_images.held(self.engine, [name]).get(name)):
            raise Failure(
                f"`{shlex.join(build.command)}` left no image {name} in {self.engine.program}. "
                "Have it build $IMAGE, or $IMAGE_REPO with the tag $IMAGE_TAG, and load that into the engine."
            )
        return made.name

    def build(self, build: Build) -> Built:
        """Afterwards the engine has it under a tag that holds its ID, and has only its last few builds."""
        engine, is_doubted = self.engine, False
        if build.source:
            name, drafts = engine_images.obtain(engine, [build.source])[build.source].name, []
        elif build.command:
            drafts = [name := self._by_command(build)]
        else:
            # It needs a name at once: Docker's containerd store cannot tag the ID that the builder reports.
            drafts = [name := f"localhost/{engine_images.DRAFT}:{digest(self.owner, build.name)}"]
            is_doubted = self._by_dockerfile(build, name)
        listed = engine_images.tags(
            engine, "" if build.source or build.command else f"{engine_images.LABEL}={build.name}"
        )
        names = {short_id: qualified_image(build.named(f"id-{short_id}")) for short_id in listed.values()}
        engine.run("tag", name, names[listed[name]])
        earlier = [one for one, short_id in listed.items() if one == names[short_id] != names[listed[name]]]
        old = earlier[engine_images.KEPT_BUILDS - 1 :]
        if unwanted := [*drafts, *old, *_digest_tags(listed, old)]:
            engine.run("rmi", *unwanted, check=False)  # one that is in use stays
        return Built(f"id-{listed[name]}", is_doubted)
