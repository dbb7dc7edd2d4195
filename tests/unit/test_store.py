import gzip
import hashlib
import io
import json
import os
import socket
import tarfile
import time
from threading import Thread

import pytest

from testbed.core.errors import Refusal
from testbed.core.images import node_image, tagged_image
from testbed.images import intake, room, server
from testbed.images.engine_images import Image
from testbed.images.store import Store, blob_in
from testbed.images.view import View

NAME, LAYERS = "docker.io/library/app:1", [b"base" * 10**6, b"edit", b"edit"]


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def config(layers):
    return json.dumps({"rootfs": {"diff_ids": list(map(digest, layers))}}).encode()


def image(layers=LAYERS):
    return Image(NAME, digest(config(layers)), tuple(map(digest, layers)), sum(map(len, layers)), "linux/amd64")


def saved(engine, layers=LAYERS):
    """An archive as that engine writes it. Docker before 25 stores a repeated layer as a link."""
    blobs = [gzip.compress(one, mtime=0) for one in layers] if engine == "containerd" else layers
    pattern = {"podman": "{hex}.tar", "docker 24": "{place}/layer.tar"}.get(engine, "blobs/sha256/{hex}")
    names = [pattern.format(hex=digest(one)[7:], place=place) for place, one in enumerate(blobs)]
    own = ("blobs/sha256/{}" if "blobs" in pattern else "{}.json").format(digest(config(layers))[7:])
    manifest = json.dumps([{"Config": own, "RepoTags": ["app:1"], "Layers": names}]).encode()
    members, first = {own: config(layers), **dict(zip(names, blobs, strict=True)), "manifest.json": manifest}, {}
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if first.setdefault(content, name) == name:
                member.size = len(content)
            else:
                member.type, member.linkname = tarfile.SYMTYPE, f"../{first[content]}"
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def fill(store, archive, wanted=None):
    with store.in_use():
        intake.unpack(store, io.BytesIO(archive), [wanted or image()], lambda _: None)
        return store.manifest(wanted or image())


def age(store, days):
    for path in store.root.rglob("data"):
        os.utime(path, (then := path.stat().st_mtime - days * 86400, then))


def view(store, cluster):
    return View(store, store.views / cluster)


@pytest.fixture
def store(home):
    return Store(home)


@pytest.mark.parametrize("engine", ["docker", "docker 24", "containerd", "podman"])
def test_every_engines_archive_gives_a_manifest_that_a_node_can_verify(store, engine):
    manifest = store.read(fill(store, saved(engine)))
    for described in [manifest["config"], *manifest["layers"]]:
        content = store.blob(described["digest"]).read_bytes()
        assert (digest(content), len(content)) == (described["digest"], described["size"])
    opened = gzip.decompress if manifest["layers"][0]["mediaType"].endswith("+gzip") else bytes
    assert [opened(store.blob(one["digest"]).read_bytes()) for one in manifest["layers"]] == LAYERS


def test_an_edit_shares_its_base_with_what_nodes_hold_whatever_its_compression(store):
    before, edited = store.read(fill(store, saved("docker"))), [LAYERS[0], b"other"]
    assert store.layers(image(edited)) == [digest(LAYERS[0])]
    assert store.read(fill(store, saved("containerd", edited), image(edited)))["layers"][0] == before["layers"][0]


def test_an_archive_that_is_cut_off_leaves_no_half_of_a_layer(store):
    with pytest.raises(tarfile.ReadError):
        fill(store, saved("docker")[: 2 * 10**6])
    assert not store.blob(digest(LAYERS[0])).exists()
    store.prune()
    assert not list((store.root / "drafts").iterdir())
    assert fill(store, saved("docker"))


def test_a_tag_that_moved_while_it_was_saved_is_not_taken_for_the_image(store):
    assert fill(store, saved("docker", [b"another"])) is None


def test_one_name_is_another_image_in_each_environment(store):
    manifests = {"tb-a": fill(store, saved("docker")), "tb-b": fill(store, saved("docker", [b"b"]), image([b"b"]))}
    for cluster, manifest in manifests.items():
        view(store, cluster).serve(NAME, manifest)
    assert {cluster: view(store, cluster).served(NAME) for cluster in manifests} == manifests
    assert [digest(b"b")[7:] in str(list(view(store, one).root.rglob("*"))) for one in manifests] == [False, True]


@pytest.mark.parametrize(("days", "most", "stays"), [(13, 10**9, True), (15, 10**9, False), (1, 10**6, False)])
def test_the_store_is_bounded_by_age_and_by_size(store, days, most, stays):
    fill(store, saved("docker"))
    store.prune(0)  # what has just been served may be on its way to a node
    age(store, days)
    with store.in_use():
        store.prune(most)
        assert store.blob(digest(LAYERS[0])).exists()
    store.prune(most)
    assert bool(store.manifest(image())) == stays


def test_a_live_environment_keeps_only_its_newest_builds(store, home):
    (home / "environments/tb-a").mkdir(parents=True)
    own, layers = view(store, "tb-a"), [b"build %d" % number for number in range(7)]
    for number, layer in enumerate(layers):
        own.serve(f"docker.io/library/app:id-{number}", fill(store, saved("docker", [layer]), image([layer])))
        os.utime(next(own.root.rglob(f"id-{number}/current/link")), (number, number))
    age(store, 15)
    store.prune()
    for root in (store.root, own.root):
        assert [layer for layer in layers if blob_in(root, digest(layer)).exists()] == layers[2:]


def test_a_live_environment_keeps_its_images_and_one_that_is_gone_keeps_nothing(store, home):
    view(store, "tb-a").serve(NAME, manifest := fill(store, saved("docker")))
    (folder := home / "environments/tb-a").mkdir(parents=True)
    age(store, 15)
    store.prune(0)
    assert view(store, "tb-a").served(NAME) == manifest == store.manifest(image())
    assert [blob_in(view(store, "tb-a").root, digest(layer)).read_bytes() for layer in LAYERS] == list(LAYERS)
    folder.rmdir()
    store.prune()
    assert [path.name for path in store.root.rglob("*") if path.is_file()] == ["lock"]


def test_too_little_disk_is_refused_with_the_sizes():
    with pytest.raises(Refusal, match=r"need 4\.4 GB in /disk, and 900 MB is free"):
        room.require(44 * 10**8, 9 * 10**8, "/disk")


def test_progress_is_in_bytes_and_is_not_said_too_often(monkeypatch):
    progress = room.Progress((said := []).append, "it", 2 * 10**9)
    progress.advance(10**8)
    later = time.monotonic() + 60
    monkeypatch.setattr(time, "monotonic", lambda: later)
    progress.advance(10**8)
    assert said == ["copying it: 2.0 GB", "copying it: 200 MB of 2.0 GB"]


def test_an_image_by_digest_has_a_tag_for_archives_and_its_digest_for_nodes():
    name = f"app:1@sha256:{'a' * 64}"
    assert tagged_image(name) == f"docker.io/library/app:digest-{'a' * 64}"
    assert node_image(name) == f"docker.io/library/app@sha256:{'a' * 64}"


def test_a_push_waits_for_a_registry_whose_port_is_open_before_it_listens():
    answers = [b"HTTP/1.1 401 Unauthorized\r\n\r\n", b"", b""]

    def serve():
        while answers:
            with listener.accept()[0] as asker:
                asker.recv(1000)
                asker.sendall(answers.pop())

    with socket.create_server(("127.0.0.1", 0)) as listener:
        Thread(target=serve, daemon=True).start()
        server.await_answer("{}:{}".format(*listener.getsockname()))
    assert answers == []
