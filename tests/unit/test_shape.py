"""The kind and k3d configuration of a plan, and what the drivers make of it."""

import json
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
import tomlkit
import yaml

from testbed import clusters
from testbed.catalog import kind as kind_catalog
from testbed.catalog.planner import Planner
from testbed.clusters import k3d, kind
from testbed.config.settings import Settings
from testbed.core.errors import Refusal
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from testbed.state.environment import Environment
from testbed.state.records import Layout

HEAD = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"
ENGINE = SimpleNamespace(memory_mib=lambda: 8192)
CRI = "io.containerd.grpc.v1.cri"


def host_images(shape):
    return clusters.driver(shape.driver).images(shape)


def layout(shape):
    return clusters.driver(shape.driver)(Environment("s", "c", Path())).layout(shape)


def planner(**settings):
    return Planner(Settings.model_validate({"workload": "none"} | settings), Reader(Mirror(), "1.35.0"))


@pytest.fixture
def shaped(tmp_path):
    def plan(text, folder="project", **settings):
        (file := tmp_path / folder / "kind.yaml").parent.mkdir(exist_ok=True)
        file.write_bytes(text if isinstance(text, bytes) else (HEAD + textwrap.dedent(text)).encode())
        return planner(kindConfig=str(file), **settings)

    return plan


def tasks(planned):
    return [type(task).__name__ for part in planned.cluster() for task in [*part.before, *part.ready]]


def taints(shape):
    patches = [node.get("kubeadmConfigPatches", [{}])[-1] for node in shape.config["nodes"]]
    return [patch.get("nodeRegistration", {}).get("taints") for patch in patches]


@pytest.mark.parametrize(
    ("settings", "identity"),
    [
        ({}, "a05d0746cef2b813"),
        ({"workers": 2, "hardware": "gpu", "gpus": 1}, "31947cfc975c977b"),
        ({"workload": "grove", "workers": 3, "registry": True, "registryPort": 5001}, "a08251d7b6591e33"),
        ({"cluster": "k3d", "kubernetes": "1.34.0"}, "d676e4a1b9c4dbe0"),
        ({"hardware": "sim", "gpus": 4, "kubernetes": "1.33"}, "cfe01749c2a10cb7"),
    ],
)
def test_a_cluster_of_the_first_release_keeps_its_identity(settings, identity):
    assert planner(**{"kubernetes": "1.35.0"} | settings).shape.identity == identity


def test_the_identity_follows_what_the_file_means_and_not_how_or_where_it_is_saved(shaped):
    text = HEAD + "nodes:\n- role: control-plane\n  labels: {zoë: true}\n- role: worker\n"
    saved = ("\ufeff# ours\n" + text.replace("worker", "Worker ")).replace("\n", "\r\n")
    clean, other = shaped(text.encode()).shape, shaped(saved.encode(), "moved", workers=1).shape
    assert (clean.identity, clean.described) == (other.identity, other.described)
    changed = [shaped(text.replace("true", "false").encode()), planner(workers=1), planner(workers=1, stock=True)]
    assert len({clean.identity, *(one.shape.identity for one in changed)}) == 4


def test_relative_mounts_start_at_the_file(shaped, tmp_path):
    text = "nodes: [{extraMounts: [{hostPath: data, containerPath: /a}, {hostPath: /srv, containerPath: /b}]}]"
    here, there = shaped(text).shape, shaped(text, "moved").shape
    [node] = kind.config("c", ENGINE, here, {})["nodes"]
    assert [one["hostPath"] for one in node["extraMounts"]] == [str(tmp_path / "project/data"), "/srv"]
    assert here.described == there.described and here.identity != there.identity


