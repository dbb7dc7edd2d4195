"""Images by name, and the placeholders that stand for a build's tag until it is built."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

UNBUILT = "unbuilt."
# In the task that makes a build, whose placeholder would have that task wait for its own output.
OWN_TAG = "{id}"
IMAGE_CONTEXT = "docker-image://"
_PLACEHOLDER = re.compile(r"unbuilt\.([a-z0-9-]+)\.image")


@dataclass(frozen=True)
class Build:
    """An image to build. Its reference holds a placeholder for its ID."""

    name: str
    reference: str
    context: str
    # From the context, which it may leave.
    dockerfile: str
    target: str = ""
    args: dict[str, str] = field(default_factory=dict)
    # Paths that the Dockerfile takes in, but that cannot change the image.
    irrelevant: list[str] = field(default_factory=list)
    # Named contexts: a folder, or an address such as docker-image://NAME.
    contexts: dict[str, str] = field(default_factory=dict)
    # Each secret's ID, and the variable that holds it.
    secrets: dict[str, str] = field(default_factory=dict)
    # Other builds that it starts from: the name as its Dockerfile spells it, and that build's reference.
    bases: dict[str, str] = field(default_factory=dict)
    # A published or local image that takes the build's place.
    source: str = ""
    # More names that nodes know it by, for places where its reference cannot be put in.
    aliases: list[str] = field(default_factory=list)
    # A program that takes the Dockerfile's place, and the patterns of what it reads.
    command: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)

    def named(self, tag: str) -> str:
        return self.reference.replace(placeholder(self.name), tag).replace(OWN_TAG, tag)


def placeholder(build: str) -> str:
    """Stands for an image's ID until it is built. It is valid both as a tag and in a repository's name."""
    return f"{UNBUILT}{build}.image"


def awaited(data: object) -> set[str]:
    """The builds whose placeholders the data holds."""
    return set(_PLACEHOLDER.findall(json.dumps(data)))


def filled(data: Any, tags: dict[str, str]) -> Any:
    return json.loads(_PLACEHOLDER.sub(lambda found: tags.get(found[1], found[0]), json.dumps(data)))


def split_image(image: str) -> tuple[str, str]:
    """The repository and the tag."""
    repository, _, tag = image.partition("@")[0].rpartition(":")
    return (repository, tag) if repository and "/" not in tag else (image.partition("@")[0], "latest")


def qualified_image(image: str) -> str:
    """The name that containerd knows an image by."""
    repository, tag = split_image(image)
    host, slash, path = repository.partition("/")
    if not slash or not ("." in host or ":" in host or host == "localhost"):
        host, path = "docker.io", repository
    return f"{host}/{'library/' if host == 'docker.io' and '/' not in path else ''}{path}:{tag}"


def tagged_image(image: str) -> str:
    """The same, but a digest becomes a tag, because an archive loses a name that has none."""
    name, digest = qualified_image(image), image.partition("@")[2]
    return f"{split_image(name)[0]}:digest-{digest.partition(':')[2][:64]}" if digest else name


def node_image(image: str) -> str:
    """The name that a kubelet looks for."""
    name, digest = qualified_image(image), image.partition("@")[2]
    return f"{split_image(name)[0]}@{digest}" if digest else name
