"""Where things are kept, and what they are called."""

import json
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from testbed.data import Data, digest
from testbed.errors import Refusal

FORMAT = 1

_package = Path(__file__).parent
# A wheel carries the Pulumi project inside the package; in a checkout it surrounds the package.
PROJECT = _package / "project" if (_package / "project").is_dir() else _package.parent


def home() -> Path:
    return Path(os.environ.get("TESTBED_HOME") or "~/.testbed").expanduser().resolve()


def own_backend() -> str:
    return (home() / "state").as_uri()


def backend() -> str:
    return os.environ.get("PULUMI_BACKEND_URL") or own_backend()


def _slug(name: str, length: int) -> str:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain)[:length].strip("-") or "stack"


@dataclass(frozen=True)
class Environment:
    """The names and files of one Pulumi stack. The names must never change: they find older releases' clusters."""

    stack: str
    cluster: str
    home: Path

    @classmethod
    def named(cls, name: str) -> "Environment":
        name = unicodedata.normalize("NFC", name.strip())
        if not name:
            raise Refusal("The name is empty. Give a stack or an instance, such as cpu-default.")
        valid = re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}", name)
        stack = name if valid else f"{_slug(name, 40)}-{digest(name)[:8]}"
        # k3d allows 32 characters. The digest keeps apart long names, and homes that share an engine.
        return cls(stack, f"tb-{_slug(stack, 19)}-{digest(backend(), stack)[:8]}", home())

    @property
    def folder(self) -> Path:
        """Everything in it goes with the cluster."""
        return self.home / "environments" / self.cluster

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    def read(self, record: str) -> Data:
        path = self.folder / f"{record}.json"
        try:
            content: Data = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        if content.pop("format", FORMAT) > FORMAT:
            raise Refusal(f"{path} was written by a newer testbed. Upgrade, or run `testbed down {self.stack}`.")
        return content

    def write(self, record: str, content: Data) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = self.folder / f"{record}.{os.getpid()}.draft"
        draft.write_text(json.dumps({"format": FORMAT, **content}, indent=1))
        draft.replace(self.folder / f"{record}.json")

    def forget(self, record: str) -> None:
        (self.folder / f"{record}.json").unlink(missing_ok=True)
