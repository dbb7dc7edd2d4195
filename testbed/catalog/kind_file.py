"""A project's own kind configuration, checked against kind's v1alpha4."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from testbed.catalog.model import Reader
from testbed.config.schema import Schema
from testbed.core import yamlfile
from testbed.core.data import Data
from testbed.core.errors import Refusal

# kind takes any scalar for text.
_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
_HostPort = Annotated[int, Field(ge=-1, le=65535)]


class _Mount(Schema):
    host_path: str
    container_path: str
    read_only: bool = False
    selinux_relabel: bool = False
    propagation: Literal["None", "HostToContainer", "Bidirectional"] = "None"


class _Port(Schema):
    container_port: int = Field(ge=0, le=65535)
    host_port: _HostPort = 0
    listen_address: str = ""
    protocol: Literal["TCP", "UDP", "SCTP"] = "TCP"


class _Patched(Schema):
    model_config = ConfigDict(str_strip_whitespace=False)  # a patch's indentation matters

    kubeadm_config_patches: list[str] = []
    json_patches: list[dict[str, str]] = Field([], alias="kubeadmConfigPatchesJSON6902")


class _Node(_Patched):
    role: Literal["control-plane", "worker"] = "control-plane"
    image: str = ""
    labels: dict[str, _Text] = {}
    extra_mounts: list[_Mount] = []
    extra_port_mappings: list[_Port] = []


class _Networking(Schema):
    ip_family: Literal["ipv4", "ipv6", "dual"] = "ipv4"
    api_server_port: _HostPort = 0
    api_server_address: str = ""
    pod_subnet: str = ""
    service_subnet: str = ""
    disable_default_cni: bool = Field(default=False, alias="disableDefaultCNI")
    kube_proxy_mode: Literal["iptables", "ipvs", "nftables", "none"] = "iptables"
    dns_search: list[str] = []


class _Cluster(_Patched):
    kind: Literal["Cluster"]
    api_version: Literal["kind.x-k8s.io/v1alpha4"]
    name: str = ""
    nodes: list[_Node] = []
    networking: _Networking = _Networking()
    feature_gates: dict[str, bool] = {}
    runtime_config: dict[str, _Text] = {}
    containerd_config_patches: list[str] = []
    containerd_json_patches: list[str] = Field([], alias="containerdConfigPatchesJSON6902")


def _kubeadm_patches(texts: list[str], path: Path) -> list[Data]:
    where = f"{path}: kubeadmConfigPatches"
    patches = [patch for text in texts for patch in yamlfile.documents(text, where)]
    if not all(isinstance(patch, dict) and patch.get("kind") for patch in patches):
        raise Refusal(f"{where}: a patch has no `kind`, so it applies to nothing. Add one, such as InitConfiguration.")
    return patches


def _containerd_patches(texts: list[str], path: Path) -> list[Data]:
    import tomlkit

    try:
        return [tomlkit.parse(text).unwrap() for text in texts]
    except tomlkit.exceptions.TOMLKitError as error:
        raise Refusal(f"{path}: containerdConfigPatches: {error}. Each must be TOML.") from None


def read(reader: Reader, path: Path) -> Data:
    """What the file says, with its merge patches as structures and its control planes first."""
    given = yamlfile.setting(reader.text(path), path)
    if not isinstance(given, dict):
        fault = "holds no kind configuration" if reader.exists(path) else "does not exist"
        raise Refusal(f"kindConfig: {path} {fault}. Give the file that `kind create cluster --config` takes.")
    config = _Cluster.checked(given, lambda _: path).model_dump(by_alias=True, exclude_unset=True)
    config["nodes"] = sorted(
        ({"role": "control-plane"} | node for node in config.get("nodes", [])), key=lambda node: node["role"]
    )
    if config["nodes"] and config["nodes"][0]["role"] != "control-plane":
        raise Refusal(f"{path}: no node has the role control-plane. Add one.")
    for holder in (config, *config["nodes"]):
        if texts := holder.get("kubeadmConfigPatches"):
            holder["kubeadmConfigPatches"] = _kubeadm_patches(texts, path)
    if texts := config.get("containerdConfigPatches"):
        config["containerdConfigPatches"] = _containerd_patches(texts, path)
    return config
