"""The registries beside the nodes: one for the environment's images, and a cache for each upstream registry."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from testbed.clients.engine import Engine, csv_field
from testbed.config import pins
from testbed.core import secrets
from testbed.core.data import dig
from testbed.core.errors import Failure
from testbed.images import engine_images
from testbed.images.store import Store
from testbed.images.view import View, folder_of
from testbed.sources import cache
from testbed.state import records
from testbed.state.environment import Environment

# As many as the nodes reach without their proxy.
MOST_CACHES = 8
_MOUNT = "/var/lib/registry"
_LOGINS, _USER = "/logins", "testbed"
_SETTINGS = [
    *["REGISTRY_LOG_LEVEL=error", "REGISTRY_STORAGE_CACHE_BLOBDESCRIPTOR=", "OTEL_TRACES_EXPORTER=none"],
    *[
        "REGISTRY_AUTH=htpasswd",
        f"REGISTRY_AUTH_HTPASSWD_REALM={_USER}",
        f"REGISTRY_AUTH_HTPASSWD_PATH={_LOGINS}/htpasswd",
    ],
    "REGISTRY_HTTP_DEBUG_ADDR=",
]
_PROXIES = [spelt for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY") for spelt in (name, name.lower())]


def _upstream(host: str) -> str:
    return "https://registry-1.docker.io" if host == "docker.io" else f"https://{host}"


@retry(retry=retry_if_exception_type(OSError), wait=wait_fixed(0.02), stop=stop_after_delay(10), reraise=True)
def await_answer(address: str) -> None:
    """The engine opens a registry's port before that listens, and does not ask twice."""
    with closing(HTTPConnection(address, timeout=5)) as connection:
        connection.request("GET", "/")
        connection.getresponse()


@dataclass(frozen=True)
class Inbox:
    """A registry that takes one push from the engine."""

    view: View
    address: str
    # The engine's variables, with the login.
    env: dict[str, str]


