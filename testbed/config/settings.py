"""What a stack may say."""

import re
from itertools import combinations
from pathlib import Path
from typing import Any, Literal

from packaging.version import Version as Release
from pydantic import Field, field_validator, model_validator

from testbed.config import pins
from testbed.config.addons import Addon, checked_image
from testbed.config.schema import Count, Duration, Schema, Version, Words, known

# Each is the name of a module in the catalog.
SchedulerName = Literal["default", "kai", "volcano", "native"]
WorkloadName = Literal["trainer", "grove", "inference", "none"]


class Prebuilt(Schema):
    name: str
    """One of the workload's or an add-on's images, by its short or its full name."""
    from_: str = Field(alias="from", min_length=1)
    """The published or local image to use in its place."""

    _source = field_validator("from_")(checked_image)


class Level(Schema):
    label: str = Field(pattern=r"^([a-z0-9]([a-z0-9.-]*[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,54}[A-Za-z0-9])?$")
    """The key of the nodes' label."""
    nodes: Count = Field(ge=1)
    """The number of nodes in each domain."""


class Settings(Schema):
    extends: str = ""
    """Another stack, whose settings this one starts from."""
    workload: WorkloadName = "trainer"
    """The project under test."""
    hardware: Literal["cpu", "gpu", "sim"] = "cpu"
    """`gpu` uses the host's GPUs; `sim` advertises GPUs that are absent."""
    scheduler: SchedulerName = "default"
    """The scheduler that places the workload's pods."""
    cluster: Literal["kind", "k3d", "existing"] = "kind"
    """What makes the cluster, or `existing` for one that is not testbed's."""
    kind_config: str = ""
    """The project's own kind configuration, which is merged with testbed's."""
    kubeconfig: str = ""
    """The kubeconfig of an existing cluster; kubectl's own by default."""
    context: str = ""
    """The context of an existing cluster."""
    push_to: str = ""
    """A registry that an existing cluster's nodes can pull built images from."""
    stock: bool = False
    """Leave out every speed tuning."""
    engine: Literal["docker", "podman"] = "docker"
    """The container engine."""
    kubernetes: Version = pins.KUBERNETES
    """The Kubernetes version."""
    workers: Count = Field(0, ge=0, le=64)
    """Real worker nodes. With none, the control plane runs everything."""
    gpus: Count | None = Field(None, ge=1, le=64)
    """GPUs per node. By default `sim` has 2, and `gpu` splits the host's."""
    gpu_api: Literal["device-plugin", "dra"] = "device-plugin"
    """How pods get GPUs."""
    gpu_slices: Count = Field(2, ge=1, le=64)
    """Time slices per real GPU."""
    fake_nodes: Count = Field(0, ge=0, le=5000)
    """KWOK nodes, which accept pods and run nothing."""
    fake_node_cpus: Count | None = Field(None, ge=1, le=4096)
    """A fake node's CPUs. The default is what the workload's suite expects."""
    fake_node_memory: str = Field("", pattern=r"^([1-9][0-9]*(Mi|Gi|Ti))?$")
    """A fake node's memory, such as `512Gi`. The default is what the workload's suite expects."""
    fake_node_gpus: Count | None = Field(None, ge=0, le=64)
    """A fake node's GPUs. By default it has as many as `hardware: sim` gives a real one."""
    topology: list[Level] = []
    """Labels for real and fake nodes, the widest level first."""
    load_balancer: bool = False
    """Give LoadBalancer Services addresses, with MetalLB."""
    source: Version = ""
    """A release, a git ref or a checkout of the workload. Only a release uses published images."""
    upgrade_from: Version = ""
    """The workload's release that `up` installs, and that `testbed upgrade` starts from."""
    images: list[Prebuilt] = []
    """Images to use in place of the workload's or an add-on's own."""
    install: Literal["kustomize", "helm"] = "kustomize"
    """How Trainer is installed."""
    runtimes: Words = ["all"]
    """Trainer's runtimes to build and install: `all`, `e2e`, or names."""
    model_server: Literal["simulator", "vllm"] = "simulator"
    """The inference workload's model server."""
    model: str = ""
    """The model to serve: its name, or its folder on this machine. The default fits the hardware."""
    prepare_only: bool = False
    """Give Grove's or the inference suite its cluster, images and variables, and let it install the rest."""
    registry: bool = False
    """Run an image registry that nodes reach as `registry:5001`."""
    registry_port: Count | None = Field(None, ge=1024, le=65535)
    """The registry's port on loopback; a free one by default."""
    preload: Words = []
    """More images to put on the nodes."""
    versions: dict[str, Version] = {}
    """Another version of `kai`, `volcano`, `gpu-operator`, `dra-driver`, `kwok` or `metallb`."""
    values: dict[str, dict[str, Any]] = {}
    """Extra Helm values for `kai`, `volcano`, `gpu-operator`, `dra-driver`, `trainer`, `grove` or an add-on."""
    addons: list[Addon] = []
    """Your own images, charts and manifests."""
    ttl: Duration = 24 * 3600
    """How long after `up` a sweep may remove the environment."""
    timeout: Duration | None = None
    """The limit for all of `up` or `run`."""
    ready_timeout: Duration = 600
    """The limit for each wait."""

    @field_validator("kubernetes")
    @classmethod
    def _full_version(cls, text: str) -> str:
        version = text.lower().removeprefix("v")
        if version in pins.KUBERNETES_PATCHES:
            return f"{version}.{pins.KUBERNETES_PATCHES[version]}"
        if not re.fullmatch(r"1\.[0-9]+\.[0-9]+", version):
            raise ValueError(f"{text!r} is not a full version. Give one such as {pins.KUBERNETES}.")
        return version

    @field_validator("versions")
    @classmethod
    def _pinned_spelling(cls, given: dict[str, str]) -> dict[str, str]:
        versions = {}
        for word, text in given.items():
            name, number = known(word, list(pins.VERSIONS), "add-on"), text.lower().removeprefix("v")
            if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+(-[a-z0-9.]+)?", number):
                raise ValueError(f"{text!r} is not a version of {name}. Give one such as {pins.VERSIONS[name]}.")
            versions[name] = ("v" if pins.VERSIONS[name].startswith("v") else "") + number
        return versions

    @field_validator("source", "upgrade_from")
    @classmethod
    def _checkout_or_ref(cls, text: str) -> str:
        if Path(text).is_absolute() and not Path(text).is_dir():
            raise ValueError(f"{text} is not a folder. Give a checkout, a release or a git ref.")
        if text and not Path(text).is_absolute() and (".." in text or not re.fullmatch(r"\w[\w./+-]*", text)):
            raise ValueError(f"{text!r} is neither a folder nor a git ref.")
        return text

    @field_validator("topology")
    @classmethod
    def _nested(cls, levels: list[Level]) -> list[Level]:
        for wide, narrow in combinations(levels, 2):
            if wide.label == narrow.label:
                raise ValueError(f"{wide.label} is given twice. Keep one.")
            if wide.nodes % narrow.nodes:
                raise ValueError(
                    f"{wide.nodes} nodes of {wide.label} are no multiple of {narrow.nodes} of {narrow.label}. "
                    "Give the widest level first, and make each a multiple of the next."
                )
        if any(level.label in ("kubernetes.io/hostname", "type") for level in levels):
            raise ValueError("kubernetes.io/hostname and type are labels that nodes have already. Leave them out.")
        return levels

    @model_validator(mode="after")
    def _possible(self) -> "Settings":
        trainer, inference, gpu = self.workload == "trainer", self.workload == "inference", self.hardware == "gpu"
        existing = self.cluster == "existing"
        of_our_own = {
            "workers": self.workers,
            "fakeNodes": self.fake_nodes,
            "hardware sim": self.hardware == "sim",
            "kindConfig": self.kind_config,
            "registry": self.registry,
            "gpus": self.gpus,
            "preload": self.preload,
            "topology": self.topology,
            "loadBalancer": self.load_balancer,
        }
        of_another = {"kubeconfig": self.kubeconfig, "context": self.context, "pushTo": self.push_to}
        conflicts = {
            "cluster existing needs context, so that no cluster is chosen by accident": existing and not self.context,
            **{
                f"{name} needs a cluster that testbed makes, not cluster existing": existing and given
                for name, given in of_our_own.items()
            },
            **{f"{name} needs cluster existing": given and not existing for name, given in of_another.items()},
            "kindConfig needs cluster kind": self.kind_config and self.cluster == "k3d",
            "hardware gpu needs cluster kind and engine docker, because nvkind drives those": (
                gpu and not existing and (self.cluster, self.engine) != ("kind", "docker")
            ),
            "cluster k3d needs engine docker": self.cluster == "k3d" and self.engine != "docker",
            "gpus needs hardware gpu or sim": self.gpus and self.hardware == "cpu",
            "gpuApi dra needs hardware gpu or sim": self.gpu_api == "dra" and self.hardware == "cpu",
            "gpuSlices needs gpuApi device-plugin": self.gpu_api == "dra" and "gpu_slices" in self.model_fields_set,
            "upgradeFrom needs a workload that testbed installs; an add-on has that key of its own": (
                self.upgrade_from and (self.workload == "none" or self.prepare_only)
            ),
            "install helm needs workload trainer": self.install == "helm" and not trainer,
            "runtimes needs workload trainer": self.runtimes != ["all"] and not trainer,
            "values.trainer needs install helm": "trainer" in self.values and self.install != "helm",
            "workload trainer needs kubernetes 1.31 or later": trainer and Release(self.kubernetes) < Release("1.31"),
            "model and modelServer need workload inference": (
                (self.model or self.model_server == "vllm") and not inference
            ),
            "a model's folder needs modelServer vllm and cluster kind": (
                self.model_folder and (self.model_server, self.cluster) != ("vllm", "kind")
            ),
            "modelServer vllm needs hardware cpu or gpu": self.model_server == "vllm" and self.hardware == "sim",
            "prepareOnly needs workload grove or inference": self.prepare_only and self.workload in ("trainer", "none"),
            "registryPort needs registry true": self.registry_port and not self.registry,
            "source needs a workload other than none": self.source and self.workload == "none",
        }
        if found := [rule for rule, broken in conflicts.items() if broken]:
            raise ValueError("; ".join(found) + ". Change one of them.")
        if self.model_folder and not Path(self.model).is_dir():
            raise ValueError(f"model: there is no folder {self.model}. Download the model there, or give its name.")
        charts = [
            "kai",
            "volcano",
            "gpu-operator",
            "dra-driver",
            "trainer",
            "grove",
            *(addon.name for addon in self.addons),
        ]
        spelt = {known(word, charts, "chart in values"): values for word, values in self.values.items()}
        self.values.clear()
        self.values.update(spelt)
        return self

    @property
    def checkout(self) -> Path | None:
        return Path(self.source) if Path(self.source).is_absolute() else None

    @property
    def model_folder(self) -> str:
        """What nodes mount of a model on this machine. In Hugging Face's cache, a snapshot links to files beside it."""
        path = Path(self.model)
        return str(path.parents[1] if path.parent.name == "snapshots" else path) if path.is_absolute() else ""

    @property
    def required_engine(self) -> str | None:
        """None leaves the choice to what the machine has."""
        needs_docker = self.cluster == "k3d" or (self.cluster, self.hardware) == ("kind", "gpu")
        return self.engine if needs_docker or "engine" in self.model_fields_set else None

    @property
    def is_tuned(self) -> bool:
        return not self.stock and self.cluster != "existing"

    @property
    def credentials(self) -> list[str]:
        """The variables that must hold one. Upstream's GPU manifest reads a token, whatever the model."""
        return ["HF_TOKEN"] if (self.model_server, self.hardware) == ("vllm", "gpu") and not self.model_folder else []

    def version(self, name: str) -> str:
        return self.versions.get(name, pins.VERSIONS[name])