def test_their_patches_come_after_ours_and_ours_name_no_version(shaped):
    shape = shaped("""
        kubeadmConfigPatches:
        - |
          kind: KubeletConfiguration
          syncFrequency: 9s
          ---
          kind: ClusterConfiguration
          scheduler: {extraArgs: {v: "3"}}
        """).shape
    patches = [yaml.safe_load(text) for text in kind.config("c", ENGINE, shape, {})["kubeadmConfigPatches"]]
    assert patches == shape.described["config"]["kubeadmConfigPatches"]
    assert [one.get("syncFrequency") for one in patches] == ["1s", None, None, "9s", None]
    assert [one["scheduler"]["extraArgs"] for one in patches[1::3]] == [{"leader-elect": "false"}, {"v": "3"}]
    assert patches[2] == {"kind": "KubeProxyConfiguration", "iptables": {"minSyncPeriod": "100ms"}}
    assert not any("apiVersion" in one for one in patches)


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("nodes: [{role: control-plane}, {role: worker}]", {"workers": 0}, "workers is 0, but .* has 1"),
        ("nodes: [{role: worker}]", {}, "no node has the role control-plane"),
        ("nodes: [{role: wroker}]", {}, "Did you mean 'worker'"),
        ("featureGate: {A: true}", {}, "Did you mean 'featureGates'"),
        ("nodes: [{extraPortMappings: [{containerPort: 80, hostPort: 70000}]}]", {}, "hostPort.*65535"),
        ("nodes: [{extraMounts: [{hostPath: a}]}]", {}, "containerPath: Field required"),
        ("kubeadmConfigPatches: ['syncFrequency: 1s']", {}, "a patch has no `kind`"),
        ("containerdConfigPatches: ['[plugins']", {}, "must be TOML"),
        (b"apiVersion: v1\nkind: Pod\n", {}, "unknown .*'v1'"),
        (b"", {}, "holds no kind configuration"),
    ],
)
def test_a_faulty_file_is_refused_by_name(shaped, text, settings, message):
    with pytest.raises(Refusal, match=message) as refusal:
        shaped(text, **settings)
    assert "kind.yaml" in str(refusal.value)


def test_a_file_without_nodes_takes_workers(shaped):
    assert shaped("featureGates: {A: true}", workers=2).shape.hosts == [1, 2]


def test_what_is_ours_is_overridden_and_said(shaped):
    text = """
        name: theirs
        nodes:
        - image: kindest/node:v1.32.0
          extraMounts: [{hostPath: /dev/null, containerPath: /var/run/nvidia-container-devices/all}]
          kubeadmConfigPatches: ["{kind: InitConfiguration, nodeRegistration: {name: boss}}"]
        """
    assert host_images(shaped(text).shape) == ["kindest/node:v1.32.0"]
    planned = shaped(text, kubernetes="1.34.3", hardware="gpu")
    planned.cluster()
    made = kind.config("c", ENGINE, planned.shape, {"c-control-plane": [0]})
    assert not [word for word in ("theirs", "boss", "v1.32.0", "devices/all") if word in str(made)]
    assert "devices/0" in str(made) and "kindest/node:v1.34.3" in str(made)
    assert len(planned.notes) == 4 and all("not used" in note for note in planned.notes)


def test_a_patch_that_kind_skips_is_named(shaped):
    text = "kubeadmConfigPatches: ['{kind: ClusterConfiguration, apiVersion: kubeadm.k8s.io/v1beta3}']"
    assert shaped(text, kubernetes="1.35").shape.notes == []
    assert "skips its ClusterConfiguration patch" in shaped(text, kubernetes="1.36").shape.notes[0]
    assert (
        "Kubernetes 1.36.1 gets" in shaped(text + "\nnodes: [{image: 'kindest/node:v1.36.1@sha256:0'}]").shape.notes[0]
    )


def test_the_nodes_that_take_pods_are_the_hosts(shaped):
    def hosts(text):
        return layout(shaped(text, hardware="sim").shape).hosts

    assert hosts("nodes: [{role: worker}, {role: control-plane}, {role: worker}]") == ["c-worker", "c-worker2"]
    assert hosts("nodes: [{}, {}]") == ["c-control-plane", "c-control-plane2"]
    opened = "kubeadmConfigPatches: ['{kind: InitConfiguration, nodeRegistration: {taints: []}}']"
    assert hosts(f"nodes: [{{}}, {{role: worker}}]\n{opened}") == ["c-control-plane", "c-worker"]


