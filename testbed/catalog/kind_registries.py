"""Nodes find testbed's registries through a folder of hosts.toml files. A project's must work beside them."""

from pathlib import PurePosixPath

from testbed.core.blueprint import PROJECT_HOSTS, REGISTRY_HOSTS
from testbed.core.data import Data, dig, merged

_CRI = "io.containerd.grpc.v1.cri"


def _hosts_file(endpoints: list[str], tls: dict[str, Data]) -> Data:
    def host(url: str) -> Data:
        given = tls.get(url.partition("://")[2].partition("/")[0], {})
        client = [[given["cert_file"], given.get("key_file", "")]] if given.get("cert_file") else None
        options = {"skip_verify": given.get("insecure_skip_verify"), "ca": given.get("ca_file"), "client": client}
        return {"capabilities": ["pull", "resolve"]} | {key: value for key, value in options.items() if value}

    urls = [endpoint if "://" in endpoint else f"https://{endpoint}" for endpoint in endpoints]
    return {"host": {url: host(url) for url in urls}}


def _move_mounts(config: Data) -> list[str]:
    """testbed writes into its own folder, which must therefore not be one of the user's. Returns the new paths."""
    mounts = [mount for node in config["nodes"] for mount in node.get("extraMounts", [])]
    inside = [mount for mount in mounts if PurePosixPath(mount["containerPath"]).is_relative_to(REGISTRY_HOSTS)]
    for mount in inside:
        mount["containerPath"] = str(PROJECT_HOSTS / PurePosixPath(mount["containerPath"]).relative_to(REGISTRY_HOSTS))
    return [mount["containerPath"] for mount in inside]


def share(config: Data, notes: list[str]) -> dict[str, Data]:
    """Makes the configuration's nodes read the folder. Returns the project's mirrors, as hosts.toml files.

    containerd does not start with both the folder and the older `mirrors` or `tls` tables, so those are taken out.
    """
    patches = config.get("containerdConfigPatches", [])
    tables = [table for patch in patches if (table := dig(dig(patch, "plugins", {}).get(_CRI), "registry"))]
    mirrors = merged(*(table.pop("mirrors", {}) for table in tables))
    tls = {name: one.pop("tls") for table in tables for name, one in table.get("configs", {}).items() if "tls" in one}
    endpoints = {name: [name] for name in tls} | {name: dig(one, "endpoint", []) for name, one in mirrors.items()}
    files = {name.replace("*", "_default"): _hosts_file(urls, tls) for name, urls in endpoints.items() if urls}
    if mounted := _move_mounts(config):
        notes.append(f"kindConfig: what it mounts at {REGISTRY_HOSTS} is at {PROJECT_HOSTS}, which nodes also read.")
    theirs = merged(*tables).get("config_path", "").split(":")
    folders = dict.fromkeys(filter(None, [REGISTRY_HOSTS, PROJECT_HOSTS if files or mounted else "", *theirs]))
    # containerd reads no folder by default before 2.2, and an image's tag does not tell its containerd.
    own = {"plugins": {_CRI: {"registry": {"config_path": ":".join(folders)}}}}
    config["containerdConfigPatches"] = [*patches, own]
    covered = [
        name for name in files if any(map(PurePosixPath(PROJECT_HOSTS, name, "hosts.toml").is_relative_to, mounted))
    ]
    if covered:
        notes.append(f"kindConfig: that mount takes the place of its containerd patch for {', '.join(covered)}.")
    return {name: content for name, content in files.items() if name not in covered}
