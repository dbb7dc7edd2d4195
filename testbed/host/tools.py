"""Finds the programs that testbed drives, and installs a pinned release of any that is missing or too old."""

import json
import os
import platform
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from testbed import pins
from testbed.errors import Failure, Missing, Refusal
from testbed.home import home
from testbed.host import cache, shell
from testbed.host.mirror import Mirror


@dataclass(frozen=True)
class Release:
    url: str
    sums: str
    ask_version: tuple[str, ...] = ("version",)


def _github(repository: str, asset: str) -> str:
    return f"https://github.com/{repository}/releases/download/v{{version}}/{asset}"


def _github_digests(repository: str) -> str:
    return f"https://api.github.com/repos/{repository}/releases/tags/v{{version}}"


RELEASES = {
    "pulumi": Release(
        _github("pulumi/pulumi", "pulumi-v{version}-{os}-{node_arch}.tar.gz"),
        _github("pulumi/pulumi", "pulumi-{version}-checksums.txt"),
    ),
    "kind": Release(_github("kubernetes-sigs/kind", "kind-{os}-{arch}"), "{url}.sha256sum"),
    "kubectl": Release(
        "https://dl.k8s.io/release/v{version}/bin/{os}/{arch}/kubectl", "{url}.sha256", ("version", "--client")
    ),
    "helm": Release("https://get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz", "{url}.sha256sum"),
    "k3d": Release(_github("k3d-io/k3d", "k3d-{os}-{arch}"), _github("k3d-io/k3d", "checksums.txt")),
    "kwokctl": Release(
        _github("kubernetes-sigs/kwok", "kwokctl-{os}-{arch}"), _github_digests("kubernetes-sigs/kwok"), ("--version",)
    ),
    **{
        f"pulumi-resource-{plugin}": Release(
            _github(f"pulumi/pulumi-{plugin}", f"pulumi-resource-{plugin}-v{{version}}-{{os}}-{{arch}}.tar.gz"),
            _github_digests(f"pulumi/pulumi-{plugin}"),
        )
        for plugin in pins.PLUGINS
    },
}


def extend_path() -> None:
    """Only tools that were missing or too old are in this folder, so it can go first."""
    folder = str(home() / "bin")
    if folder not in os.environ.get("PATH", "").split(os.pathsep):
        os.environ["PATH"] = os.pathsep.join([folder, os.environ.get("PATH", os.defpath)])


def found_version(name: str) -> str | None:
    """The version of the program on PATH, or None if there is none that works."""
    extend_path()
    if not (program := shutil.which(name)):
        return None
    try:
        said = shell.run(program, *RELEASES[name].ask_version, timeout=30)
    except Failure:
        return None
    return match[0] if (match := re.search(r"\d+\.\d+\.\d+", said)) else None


def is_usable(name: str, version: str | None) -> bool:
    return bool(version and Version(version) >= Version(pins.TOOLS[name][1]))


def _platform() -> dict[str, str]:
    system = platform.system().lower()
    arch = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}.get(platform.machine().lower())
    if not arch or system not in ("linux", "darwin"):
        raise Refusal(f"No tools are published for {system} on {platform.machine()}. Put them on PATH yourself.")
    return {"os": system, "arch": arch, "node_arch": arch.replace("amd64", "x64")}


def _published_sum(sums: str, asset: str) -> str:
    if sums.lstrip().startswith("{"):
        sums = "\n".join(f"{one.get('digest')} {one['name']}" for one in json.loads(sums)["assets"])
    for checksum, name in re.findall(r"\b([0-9a-f]{64})[ *]*(\S*)", sums):
        if Path(name).name in ("", asset):
            return str(checksum)
    raise Refusal(f"No checksum is published for {asset}, so it is not installed. Put it on PATH yourself.")


def download(name: str, mirror: Mirror) -> Path:
    """The file that a tool is installed from."""
    if name == "nvkind":
        return _build_nvkind(mirror)
    version = pins.TOOLS[name][0] if name in pins.TOOLS else pins.PLUGINS[name.removeprefix("pulumi-resource-")]
    url = RELEASES[name].url.format(version=version, **_platform())
    if mirror.offline:
        mirror.file(url)  # name the tool as missing, not its checksum
    sums = mirror.file(RELEASES[name].sums.format(version=version, url=url)).read_text()
    return mirror.file(url, _published_sum(sums, url.rpartition("/")[2]))


def _build_nvkind(mirror: Mirror) -> Path:
    """It has no releases. Go checks the module against its checksum database."""
    package = f"github.com/NVIDIA/nvkind/cmd/nvkind@{pins.NVKIND_COMMIT}"

    def build(path: Path) -> None:
        if not shutil.which("go"):
            raise Failure("nvkind is built from source. Install Go 1.24 or later and a C compiler.")
        shell.run("go", "install", package, env=shell.environ({"GOBIN": str(path.parent)}))

    return mirror.get(f"{package}/{{os}}-{{arch}}/nvkind".format(**_platform()), build)


def unpack(file: Path, folder: Path, name: str) -> None:
    folder.mkdir()
    if file.name.endswith(".tar.gz"):
        shell.run("tar", "-xzf", file, "-C", folder)
    else:
        shutil.copyfile(file, folder / name)
        (folder / name).chmod(0o755)


def _install(name: str) -> None:
    mirror = Mirror()
    if not mirror.offline:
        print(f"Installing {name} into {home() / 'bin'}", file=sys.stderr)
    file = download(name, mirror)
    folder = cache.create(home() / "tools" / cache.file_digest(file)[:16], lambda draft: unpack(file, draft, name))
    program = next(path for path in folder.rglob(name) if path.is_file())
    (home() / "bin").mkdir(exist_ok=True)
    draft = home() / "bin" / f".{name}.{os.getpid()}"
    draft.symlink_to(program)
    draft.replace(home() / "bin" / name)


def _is_present(name: str) -> bool:
    if not (program := shutil.which(name)) or name == "nvkind":  # it reports no version
        return bool(program)
    # Asking takes up to 0.3 s a tool, on every `up`.
    key = ["version", program, Path(program).stat().st_mtime_ns, Path(program).stat().st_size]
    return is_usable(name, cache.memo(key, lambda: found_version(name)))


def ensure(*names: str) -> None:
    extend_path()
    missing: list[str] = []
    for name in names:
        try:
            if not _is_present(name):
                _install(name)
        except Missing as error:
            missing += error.things
    if missing:
        raise Missing(missing)
