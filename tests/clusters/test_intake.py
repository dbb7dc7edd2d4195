"""From the engine to the store, with no cluster."""

import os
import uuid

import pytest

from testbed.clients.engine import Engine
from testbed.images import engine_images, intake
from testbed.images.server import ImageServer
from testbed.state.environment import Environment
from tests.support.files import write

NAME = "example.com/large:1"


@pytest.fixture
def server(user):
    environment = Environment("large", f"tb-large-{uuid.uuid4().hex[:8]}", user.cwd / "home")
    environment.begin()
    server = ImageServer(environment, Engine.current())
    with server.store.in_use():
        assert not server.prepare([])
        yield server
    user.docker("rm", "--force", "--volumes", server.name)


def test_the_first_edit_on_a_large_base_neither_reads_nor_sends_it(user, server, monkeypatch):
    monkeypatch.setattr(intake, "_LARGE_BYTES", 10**6)
    store, dockerfile = server.store, "FROM scratch\nCOPY base /\nCOPY word /\n"
    write(user.cwd, {"app/Dockerfile": dockerfile})
    (user.cwd / "app/base").write_bytes(os.urandom(2 * 10**6))

    def taken(word):
        write(user.cwd, {"app/word": word})
        user.docker("build", f"--tag={NAME}", "app")
        try:
            intake.take_in(server, [image := engine_images.held(server.engine, [NAME])[NAME]], print)
        finally:
            user.docker("rmi", NAME)
        return store.read(store.manifest(image))["layers"]

    base, _ = taken("one")
    store.blob(base["digest"]).write_bytes(bytes(base["size"]))  # a pull that reads it fails, and all is saved
    same, edit = taken("two")

    assert same == base
    assert edit["mediaType"].endswith("+gzip")  # a save compresses nothing
    assert sum(path.stat().st_size > 10**6 for path in store.root.glob("docker/**/data")) == 1
    assert not [name for name in engine_images.tags(server.engine) if name.endswith(":known")]
