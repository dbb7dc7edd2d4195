"""Every version that testbed chooses."""

KUBERNETES = "1.37.0"
# What a bare minor version stands for: the node that the pinned kind publishes, or else the one in Trainer's CI.
KUBERNETES_PATCHES = {"1.31": 0, "1.32": 3, "1.33": 1, "1.34": 11, "1.35": 8, "1.36": 4, "1.37": 0}
# The default `source` of each workload.
SOURCES = {"trainer": "v2.3.0", "grove": "fcc3b3b", "inference": "v1.5.0"}

# What `versions` can change.
VERSIONS = {
    "kai": "v0.16.9",
    "volcano": "1.15.1",
    "gpu-operator": "v26.3.1",
    "dra-driver": "0.4.1",
    "kwok": "v0.8.0",
    "metallb": "v0.15.3",
}

PROOF_IMAGE = "busybox:1.37"
SIM_DRA_IMAGE = "registry.k8s.io/dra-example-driver/dra-example-driver:v0.4.0"
REGISTRY_IMAGE = "registry:3"

# Tool: (the version to install, the oldest one that is accepted on PATH).
TOOLS = {
    "pulumi": ("3.277.0", "3.260.0"),
    "kind": ("0.33.0", "0.32.0"),
    "kubectl": ("1.36.4", "1.31.0"),
    "helm": ("3.19.0", "3.14.0"),
    "k3d": ("5.9.0", "5.6.0"),
    "kwokctl": ("0.8.0", "0.7.0"),
}
NVKIND_COMMIT = "24c190e"
# Pulumi's providers, which must equal their Python packages in pyproject.toml.
PLUGINS = {"kubernetes": "4.34.2", "command": "1.2.1"}
