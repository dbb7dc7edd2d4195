"""Gets images from the engine into the store, by the quicker of two ways."""

import json
import posixpath
import re
import shutil
import subprocess
import tarfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from tempfile import TemporaryFile
from typing import IO

from testbed.clients import shell
from testbed.clients.engine import Engine
from testbed.core.data import Data, dig
from testbed.core.errors import Failure, tail
from testbed.core.images import qualified_image
from testbed.images import engine_images, room
from testbed.images.engine_images import Image
from testbed.images.server import ImageServer, Inbox
from testbed.images.store import Store

# Below this, saving an image takes less time than the commands of a push.
_LARGE_BYTES = 250 * 10**6
_CHUNK = 1 << 20
_KNOWN = f"localhost/{engine_images.DRAFT}:known"


def saving(engine: Engine, names: list[str]) -> list[str]:
    return [engine.program, "save", *(["--multi-image-archive"] if engine.program == "podman" else []), *names]


def unpack(store: Store, stream: IO[bytes], wanted: list[Image], advance: Callable[[int], None]) -> None:
    """Reads what any engine saves, in whatever order that comes."""
    blobs, links, entries = {}, {}, []

    def chunks(file: IO[bytes]) -> Iterator[bytes]:
        while chunk := file.read(_CHUNK):
            advance(len(chunk))
            yield chunk

    with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK) as archive:
        for member in archive:
            named = re.fullmatch(r"(?:blobs/sha256/)?([0-9a-f]{64})(?:\.tar)?", member.name)
            digest = f"sha256:{named[1]}" if named else None
            if member.issym():
                links[member.name] = posixpath.normpath(posixpath.join(member.name, "..", member.linkname))
            elif digest and store.has(digest, member.size):
                blobs[member.name] = digest
                advance(member.size)
            elif member.isfile() and (file := archive.extractfile(member)):
                if member.name == "manifest.json":
                    entries = json.load(file)
                elif digest or member.name.endswith((".tar", ".json")):
                    blobs[member.name] = store.add(chunks(file), digest)
    for entry in entries:
        config, *layers = (blobs.get(links.get(name, name), "") for name in [entry["Config"], *(entry["Layers"] or [])])
        for image in wanted:
            if config and image.name in map(qualified_image, entry["RepoTags"] or []):
                store.remember(image, config, layers)


def _save(engine: Engine, store: Store, wanted: list[Image], say: Callable[[str], None]) -> None:
    """Unlike a push, it compresses nothing; but it reads every layer."""
    needed = room.size_of(wanted) - store.size(blob for image in wanted for blob in store.layers(image))
    room.require(needed, shutil.disk_usage(store.root).free, str(store.root))
    progress = room.Progress(say, f"{len(wanted)} image(s) from the engine", room.size_of(wanted))
    command, trouble = saving(engine, sorted({image.name for image in wanted})), ""
    with TemporaryFile() as complaints:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=complaints, env=engine.environ()) as process:
            assert process.stdout
            try:
                unpack(store, process.stdout, wanted, progress.advance)
            except (tarfile.TarError, OSError, KeyError) as error:
                trouble = repr(error)
        if lacking := [
            image.name for image in wanted if not store.knows(image) or (trouble and not store.manifest(image))
        ]:
            complaints.seek(0)
            said = complaints.read().decode(errors="replace") or trouble or "It changed meanwhile. Run `up` again."
            raise Failure(f"Cannot copy {', '.join(lacking)} from {engine.program} to {store.root}.\n{tail(said)}")


def _offer(inbox: Inbox, image: Image) -> None:
    """Serves the layers that the store has of an image, under one that no builder can have in its cache."""
    store, known = inbox.view.store, inbox.view.store.layers(image)
    new = store.add([tarfile.TarInfo(uuid.uuid4().hex).tobuf().ljust(tarfile.RECORDSIZE, b"\0")])
    system, _, architecture = image.platform.partition("/")
    config: Data = {
        "os": system,
        "architecture": architecture,
        "config": {"Labels": {engine_images.LABEL: engine_images.DRAFT}},
    }
    config["rootfs"] = {"type": "layers", "diff_ids": [*image.layers[: len(known)], new]}
    inbox.view.serve(_KNOWN, store.compose(store.add([json.dumps(config).encode()]), [*known, new]))


def _introduce(engine: Engine, inbox: Inbox, image: Image) -> None:
    """Docker's classic store pushes a layer again unless it has pulled it by that digest.

    `docker pull` would read each layer to learn which one it is. BuildKit's pull believes the configuration.
    """
    _offer(inbox, image)
    name = f"{inbox.address}/{_KNOWN}"
    flags, env = ["--quiet", f"--platform={image.platform}", f"--tag={name}"], inbox.env | engine.own_builder
    shell.run(engine.program, "build", *flags, "-", stdin=f"FROM {name}\n", env=env)
    engine.run("rmi", name)


def _push(server: ImageServer, wanted: list[Image], say: Callable[[str], None]) -> None:
    """It reads only the layers that the store lacks, but compressing those takes four times as long as saving."""
    engine, store = server.engine, server.store
    known = {image: size for image in wanted if (size := store.size(store.layers(image))) > _LARGE_BYTES}
    is_classic = bool(known) and engine.has_classic_store()
    has_them_compressed = not is_classic and engine.program != "podman"
    if not (chosen := [image for image, size in known.items() if has_them_compressed or size >= 0.75 * image.size]):
        return
    say(f"copying what is new in {', '.join(image.name for image in chosen)} from the engine")
    names = {image: f"localhost/{engine_images.DRAFT}:new-{place}" for place, image in enumerate(chosen)}
    with server.inbox() as inbox:
        for image in {tuple(store.layers(one)): one for one in chosen if is_classic}.values():
            _introduce(engine, inbox, image)
        try:
            for image, name in names.items():
                engine.run("tag", image.id, f"{inbox.address}/{name}")
                plain = ["--tls-verify=false"] * (engine.program == "podman")
                shell.run(engine.program, "push", *plain, f"{inbox.address}/{name}", env=inbox.env)
        finally:
            engine.run("rmi", *(f"{inbox.address}/{name}" for name in names.values()), check=False)
        inbox.view.hand_over()
        for image, name in names.items():
            pushed = store.read(inbox.view.served(name))
            for one in [store.read(inner["digest"]) for inner in dig(pushed, "manifests", [])] or [pushed]:
                store.remember(image, one["config"]["digest"], [layer["digest"] for layer in one["layers"]])


def _save_others(engine: Engine, store: Store, gapped: list[Image], say: Callable[[str], None]) -> None:
    """Docker's containerd store saves no layer that it has unpacked for another image (moby#49473). That one has it."""
    others = engine_images.held(engine, list(engine_images.tags(engine))).values()
    for other in sorted(
        (one for one in others if one.id not in {image.id for image in gapped}), key=lambda one: one.size
    ):
        if any(set(store.lacking(image)) & set(other.layers) for image in gapped):
            with suppress(Failure):
                _save(engine, store, [other], say)


def take_in(server: ImageServer, wanted: list[Image], say: Callable[[str], None]) -> None:
    """Afterwards the store has a manifest for each image that the engine can give whole."""
    store = server.store
    with suppress(Failure, OSError, KeyError, ValueError):  # what a push leaves undone is saved
        _push(server, [image for image in wanted if not store.manifest(image)], say)
    if rest := [image for image in wanted if not store.manifest(image)]:
        _save(server.engine, store, rest, say)
        if gapped := [image for image in rest if not store.manifest(image)]:
            _save_others(server.engine, store, gapped, say)
