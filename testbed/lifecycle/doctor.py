"""Checks the machine. It changes nothing, and never calls sudo."""

import json
import os
import re
import shutil
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from testbed import clusters
from testbed.clients import gpus, tools
from testbed.clients.engine import Engine
from testbed.config import pins
from testbed.config.settings import Settings
from testbed.core import yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Failure, Refusal
from testbed.state.environment import Environment

_TOOLKIT_CONFIG = Path("/etc/nvidia-container-runtime/config.toml")
# nvkind pairs the nodes with their GPUs in the order of their names, in which worker10 comes before worker2.
_MOST_GPU_WORKERS = 9
_VOLUME_MOUNTS = "accept-nvidia-visible-devices-as-volume-mounts"
_INSTALL = {"docker": "https://docs.docker.com/get-docker/", "podman": "https://podman.io/docs/installation"}


@dataclass(frozen=True)
class Finding:
    check: str
    level: Literal["ok", "warning", "error"]
    found: str
    fix: str = ""

    def __str__(self) -> str:
        return f"{self.check}: {self.found}. {self.fix}"


def _judge(check: str, good: object, found: str, fix: str, level: Literal["warning", "error"] = "error") -> Finding:
    return Finding(check, "ok", found) if good else Finding(check, level, found, fix)


def _engine(engine: Engine) -> tuple[Finding, Data]:
    name = engine.program
    if not shutil.which(name):
        return Finding("engine", "error", f"{name} is not installed", f"Install it: {_INSTALL[name]}"), {}
    try:
        info = json.loads(engine.run("info", "--format", "{{json .}}", timeout=20))
        if info.get("ServerErrors"):
            raise Failure(info["ServerErrors"][0])
    except Failure as error:
        said = str(error).splitlines()[-1].strip()
        return Finding(
            "engine", "error", f"{name} does not answer: {said}", f"Start {name}, and check that your user may use it."
        ), {}
    return Finding("engine", "ok", f"{name} {info.get('ServerVersion') or dig(info, 'version.Version')}"), info


def _endpoint(engine: Engine) -> str:
    address = engine.address
    if engine.program == "podman":
        return address.get("CONTAINER_HOST", "")
    if address.get("DOCKER_HOST") or address.get("DOCKER_CONTEXT", "") in ("", "default"):
        return address.get("DOCKER_HOST", "")
    with suppress(Failure):
        return engine.run("context", "inspect", "--format", "{{.Endpoints.docker.Host}}", timeout=10).strip()
    return ""


def _is_this_machine(host: str) -> bool:
    """Only an address of its own can be bound. Nothing is sent to it."""
    with suppress(OSError, UnicodeError):
        family, _, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        socket.create_server(address, family=family).close()
        return True
    return False


def _place(settings: Settings, engine: Engine) -> Finding:
    endpoint = _endpoint(engine)
    url = urlsplit(endpoint if "://" in endpoint else f"tcp://{endpoint}")  # Docker takes HOST:PORT too
    if url.scheme not in ("tcp", "ssh", "http", "https") or not url.hostname or _is_this_machine(url.hostname):
        return Finding("engine's place", "ok", "this machine")
    fix = (
        "The cluster's API server would listen on that machine's loopback, out of reach from here. Run testbed where "
        "the engine runs or in its network namespace, or unset DOCKER_HOST and use a local context."
    )
    return _judge("engine's place", settings.cluster == "existing", f"remote, on {url.hostname}", fix)


def _image_store(info: Data) -> Finding:
    is_containerd = "io.containerd.snapshotter" in str(info.get("DriverStatus"))
    name = "containerd" if is_containerd else "Podman's" if "store" in info else "Docker's classic store"
    return Finding("image store", "ok", f"{name}, on {info.get('Driver') or dig(info, 'store.graphDriverName')}")


def _cgroups(info: Data) -> Finding:
    version = str(info.get("CgroupVersion") or dig(info, "host.cgroupVersion", "unknown")).removeprefix("v")
    is_rootless = "name=rootless" in dig(info, "SecurityOptions", []) or dig(info, "host.security.rootless")
    fix = "A rootless engine needs version 2. Boot the host with systemd.unified_cgroup_hierarchy=1."
    return _judge("cgroups", version != "1" or not is_rootless, f"version {version}", fix)


