"""Images in a node's containerd. Each `exec` costs a tenth of a second, so each does all that it can."""

import os
import re
import subprocess
from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from tempfile import TemporaryFile

from testbed.clients.engine import Engine
from testbed.core.blueprint import PROJECT_HOSTS
from testbed.core.errors import Failure, tail
from testbed.images import intake
from testbed.images.engine_images import Image

_START = """
set -e
unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy
export CONTAINERD_NAMESPACE=k8s.io
etc=/var/lib/rancher/k3s/agent/etc/containerd data=/var/lib/rancher/k3s
[ -d $etc ] || etc=/etc/containerd data=/var/lib/containerd
"""
# Its arguments are filters. Without them, ctr would add up the size of every image on the node.
_SURVEY = """
ctr --connect-timeout=2s images ls "$@"
echo @@; ctr content ls --quiet
echo @@; df -Pk $data
echo @@; cat $etc/config.toml || :
"""
# Each line of its input is a registry and our tables for it, which hold a login. The cluster's own follow them.
_ROUTE = f"""
while read -r host tables; do
  folder=$etc/certs.d/$host file=$etc/certs.d/$host/hosts.toml
  mkdir -p "$folder"
  [ ! -f "$file" ] || grep -q '^# testbed' "$file" || cp "$file" "$folder/theirs"
  for theirs in "$folder/theirs" "{PROJECT_HOSTS}/$host/hosts.toml" {PROJECT_HOSTS}/_default/hosts.toml \\
    $etc/certs.d/_default/hosts.toml /dev/null; do [ ! -e "$theirs" ] || break; done
  {{ sed '/^ *\\[/,$d' "$theirs"; printf '\\n# testbed\\n%b' "$tables"; sed -n '/^ *\\[/,$p' "$theirs"; }} >"$file.$$"
  mv "$file.$$" "$file"
done
"""
# Each argument is a list of platforms and names.
# From containerd 2, the daemon would pull, through its proxy.
_PULL = """
set -f
case $(ctr images pull --help) in *--local*) here=--local ;; *) here= ;; esac
in_turn() {
  while [ $# -gt 0 ]; do
    ctr images pull $here --hosts-dir $etc/certs.d --platform "$1" "$2" >/dev/null
    shift 2
  done
}
pulls=
for list; do
  in_turn $list &
  pulls="$pulls $!"
done
for pull in $pulls; do wait "$pull"; done
"""
_TAG = 'while [ $# -gt 0 ]; do ctr images tag --force "$1" "$2"; shift 2; done'
_UNITS = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}


def _lines(routes: dict[str, str]) -> str:
    return "".join(host + " " + tables.replace("\n", "\\n") + "\n" for host, tables in routes.items())


def route(engine: Engine, node: str, routes: dict[str, str]) -> None:
    """Tells a node where to find each registry's images."""
    engine.run("exec", "-i", node, "sh", "-c", _START + _ROUTE, stdin=_lines(routes))


@dataclass(frozen=True)
class Node:
    """As it was when it was looked at."""

    engine: Engine
    name: str
    # The digest of each image that was asked for, by its name.
    images: dict[str, str]
    blobs: set[str]
    free: int
    snapshotter: str

    @classmethod
    def surveyed(cls, engine: Engine, name: str, images_asked: list[str], routes: dict[str, str]) -> "Node":
        """It also does the work of `route`."""
        script, filters = _START + _SURVEY + _ROUTE, [f'name=="{image}"' for image in images_asked]
        said = engine.run("exec", "-i", name, "sh", "-c", script, "sh", *filters, stdin=_lines(routes))
        listing, blobs, disk, config = said.split("@@\n", 3)
        images = {row[0]: row[2] for row in map(str.split, listing.splitlines()) if len(row) > 2}
        snapshotter = re.search(r"""(?m)^\s*snapshotter\s*=\s*["']([\w.-]+)""", config)
        free = int(disk.splitlines()[-1].split()[3]) * 1024
        return cls(engine, name, images, set(blobs.split()), free, snapshotter[1] if snapshotter else "")

    def _exec(self, script: str, *arguments: str) -> list[str]:
        snapshotter = f"--env=CONTAINERD_SNAPSHOTTER={self.snapshotter}"
        return ["exec", "-i", snapshotter, self.name, "sh", "-c", _START + script, "sh", *arguments]

    def pull(self, images: list[Image]) -> None:
        """Those with one base go in turn, since pulls that run at once would each unpack it."""
        by_base = defaultdict[tuple[str, ...], list[str]](list)
        for image in images:
            by_base[image.base] += [image.platform, image.name]
        self.engine.run(*self._exec(_PULL, *map(" ".join, by_base.values())), timeout=None)

    def tag(self, aliases: dict[str, str]) -> None:
        self.engine.run(*self._exec(_TAG, *(word for alias, name in aliases.items() for word in (name, alias))))

    def received(self, sizes: dict[str, int]) -> int:
        """How much of these blobs has arrived by now."""
        said = self.engine.run(*self._exec("ctr content active; ctr content ls --quiet"), check=False)
        begun = re.findall(r"(sha256:\w+)[ \t]+([\d.]+)([kMG]?)B", said)
        done = {digest: int(float(size) * _UNITS[unit]) for digest, size, unit in begun}
        whole = set(said.splitlines())
        return sum(size if digest in whole else done.get(digest, 0) for digest, size in sizes.items())


def stream(names: list[str], nodes: list[Node]) -> None:
    """Sends one archive into all the nodes at once.

    `kind load` writes the archive to disk first, and asks for all platforms, which a pulled image does not have.
    """
    engine = nodes[0].engine
    with TemporaryFile() as complaints:
        with suppress(BrokenPipeError), ExitStack() as running:

            def start(command: list[str], stdin: int | None, stdout: int) -> "subprocess.Popen[bytes]":
                process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=complaints, env=engine.environ())
                return running.enter_context(process)

            importers = [
                start([engine.program, *node._exec("ctr images import -")], subprocess.PIPE, subprocess.DEVNULL)
                for node in nodes
            ]
            archive = start(intake.saving(engine, names), None, subprocess.PIPE).stdout
            while archive and (chunk := os.read(archive.fileno(), 1 << 20)):
                for importer in importers:
                    assert importer.stdin
                    importer.stdin.write(chunk)
        complaints.seek(0)
        if any(importer.returncode for importer in importers):
            raise Failure(tail(complaints.read().decode(errors="replace")))
