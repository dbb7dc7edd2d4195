"""Everything that is downloaded: a file at HOST/PATH, and a repository, chart or image at HOST/PATH@VERSION."""

import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential

from testbed.clients import shell
from testbed.core.data import digest
from testbed.core.errors import Failure, Missing, Refusal
from testbed.core.home import home
from testbed.core.images import qualified_image, split_image
from testbed.sources import cache

# How long a branch, or an address with no version in it, is believed.
_FRESH_SECONDS = 600
_FIXED = re.compile(r"\d+\.\d+\.\d+|[0-9a-f]{40}")


_PASSING = r"(?i)(?<![:/\w])(429|50[0234])\b|timed? ?out|connection (reset|aborted|broken)|unexpected EOF"
_PATIENTLY = Retrying(
    retry=retry_if_exception(lambda error: bool(re.search(_PASSING, str(error)))),
    stop=stop_after_attempt(5),
    wait=wait_exponential(0.5),
    reraise=True,
)


def _known_repository(url: str) -> str:
    """Its name, if `helm repo add` has been given it, and perhaps a login."""
    listed = json.loads(shell.run("helm", "repo", "list", "--output=json", check=False) or "[]") or []
    return next((one["name"] for one in listed if one["url"].rstrip("/") == url), "")


class Mirror:
    def __init__(self) -> None:
        given = os.environ.get("TESTBED_MIRROR", "").strip()
        self.offline = bool(given)
        self.root = Path(given).expanduser().resolve() if given else home() / "mirror"
        self.used: set[Path] = set()
        if self.offline and not self.root.is_dir():
            raise Refusal(f"TESTBED_MIRROR names {self.root}, which is not a folder. Correct it, or unset it.")

    def get(self, entry: str, download: Callable[[Path], object], moves: bool = False) -> Path:
        if ".." in Path(entry).parts or Path(entry).is_absolute():
            raise Refusal(f"{entry} is not a plain address. Give a host and a path with no `..`.")
        path = self.root / entry
        if self.offline and not path.exists():
            raise Missing([entry])
        if not self.offline:
            if moves and path.is_file() and path.stat().st_mtime < time.time() - _FRESH_SECONDS:
                path.unlink(missing_ok=True)
            try:
                if _PATIENTLY(cache.create, path, download).is_dir():
                    path.touch()  # what is unused for two weeks is pruned
            except (Failure, OSError, ValueError) as error:
                raise Refusal(
                    f"Cannot download {entry}. Check the address, the version and the network.\n{error}"
                ) from None
        self.used.add(path)
        return path

    def file(self, url: str, sha256: str | None = None) -> Path:
        def download(path: Path) -> None:
            import pooch

            pooch.get_logger().disabled = True
            pooch.retrieve(url, sha256, path.name, path.parent)

        address = urlsplit(url)
        query = f"-{digest(address.query)}" if address.query else ""
        entry = f"{address.netloc.rpartition('@')[2]}{address.path}{query}"
        is_fixed = sha256 or (_FIXED.search(address.path) and "latest" not in address.path)
        path = self.get(entry, download, moves=not is_fixed)
        if sha256 and cache.file_digest(path) != sha256:
            raise Refusal(f"{path} does not match its published checksum. Delete it, and fetch it again.")
        return path

    def repository(self, address: str, ref: str) -> Path:
        is_commit = re.fullmatch(r"[0-9a-f]{7,40}", ref)

        def clone(path: Path) -> None:
            url, env = f"https://{address}", shell.environ({"GIT_TERMINAL_PROMPT": "0"})
            if is_commit:  # a server does not serve an abbreviated commit by name
                shell.run("git", "clone", "--quiet", "--filter=blob:none", "--no-checkout", url, path, env=env)
            else:
                shell.run("git", "init", "--quiet", path)
                shell.run("git", "fetch", "--quiet", "--depth=1", url, ref, env=env, cwd=path)
            shell.run("git", "checkout", "--quiet", ref if is_commit else "FETCH_HEAD", env=env, cwd=path)

        entry = f"{address}@{ref.replace('/', '%2F')}"
        fetched = self.root / entry / ".git/FETCH_HEAD"
        moves = not (self.offline or is_commit or re.match(r"v?\d+\.\d+\.\d+", ref))
        if moves and fetched.exists() and fetched.stat().st_mtime < time.time() - _FRESH_SECONDS:
            cache.remove(self.root / entry)
        return self.get(entry, clone)

    def chart(self, address: str, version: str) -> Path:
        def pull(path: Path) -> None:
            repository, _, name = address.rpartition("/")
            # With --repo, Helm wants an index of each of the user's repositories, and sends none of their logins.
            env = shell.environ(
                {name: str(path.with_name("cache")) for name in ("HELM_CACHE_HOME", "HELM_REPOSITORY_CACHE")}
            )
            if address.startswith("oci://"):
                chart = [address]
            elif known := _known_repository(repository):
                shell.run("helm", "repo", "update", known, env=env)
                chart = [f"{known}/{name}"]
            else:
                chart = [name, f"--repo={repository}", f"--repository-config={path.with_name('none.yaml')}"]
            unpacked = path.with_name("unpacked")
            shell.run("helm", "pull", *chart, "--version", version, "--untar", "--untardir", unpacked, env=env)
            next(unpacked.glob("*/Chart.yaml")).parent.rename(path)

        return self.get(f"{address.partition('://')[2]}@{version}", pull)

    @staticmethod
    def image_entry(image: str) -> str:
        return "{}@{}.tar".format(*split_image(qualified_image(image)))