def _roles(settings: Settings) -> list[str]:
    """One for each node."""
    with suppress(Refusal, TypeError):  # the plan says what is wrong with the file
        if settings.kind_config and (nodes := yamlfile.document(Path(settings.kind_config)).get("nodes")):
            return [dig(node, "role", "control-plane") for node in nodes]
    return ["control-plane", *["worker"] * settings.workers]


def _builds(settings: Settings) -> bool:
    is_published = settings.source in ("", *pins.SOURCES.values()) or re.match(r"v\d+\.\d+\.\d+", settings.source)
    return not is_published or any(not image.from_ for addon in settings.addons for image in addon.images)


def _capacity(settings: Settings, info: Data) -> Iterator[Finding]:
    memory = (info.get("MemTotal") or dig(info, "host.memTotal", 0)) / 2**30
    needed = 2.7 + 0.3 * len(_roles(settings))
    fix = f"Give the engine at least {needed:.0f} GiB, or lower `workers`."
    yield _judge("memory", memory >= needed, f"{memory:.1f} GiB", fix, "warning")
    root = Path(info.get("DockerRootDir") or dig(info, "store.graphRoot", ""))
    if os.path.exists(root):  # noqa: PTH110  # it may be in a virtual machine, or closed to this user
        free = shutil.disk_usage(root).free / 2**30
        fix = "Free 10 GiB or more; `testbed sweep` removes expired environments."
        yield _judge("disk", free >= 10, f"{free:.0f} GiB free in {root}", fix, "warning" if free >= 2 else "error")


def _buildx(settings: Settings, engine: Engine, info: Data) -> Iterator[Finding]:
    if _builds(settings) and engine.program == "docker":
        has_buildx = any(plugin.get("Name") == "buildx" for plugin in dig(info, "ClientInfo.Plugins", []))
        yield _judge("buildx", has_buildx, "installed" if has_buildx else "missing", "Install Docker's buildx plugin.")


def _builder(engine: Engine) -> Iterator[Finding]:
    with suppress(Failure):
        said = engine.run("buildx", "inspect", timeout=10) if engine.program == "docker" else "Name: Buildah"
        name, driver = (re.search(rf"^{key}: *(\S+)", said, re.MULTILINE) for key in ("Name", "Driver"))
        if name:
            yield Finding("builder", "ok", name[1] + (f", with the {driver[1]} driver" if driver else ""))


def _inotify(settings: Settings) -> Iterator[Finding]:
    for name, least in (("max_user_watches", 524288), ("max_user_instances", 512)):
        if (path := Path("/proc/sys/fs/inotify", name)).exists():
            value = int(path.read_text())
            fix = f"Several nodes need more: sudo sysctl fs.inotify.{name}={least}"
            yield _judge("inotify", value >= least or len(_roles(settings)) == 1, f"{name} is {value}", fix, "warning")


def _proxy() -> Iterator[Finding]:
    names = [name for name in os.environ if name.lower() in ("http_proxy", "https_proxy")]
    local = [name for name in names if re.search(r"(^|[/@])(localhost|127\.[0-9.]+|\[::1\])(:|/|$)", os.environ[name])]
    found = f"{', '.join(local)} is on loopback, which nodes cannot reach" if local else "none on loopback"
    yield _judge("proxy", not local, found, "Give the proxy's address on the engine's network, or unset it.", "warning")


