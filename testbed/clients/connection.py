"""The two ways to an API server."""

import base64
import socket
import ssl
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import urllib3
import yaml
from urllib3.connection import HTTPConnection

from testbed.clients import shell
from testbed.core.data import Data
from testbed.core.errors import ApiError, tail

# The shell sees our end of its input close, however we end. It has a session of its own, so that it outlives us.
_PROXY = 'exec 3<&0; (trap "" TERM; read _ <&3; rm -rf "$0"; kill $$) >/dev/null 2>&1 & exec kubectl proxy "$@"'


@dataclass(frozen=True)
class Connection:
    server: str
    pool: urllib3.HTTPConnectionPool
    keeper: object = None


def _credential(section: Data, name: str) -> bytes:
    return base64.b64decode(section[f"{name}-data"]) if f"{name}-data" in section else Path(section[name]).read_bytes()


def direct(kubeconfig: Path) -> Connection:
    """To a cluster that we made, whose kubeconfig holds one client certificate. Each step saves a process by it."""
    try:
        config = yaml.load(kubeconfig.read_bytes(), yaml.CSafeLoader)
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        tls = ssl.create_default_context(cadata=_credential(cluster, "certificate-authority").decode())
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubeadm's certificates lack extensions that it asks for
        with tempfile.NamedTemporaryFile(dir=kubeconfig.parent) as pair:  # ssl reads a key from nothing but a file
            pair.write(_credential(user, "client-certificate") + b"\n" + _credential(user, "client-key"))
            pair.flush()
            tls.load_cert_chain(pair.name)
    except (OSError, LookupError, TypeError, yaml.YAMLError) as error:
        raise ApiError(0, f"{kubeconfig} is unusable: {error!r}") from None
    return Connection(cluster["server"], urllib3.connection_from_url(cluster["server"], ssl_context=tls, maxsize=8))


@cache
def through_kubectl(kubeconfig: str, context: str) -> Connection:
    """To any cluster: kubectl knows tokens, exec plugins and proxies. It listens on a socket that only we can open."""
    folder = tempfile.mkdtemp(prefix="testbed-proxy-", dir="/tmp")  # a socket's path must be short
    command = ["/bin/sh", "-c", _PROXY, folder, f"--context={context}", f"--unix-socket={folder}/api"]
    command += ["--append-server-path"]  # a server such as Rancher's has a path for each cluster
    env, pipe = shell.environ({"KUBECONFIG": kubeconfig}), subprocess.PIPE
    with tempfile.TemporaryFile("w+", dir=folder) as said:
        proxy = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=said, env=env, cwd="/", start_new_session=True
        )
        if not (proxy.stdout and proxy.stdout.readline()):
            said.seek(0)
            raise ApiError(0, f"kubectl cannot use the context {context}:\n{tail(said.read())}")

    class ToTheSocket(HTTPConnection):
        def _new_conn(self) -> socket.socket:
            (end := socket.socket(socket.AF_UNIX)).connect(f"{folder}/api")
            return end

    pool = urllib3.HTTPConnectionPool("localhost", maxsize=8)
    pool.ConnectionCls = ToTheSocket
    return Connection(f"the context {context}", pool, proxy)