def test_taints_are_set_as_nodes_register(shaped):
    agent = [{"key": "node_role.e2e.grove.nvidia.com", "value": "agent", "effect": "NoSchedule"}]
    assert taints(planner(workload="grove", workers=1).shape) == [[], agent]
    assert taints(planner(workload="grove").shape) == [None]  # kind fails on a lone node that has no taint
    assert taints(planner(workers=1).shape) == [None, None]
    assert taints(shaped("nodes: [{}, {}]").shape) == [[], []]
    made = kind.config("c", ENGINE, planner(workload="grove", workers=1).shape, {})
    assert ["memory=8042Mi" in str(node) for node in made["nodes"]] == [False, True]


def test_several_control_planes_hold_elections(shaped):
    planned = shaped("nodes: [{}, {}, {}, {role: worker}]")
    assert not [word for word in ("leader-elect", "fsync") if word in str(planned.shape.config)]
    assert "HurryDns" not in tasks(planned)
    assert kind.Kind(Environment("s", "c", Path()))._helpers(planned.shape) == ["c-external-load-balancer"]
    assert "envoy" in host_images(planned.shape)[-1]


def test_a_cluster_may_lack_a_network_plugin_or_dns(shaped):
    assert shaped("networking: {disableDefaultCNI: true}").shape.needs_network
    assert not planner().shape.needs_network
    without_dns = shaped("kubeadmConfigPatches: ['{kind: InitConfiguration, skipPhases: [addon/coredns]}']")
    assert not {"HurryDns", "Rollout"} & set(tasks(without_dns))


def folders(shape):
    patches = kind.config("c", ENGINE, shape, {})["containerdConfigPatches"]
    return patches and tomlkit.parse(patches[-1])["plugins"][CRI]["registry"]["config_path"].split(":")


def test_nodes_read_the_registry_folder_whatever_their_image_and_the_projects_own(shaped):
    assert folders(planner(kubernetes="1.31").shape) == ["/etc/containerd/certs.d"]
    assert folders(shaped("nodes: [{image: mine}]").shape) == ["/etc/containerd/certs.d"]
    own = f"""containerdConfigPatches: ['plugins."{CRI}".registry.config_path = "/mine"']"""
    assert folders(shaped(own).shape) == ["/etc/containerd/certs.d", "/mine"]
    mounted = shaped("nodes: [{extraMounts: [{hostPath: certs, containerPath: /etc/containerd/certs.d/}]}]").shape
    assert folders(mounted) == [
        "/etc/containerd/certs.d",
        mounted.config["nodes"][0]["extraMounts"][0]["containerPath"],
    ]


def test_a_mount_replaces_only_the_mirrors_that_it_covers_and_says_so(shaped):
    mirrors = [f'plugins."{CRI}".registry.mirrors."{name}".endpoint = ["http://cache"]' for name in ("a.io", "b.io")]
    mount = {"hostPath": "a", "containerPath": "/etc/containerd/certs.d/a.io"}
    shape = shaped(f"containerdConfigPatches: {mirrors}\nnodes: [{{extraMounts: [{mount}]}}]").shape

    assert list(shape.mirrors) == ["b.io"]
    assert shape.notes[-1].endswith("patch for a.io.")


def test_mirrors_in_the_older_form_become_hosts_files_and_a_login_is_not_shown(shaped):
    shape = shaped(f"""
        containerdConfigPatches:
        - |
          [plugins."{CRI}".registry.mirrors."localhost:5000"]
            endpoint = ["https://kind-registry:5000"]
          [plugins."{CRI}".registry.configs."kind-registry:5000".tls]
            insecure_skip_verify = true
          [plugins."{CRI}".registry.configs."kind-registry:5000".auth]
            password = "hunter22"
        """).shape
    host = {"https://kind-registry:5000": {"capabilities": ["pull", "resolve"], "skip_verify": True}}
    assert shape.mirrors == {"localhost:5000": {"host": host}, "kind-registry:5000": {"host": host}}
    made = str(kind.config("c", ENGINE, shape, {}))
    assert "mirrors" not in made and "tls" not in made and "hunter22" in made
    assert "hunter22" not in json.dumps(shape.described)


