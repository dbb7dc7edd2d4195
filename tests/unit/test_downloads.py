import hashlib
import http.server
import io
import json
import os
import tarfile
import threading
from contextlib import nullcontext
from functools import partial

import pytest

from testbed.clients import shell, tools
from testbed.config import pins
from testbed.core.errors import Missing, Refusal
from testbed.sources import releases
from testbed.sources.mirror import Mirror
from tests.support.files import write

KIND = f"#!/bin/sh\necho kind v{pins.TOOLS['kind'][0]}\n".encode()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A download site on loopback that publishes kind, and a PATH with a kind that is too old."""
    write(tmp_path / "old", {"kind": "#!/bin/sh\necho kind v0.20.0\n"})
    (tmp_path / "old/kind").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'old'}:/usr/bin:/bin")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("TESTBED_MIRROR")
    (folder := tmp_path / "site").mkdir()
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        def publish(name, content, sums=None):
            (folder / name).write_bytes(content)
            checksum = hashlib.sha256(content).hexdigest()
            (folder / "sums").write_text((sums or "{sum}  {name}\n").replace("{sum}", checksum).replace("{name}", name))
            address = f"http://127.0.0.1:{server.server_port}"
            monkeypatch.setitem(releases.RELEASES, "kind", releases.Release(f"{address}/{name}", f"{address}/sums"))

        yield publish
        server.shutdown()


@pytest.mark.parametrize(
    "sums",
    [
        "{sum}",
        "0" * 64 + "  other\n{sum}  _dist/{name}\n",
        json.dumps({"assets": [{"name": "other", "digest": None}, {"name": "{name}", "digest": "sha256:{sum}"}]}),
    ],
)
def test_a_tool_that_is_too_old_is_replaced(site, sums):
    site("kind", KIND, sums)
    releases.ensure("kind")
    assert pins.TOOLS["kind"][0] in shell.run("kind", "version")


def test_a_tool_is_unpacked_and_later_installed_from_the_mirror(site, home, tmp_path, monkeypatch):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        member = tarfile.TarInfo("linux/kind")
        member.size, member.mode = len(KIND), 0o755
        tar.addfile(member, io.BytesIO(KIND))
    site("kind.tar.gz", archive.getvalue())
    releases.download("kind", Mirror())
    (tmp_path / "site/kind.tar.gz").unlink()
    monkeypatch.setenv("TESTBED_MIRROR", str(home / "mirror"))
    monkeypatch.setenv("TESTBED_HOME", str(tmp_path / "another"))
    releases.ensure("kind")
    assert tools.found_version("kind") == pins.TOOLS["kind"][0]


def test_the_programs_that_come_with_a_tool_are_linked_too(site, home):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        for name in ("kind", "kind-language-python", "LICENSE"):
            member = tarfile.TarInfo(f"linux/{name}")
            member.size, member.mode = len(KIND), 0o755
            tar.addfile(member, io.BytesIO(KIND))
    site("kind.tar.gz", archive.getvalue())
    releases.ensure("kind")
    assert sorted(path.name for path in (home / "bin").iterdir()) == ["kind", "kind-language-python"]


@pytest.mark.parametrize("is_the_api", [True, False])
def test_only_githubs_api_gets_the_token(site, monkeypatch, is_the_api):
    site("kind", KIND)
    handler, seen = http.server.SimpleHTTPRequestHandler, {}
    monkeypatch.setattr(handler, "log_message", lambda one, *_: seen.update({one.path: one.headers["Authorization"]}))
    monkeypatch.setenv("GITHUB_TOKEN", "word")
    if is_the_api:
        monkeypatch.setattr(releases, "_GITHUB_API", releases.RELEASES["kind"].sums.removesuffix("/sums"))
    releases.download("kind", Mirror())
    assert seen == {"/sums": "Bearer word" if is_the_api else None, "/kind": None}


def test_a_download_with_the_wrong_checksum_is_not_installed(site, home):
    site("kind", KIND, "0" * 64)
    with pytest.raises(Refusal, match="does not match"):
        releases.ensure("kind")
    assert not (home / "bin/kind").exists()


@pytest.mark.parametrize(
    ("system", "machine", "asset"), [("Darwin", "arm64", "darwin-arm64"), ("Linux", "x86_64", "linux-x64")]
)
def test_a_mirror_names_all_that_it_lacks_for_this_platform(monkeypatch, tmp_path, system, machine, asset):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr("platform.machine", lambda: machine)
    with pytest.raises(Missing) as refusal:
        releases.ensure("pulumi", "kind")
    assert len(refusal.value.things) == 2
    assert refusal.value.things[1].endswith(f"{asset}.tar.gz")


def test_an_address_cannot_leave_the_mirror():
    with pytest.raises(Refusal, match="not a plain address"):
        Mirror().file("https://example.com/../../secret")


@pytest.mark.parametrize(("status", "requests"), [(503, 3), (404, 1)])
def test_only_what_may_pass_is_tried_again(site, monkeypatch, status, requests):
    site("kind", KIND)
    handler, seen = http.server.SimpleHTTPRequestHandler, []
    serve = handler.do_GET
    monkeypatch.setattr(
        handler, "do_GET", lambda one: seen.append(1) or (serve(one) if seen[2:] else one.send_error(status))
    )
    monkeypatch.setattr("time.sleep", lambda _: None)
    with nullcontext() if status == 503 else pytest.raises(Refusal, match="404"):
        assert Mirror().file(releases.RELEASES["kind"].url).read_bytes() == KIND
    assert len(seen) == requests


@pytest.mark.parametrize(("name", "later"), [("latest.yaml", b"new"), ("v1.2.3.yaml", b"old")])
def test_an_address_with_no_version_is_fetched_again(site, name, later):
    site(name, b"old")
    path = Mirror().file(url := releases.RELEASES["kind"].url)
    site(name, b"new")
    assert Mirror().file(url).read_bytes() == b"old"
    os.utime(path, (0, 0))
    assert Mirror().file(url).read_bytes() == later