def _nvidia(settings: Settings, info: Data) -> Iterator[Finding]:
    count, sim = gpus.count(), f"sim-{settings.scheduler}" if settings.workload == "trainer" else "--set hardware=sim"
    fix = f"Install the NVIDIA driver, or use {sim}, which runs the same manifests with no GPU."
    yield _judge("NVIDIA driver", count, f"nvidia-smi lists {count} GPU(s)", fix)
    if count and (settings.gpus or 0) > count:
        yield Finding("gpus", "error", f"each node is to get {settings.gpus}", f"Set gpus to {count} or fewer.")
    if count > (settings.gpus or 1) and _roles(settings).count("worker") > _MOST_GPU_WORKERS:
        fix = f"Use {_MOST_GPU_WORKERS} workers or fewer, or give each all GPUs with `gpus: {count}`."
        yield Finding("workers", "error", "nvkind would take their own GPUs from some of them", fix)
    toolkit = shutil.which("nvidia-ctk")
    yield _judge("NVIDIA toolkit", toolkit, toolkit or "nvidia-ctk is missing", "Install the NVIDIA Container Toolkit.")
    runtime = info.get("DefaultRuntime", "unknown")
    fix = "sudo nvidia-ctk runtime configure --runtime=docker --set-as-default --cdi.enabled, then restart Docker."
    yield _judge("Docker runtime", runtime == "nvidia", f"the default is {runtime}", fix)
    # The toolkit's own programs look here first.
    moved = Path(os.environ.get("XDG_CONFIG_HOME", "/etc"), *_TOOLKIT_CONFIG.parts[2:])
    config = next((path.read_text("latin-1") for path in (moved, _TOOLKIT_CONFIG) if os.access(path, os.R_OK)), "")
    is_on = re.search(rf"^\s*{_VOLUME_MOUNTS}\s*=\s*true", config, re.MULTILINE)
    fix = f"sudo nvidia-ctk config --set {_VOLUME_MOUNTS}=true --in-place"
    yield _judge("GPUs as mounts", is_on, f"{_VOLUME_MOUNTS} is {'on' if is_on else 'off'}", fix)


def _needs(settings: Settings, engine: Engine) -> list[Finding]:
    pushes = _builds(settings) or settings.images or any(addon.images for addon in settings.addons)
    if settings.cluster == "existing" and not pushes:
        return []
    if (place := _place(settings, engine)).level == "error":
        return [place]
    finding, info = _engine(engine)
    of_engine = [finding, place, *([_image_store(info), *_buildx(settings, engine, info)] if info else [])]
    if settings.cluster == "existing":
        return of_engine
    for_nodes = [_cgroups(info), *_capacity(settings, info)] if info else []
    nvidia = _nvidia(settings, info) if settings.hardware == "gpu" else ()
    return [*of_engine, *for_nodes, *_inotify(settings), *_proxy(), *nvidia]


def machine(settings: Settings, engine: Engine) -> list[Finding]:
    """What `up` checks, and what is only worth knowing."""
    findings = _needs(settings, engine)
    answers = any((one.check, one.level) == ("engine", "ok") for one in findings)
    return [*findings, *(_builder(engine) if answers else ())]


def programs(settings: Settings) -> Iterator[Finding]:
    is_ours = settings.cluster != "existing"
    for name in ("pulumi", *([settings.cluster] if is_ours else []), "kubectl", "helm"):
        version, (pinned, oldest) = tools.found_version(name), pins.TOOLS[name]
        fix = f"It must be {oldest} or later; `testbed up` installs {pinned}."
        yield _judge(name, tools.is_usable(name, version), version or "not installed", fix, "warning")
    if settings.hardware == "gpu" and is_ours:
        nvkind = shutil.which("nvkind")
        fix = "`testbed up` builds it, with Go 1.24 or later and a C compiler."
        fix += "" if shutil.which("go") else " Install Go: https://go.dev/doc/install"
        yield _judge("nvkind", nvkind, nvkind or "not installed", fix, "warning" if shutil.which("go") else "error")


def engine_of(environment: Environment, settings: Settings) -> Engine:
    record, chosen = environment.record, settings.required_engine
    is_up = environment.phase.is_claimed or record.location
    if is_up and (record.driver == "existing") != (settings.cluster == "existing"):
        raise Refusal(f"{environment.stack} is up on another kind of cluster. Take it down before changing `cluster`.")
    engine = environment.engine(chosen)
    if chosen and engine.program != chosen:
        raise Refusal(f"{environment.stack} is up on {engine.program}. Take it down before changing `engine`.")
    return engine


def admit(environment: Environment, settings: Settings, engine: Engine) -> list[str]:
    """Refuses a machine that cannot make the cluster, and a name that is another's. Returns warnings."""
    if environment.phase.has_cluster:
        return []
    findings = _needs(settings, engine)
    if errors := [one for one in findings if one.level == "error"]:
        raise Refusal(f"This machine cannot run {environment.stack}:" + "".join(f"\n  {one}" for one in errors))
    clusters.driver(settings.cluster)(environment, engine).refuse_if_foreign()
    return [str(one) for one in findings if one.level == "warning"]