def test_the_api_servers_flags_are_kinds_unless_a_patch_replaces_them(shaped):
    def flags(text):
        planned = shaped("featureGates: {B: true, A: false}\nruntimeConfig: {api/beta: true}\n" + text)
        return kind_catalog.api_flags(planned.shape.config, planned.settings)

    assert flags("") == {"feature-gates": "A=false,B=true", "runtime-config": "api/beta=true"}
    patch = "kubeadmConfigPatches: ['{{kind: ClusterConfiguration, apiServer: {{extraArgs: {}}}}}']"
    for given in ("{feature-gates: C=true}", "[{name: feature-gates, value: C=true}]"):
        assert flags(patch.format(given)) == {"feature-gates": "C=true", "runtime-config": "api/beta=true"}


@pytest.mark.parametrize("cluster", ["kind", "k3d"])
def test_the_kubelet_accepts_cgroup_v1_where_it_would_not(cluster):
    def accepts(**settings):
        config = str(planner(cluster=cluster, **settings).shape.config)
        return "'failCgroupV1': False" in config or "fail-cgroupv1=false" in config

    assert accepts() and accepts(stock=True) and not accepts(kubernetes="1.30.0")


def test_a_stock_cluster_has_no_tuning():
    planned = planner(stock=True, kubernetes="1.34", workers=1)
    nodes = [{"role": "control-plane"}, {"role": "worker"}]
    folder = {"plugins": {"io.containerd.grpc.v1.cri": {"registry": {"config_path": "/etc/containerd/certs.d"}}}}
    assert planned.shape.config == yaml.safe_load(HEAD) | {"nodes": nodes, "containerdConfigPatches": [folder]}
    assert "HurryDns" in tasks(planner()) and "HurryDns" not in tasks(planned)
    assert "sync" in str(planner(cluster="k3d").shape.config)
    assert "sync" not in str(planner(cluster="k3d", stock=True).shape.config)


def test_k3d_gets_a_release_that_exists_and_the_images_that_it_lists(tmp_path):
    def system():
        planned = planner(cluster="k3d", kubernetes="1.34.0")
        return planned.shape.image, planned.cluster()[1].images[1:], planned.notes

    assert "mirror lacks k3s's own images" in system()[2][-1]
    (release := tmp_path / "mirror/github.com/k3s-io/k3s/releases/download/v1.34.1+k3s1").mkdir(parents=True)
    names = ["mirrored-pause:3.6", "klipper-lb:v0.4", "mirrored-library-traefik:3", "mirrored-coredns-coredns:1"]
    (release / "k3s-images.txt").write_text("".join(f"docker.io/rancher/{name}\n" for name in names))
    note = "k3s has no release of Kubernetes 1.34.0, so the cluster gets 1.34.1."
    assert system() == ("rancher/k3s:v1.34.1-k3s1", [f"docker.io/rancher/{one}" for one in names[::3]], [note])


def test_k3d_keeps_the_tests_off_its_server_as_kind_does():
    def arguments(**settings):
        made = k3d.config("c", ENGINE, planner(cluster="k3d", **settings).shape, [])
        return [f"{one['arg']}@{one['nodeFilters'][0]}" for one in made["options"]["k3s"]["extraArgs"]]

    closed = "--node-taint=node-role.kubernetes.io/control-plane:NoSchedule@server:0"
    assert closed in arguments(workers=1)
    assert closed not in arguments() + arguments(workload="grove", workers=1)
    assert "--kubelet-arg=system-reserved=memory=8042Mi@agent:*" in arguments(workload="grove", workers=1)


def test_an_existing_cluster_has_nothing_of_ours_but_a_namespace():
    planned = planner(cluster="existing", context="theirs", hardware="gpu")
    assert not planned.shape.real_gpus and host_images(planned.shape) == []
    assert layout(planned.shape) == Layout()
    assert tasks(planned) == planned.gpu_operator(planned.settings) == []
    assert [item["kind"] for part in planned.parts for item in part.objects] == ["Namespace"]
    assert not any(part.images for part in planned.parts)


def test_the_merged_configuration_can_head_a_stream_of_objects(shaped):
    comment = shaped('nodes: [{labels: {odd: "a\\n---\\nb\\u2028c"}}]').shape.comment
    assert "syncFrequency: 1s" in comment and "odd:" in comment
    assert list(yaml.safe_load_all(comment + "---\nkind: A\n")) == [{"kind": "A"}]
    assert planner().shape.comment == ""