@dataclass
class ImageServer:
    environment: Environment
    engine: Engine

    @property
    def name(self) -> str:
        return f"{self.environment.cluster}-images"

    @property
    def store(self) -> Store:
        return Store(self.environment.home)

    @property
    def view(self) -> View:
        return View(self.store, self.store.views / self.environment.cluster)

    @cached_property
    def _lock(self) -> FileLock:
        """Several loads run at once."""
        return FileLock(self.environment.folder / "images.lock")

    @property
    def _login(self) -> str:
        return secrets.encoded(f"{_USER}:{self.environment.record.image_server.password}")

    def _caches(self) -> dict[str, str]:
        hosts = self.environment.record.image_server.caches
        return {host: f"{self.environment.cluster}-cache-{index}" for index, host in enumerate(hosts)}

    def _run(self, name: str, root: Path, *more: str, is_readonly: bool = False) -> None:
        info = self.engine.info()
        # A rootless engine's root is our user.
        is_rootless = dig(info, "host.security.rootless") or "name=rootless" in dig(info, "SecurityOptions", [])
        mounts = [f"{csv_field(f'source={root}')},target={_MOUNT}{',readonly' * is_readonly}"]
        mounts += [f"{csv_field(f'source={self.view.root}/logins')},target={_LOGINS},readonly"]
        flags = [f"--name={name}", f"--label=testbed.cluster={self.environment.cluster}", "--userns=host"]
        flags += ["--user=0" if is_rootless else f"--user={os.getuid()}:{os.getgid()}", "--security-opt=label=disable"]
        flags += [*(f"--mount=type=bind,{one}" for one in mounts), *(f"--env={one}" for one in _SETTINGS)]
        # The guard reads this, to wait for a container that the engine has begun but does not list yet.
        creating = self.environment.folder / f"creating-{name}"
        creating.write_text(f"{name} {pins.REGISTRY_IMAGE}\n")
        image = engine_images.obtain(self.engine, [pins.REGISTRY_IMAGE])[pins.REGISTRY_IMAGE].name
        self.engine.run("run", "--detach", *flags, *more, image, timeout=None)
        creating.unlink()

    def _make(self, before: records.ImageServer) -> records.ImageServer:
        import bcrypt

        # Those of a killed step, or those of format 2, which served the whole store to anybody.
        self.engine.run("rm", "--force", "--volumes", self.name, *self._caches().values(), check=False)
        cache.remove(self.store.repositories / self.environment.cluster)
        if not before.password:
            cache.remove(self.view.root)  # an earlier cluster's
        password, logins = before.password or os.urandom(24).hex(), self.view.root / "logins"
        logins.mkdir(parents=True, exist_ok=True)
        # The password is random, so a slow hash would only slow each request.
        (logins / "htpasswd").write_bytes(
            b"%s:%s\n" % (_USER.encode(), bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)))
        )
        try:
            (logins / "link").unlink(missing_ok=True)
            (logins / "link").hardlink_to(logins / "htpasswd")
            self._run(self.name, self.view.root, "--network=bridge", is_readonly=True)  # the nodes' may not exist yet
            self.engine.run("exec", self.name, "test", "-f", f"{_LOGINS}/link")
        except (Failure, OSError) as error:
            self.engine.run("rm", "--force", "--volumes", self.name, check=False)
            has_image = engine_images.held(self.engine, [pins.REGISTRY_IMAGE])
            said = [line.strip() for line in str(error).splitlines() if line.strip() and "--help" not in line][-1]
            cause = f"the engine cannot serve {self.store.root} ({said})"
            return records.ImageServer(unusable=cause if has_image else f"{pins.REGISTRY_IMAGE} cannot be had")
        return records.ImageServer([self.name], before.caches, password=password)

    def prepare(self, upstreams: list[str]) -> str:
        """Makes the one that serves the environment's images, or says why this cluster has none."""
        with self._lock:
            server = self.environment.record.image_server
            if not (server.unusable or (server.password and self.engine.inspect("container", self.name))):
                server = self._make(server)
            server.caches = list(dict.fromkeys([*server.caches, *upstreams]))[:MOST_CACHES]
            with self.environment.changing() as record:
                record.image_server = server
        return server.unusable

    @contextmanager
    def inbox(self) -> Iterator[Inbox]:
        """The only one that can be written to, and the only one with a port on this machine."""
        with TemporaryDirectory(dir=self.store.root / "drafts") as scratch:
            name, view = f"{self.name}-{Path(scratch).name}", View(self.store, Path(scratch, "view"))
            view.root.mkdir()
            try:
                self._run(name, view.root, "--network=bridge", "--publish=127.0.0.1::5000")
                address = f"127.0.0.1:{self.engine.run('port', name, '5000').strip().rpartition(':')[2]}"
                (logins := Path(scratch, "config.json")).write_text(
                    json.dumps({"auths": {address: {"auth": self._login}}})
                )
                theirs = Path(self.engine.address.get("DOCKER_CONFIG") or Path.home() / ".docker")
                for folder in ("contexts", "cli-plugins"):
                    Path(scratch, folder).symlink_to(theirs.absolute() / folder)
                await_answer(address)
                yield Inbox(view, address, self.engine.environ(DOCKER_CONFIG=scratch, REGISTRY_AUTH_FILE=str(logins)))
            finally:
                self.engine.run("rm", "--force", "--volumes", name, check=False)

    def join(self, node: str, upstreams: set[str]) -> None:
        """Only once the nodes run, so that none of them finds its former address taken."""
        with self._lock:
            wanted = {host: name for host, name in self._caches().items() if host in upstreams}
            described = self.engine.inspect("container", node, self.name, *wanted.values())
            found = {one["Name"].lstrip("/"): one for one in described}
            networks = list(dig(found.get(node), "NetworkSettings.Networks", {}))
            if not networks or self.name not in found:
                raise Failure(f"{self.name if networks else node} is gone. Run `up` again.")
            if (state := found[self.name]["State"]["Status"]) != "running":
                self.engine.run("unpause" if state == "paused" else "start", self.name, check=False)
            if networks[0] not in dig(found[self.name], "NetworkSettings.Networks", {}):
                self.engine.run("network", "connect", networks[0], self.name)
            for host in (host for host in wanted if wanted[host] not in found):
                # It ends at once if its upstream does not answer, and nodes then go there themselves.
                settings = [f"REGISTRY_PROXY_REMOTEURL={_upstream(host)}", "REGISTRY_PROXY_TTL=0s"]
                settings += [name for name in _PROXIES if name in os.environ]
                with suppress(Failure):
                    self._run(
                        wanted[host],
                        self.store.root,
                        "--rm",
                        f"--network={networks[0]}",
                        *(f"--env={one}" for one in settings),
                    )

    def routes(self, host: str) -> str:
        """The tables of a hosts.toml that send a node here first for one registry's images. Pods have no login."""
        own = f"http://{self.name}:5000/v2/{folder_of(host)}"
        addresses = [own, *(f"http://{name}:5000/v2" for one, name in self._caches().items() if one == host)]
        table = 'capabilities = ["pull", "resolve"]\noverride_path = true\n'
        return "".join(
            f'[host."{one}"]\n{table}[host."{one}".header]\nauthorization = "Basic {self._login}"\n'
            for one in addresses
        )
