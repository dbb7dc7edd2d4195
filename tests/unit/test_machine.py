"""What the machine may do to a cluster: proxies, taken ports, other engines, and nodes that do not boot."""

import errno
import http.server
import json
import os
import shutil
import socket
import string
import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest
import yaml

from testbed.clients import connection
from testbed.clients.kube import Kube
from testbed.clusters import boot, k3d, ports, proxy
from testbed.config.settings import Settings
from testbed.core.blueprint import Blueprint
from testbed.core.errors import Failure, Refusal
from testbed.lifecycle import doctor
from testbed.state.environment import Environment
from tests.support.files import write

DOCKER = {
    "ServerVersion": "29",
    "MemTotal": 8 << 30,
    "Driver": "overlayfs",
    "CgroupVersion": "2",
    "DockerRootDir": "/x",
}


@dataclass
class Engine:
    """Answers by the first word of a command."""

    answers: dict = field(default_factory=dict)
    described: list = field(default_factory=list)
    ours: tuple = ()
    address: dict = field(default_factory=dict)
    program: str = "docker"

    def run(self, verb, *arguments, **options):
        return self.answers[verb]

    def environ(self, **more):
        return more

    def inspect(self, kind, *names):
        return self.described

    def containers(self, cluster):
        return dict.fromkeys(self.ours, "running")

    def logs(self, name, lines, timeout):
        return self.answers["logs"]


@pytest.fixture(autouse=True)
def _no_proxy_and_an_engine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(doctor.shutil, "which", lambda name: name == "docker")


def test_nodes_reach_our_registries_without_the_proxy(monkeypatch):
    assert proxy.variables(Engine(), "c", []) == {}
    monkeypatch.setenv("https_proxy", "http://proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".corp")
    found = proxy.variables(Engine(), "c", ["node"])
    assert found["HTTPS_PROXY"] == found["https_proxy"] == "http://proxy.invalid:3128"
    wanted = {".corp", "registry", "c-registry", "c-images", "node", *(f"c-cache-{index}" for index in range(8))}
    assert set(found["NO_PROXY"].split(",")) == set(found["no_proxy"].split(",")) == wanted


def test_the_proxy_in_dockers_own_configuration_counts(tmp_path):
    config = {"proxies": {"default": {"httpProxy": "http://proxy.invalid", "noProxy": ".corp"}}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = proxy.variables(Engine(address={"DOCKER_CONFIG": str(tmp_path)}), "c", [])
    assert found["HTTP_PROXY"] == "http://proxy.invalid" and found["NO_PROXY"].startswith(".corp,c-registry,")


def test_k3ds_nodes_get_the_proxy_and_its_password_is_in_no_argument_or_file(monkeypatch, tmp_path):
    calls, url = [], "http://me:pa$s #:word@proxy.invalid"
    monkeypatch.setenv("HTTPS_PROXY", url)
    monkeypatch.setattr(k3d.shell, "run", lambda *command, **options: calls.append((command, options)) or "")
    (environment := Environment("s", "c", tmp_path)).folder.mkdir(parents=True)
    k3d.K3d(environment, Engine())._boot(Blueprint("k3d"), {})
    command, options = calls[0]
    assert "word" not in str(command) + options["stdin"] and not Path(options["env"]["TMPDIR"]).exists()
    expanded = yaml.safe_load(string.Template(options["stdin"]).substitute(options["env"]))
    given = dict(one["envVar"].split("=", 1) for one in expanded["env"])
    assert given["HTTPS_PROXY"] == url and {"c-images", "k3d-c-server-0"} <= set(given["NO_PROXY"].split(","))


def mapping(*numbers, **more):
    nodes = [{"extraPortMappings": [{"hostPort": one, "listenAddress": "127.0.0.1", **more}]} for one in numbers]
    return Blueprint("kind", config={"nodes": nodes})


def test_a_taken_port_is_refused_with_its_holder():
    engine = Engine({"ps": ""})
    with socket.create_server(("127.0.0.1", 0)) as server:
        number = server.getsockname()[1]
        for shape in (mapping(number), Blueprint("kind", registry_port=number)):
            with pytest.raises(Refusal, match=rf"Port {number}, .* is taken by \S+ \(process {os.getpid()}\)"):
                ports.refuse_if_taken(shape, "c", engine)
        ports.refuse_if_taken(mapping(number, protocol="UDP"), "c", engine)

        bindings = {"80/tcp": [{"HostIp": "0.0.0.0", "HostPort": str(number)}], "81/tcp": None}
        engine.described = [{"Name": "/web", "NetworkSettings": {"Ports": bindings}}]
        with pytest.raises(Refusal, match="taken by the container web"):
            ports.refuse_if_taken(mapping(number), "c", engine)
        engine.ours = ("web",)  # the cluster that is about to be replaced
        ports.refuse_if_taken(mapping(number), "c", engine)
    with pytest.raises(Refusal, match=r"both a hostPort of node 1 .* and a hostPort of node 2"):
        ports.refuse_if_taken(mapping(number, number), "c", Engine({"ps": ""}))
    ports.refuse_if_taken(mapping(number, 0, 0, -1), "c", Engine({"ps": ""}))


def findings(engine, **settings):
    return {one.check: one for one in doctor.machine(Settings.model_validate(settings), engine)}


def engine_with(info, **options):
    return Engine({"info": json.dumps(info), "buildx": "Name:   big\nDriver: docker-container\n"}, **options)


def test_doctor_names_the_store_the_builder_and_the_cgroups():
    found = findings(engine_with(DOCKER | {"DriverStatus": [["driver-type", "io.containerd.snapshotter.v1"]]}))
    assert [found[name].found for name in ("image store", "builder", "cgroups", "engine's place")] == [
        "containerd, on overlayfs",
        "big, with the docker-container driver",
        "version 2",
        "this machine",
    ]
    old = DOCKER | {"CgroupVersion": "1"}
    assert findings(engine_with(old))["cgroups"].level == "ok"
    assert findings(engine_with(old | {"SecurityOptions": ["name=rootless"]}))["cgroups"].level == "error"


@pytest.mark.parametrize("endpoint", ["tcp://engine.invalid:2375", "ssh://me@engine.invalid", "engine.invalid:2375"])
def test_a_remote_engine_is_refused_without_asking_it(monkeypatch, endpoint):
    def not_ours(*_, **__):
        raise OSError(errno.EADDRNOTAVAIL, "Cannot assign requested address")

    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: [(socket.AF_INET, 0, 0, "", (host, 0))])
    monkeypatch.setattr(socket, "create_server", not_ours)
    for engine in (
        Engine(address={"DOCKER_HOST": endpoint}),
        Engine({"context": endpoint}, address={"DOCKER_CONTEXT": "far"}),
    ):
        [finding] = findings(engine).values()
        assert (finding.level, finding.found) == ("error", "remote, on engine.invalid")


@pytest.mark.parametrize("endpoint", ["tcp://127.0.0.1:2375", "unix:///absent.sock"])
def test_an_engine_in_this_network_namespace_is_local(endpoint):
    assert findings(engine_with(DOCKER, address={"DOCKER_HOST": endpoint}))["engine's place"].level == "ok"


def test_an_existing_cluster_needs_an_engine_only_for_its_own_images():
    existing = {"cluster": "existing", "context": "theirs", "hardware": "gpu"}
    assert findings(Engine(), **existing) == {}
    found = findings(engine_with(DOCKER), source="master", pushTo="registry.invalid/me", **existing)
    assert set(found) == {"engine", "engine's place", "image store", "buildx", "builder"}
    prebuilt = [{"name": "app", "images": [{"name": "app", "from": "app:ci"}]}]
    found = findings(engine_with(DOCKER), addons=prebuilt, pushTo="registry.invalid/me", **existing)
    assert set(found) == {"engine", "engine's place", "image store", "builder"}


@pytest.mark.parametrize(
    ("settings", "engine"),
    [({}, None), ({"engine": "podman"}, "podman"), ({"cluster": "k3d"}, "docker"), ({"hardware": "gpu"}, "docker")],
)
def test_the_machine_chooses_the_engine_unless_the_stack_needs_one(settings, engine):
    assert Settings.model_validate(settings).required_engine == engine


@pytest.mark.parametrize(
    ("line", "fix"),
    [
        ("Failed to create control group inotify object: Too many open files", "max_user_instances"),
        (
            '"Failed to start cAdvisor" err="inotify_add_watch /sys/fs/cgroup: no space left on device"',
            "max_user_watches",
        ),
        ("write /var/lib/containerd/x: no space left on device", "disk is full"),
        ("fork/exec /usr/bin/runc: cannot allocate memory", "short of memory"),
        ("kubelet is configured to not run on a host using cgroup v1", "unified_cgroup_hierarchy"),
        ("Failed to create /init.scope control group: Permission denied", "Delegate=yes"),
        ("unrecognized feature gate: Wings", "Correct the kindConfig"),
    ],
)
def test_a_node_that_does_not_boot_names_the_cause_and_the_fix(line, fix):
    def create():
        raise Failure("`kind create cluster` failed")

    engine = Engine({"logs": f"booting\n{line}\n", "exec": ""}, [{"Name": "/node"}])
    with pytest.raises(Failure) as failure:
        boot.watch(create, engine, ["node"])
    cause, *rest = str(failure.value).splitlines()
    assert fix in cause and rest == ["node says:", f"  {line}", "`kind create cluster` failed"]


def test_kinds_warning_of_cgroup_v1_is_no_cause():
    said = "cgroup v1 is deprecated in Kubernetes and will not be supported in a future kind release"
    assert boot.explained(said, {"node": "INFO: detected cgroup v1"}) == said


def test_a_kubelet_that_keeps_failing_ends_the_wait_and_one_that_waits_for_its_files_does_not(monkeypatch):
    monkeypatch.setattr(boot, "_LOOK_SECONDS", 0.01)
    engine, made = Engine({"logs": ""}, [{"Name": "/node"}]), threading.Event()
    engine.answers["exec"] = '"command failed" err="open config.yaml: no such file or directory"\n' * 50
    boot.watch(lambda: made.wait(0.1), engine, ["node"])
    engine.answers["exec"] = '"command failed" err="unrecognized feature gate: Wings"\n' * 50
    with pytest.raises(Failure, match=r"(?s)refuses a feature gate.*failed to start 50 times"):
        boot.watch(made.wait, engine, ["node"])
    made.set()


@pytest.mark.skipif(not shutil.which("kubectl"), reason="it needs kubectl")
def test_a_server_with_a_path_keeps_it(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    handler = partial(
        http.server.SimpleHTTPRequestHandler, directory=write(tmp_path, {"k8s/clusters/c-1/version": "ours"})
    )
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        cluster = {"name": "c", "cluster": {"server": f"http://127.0.0.1:{server.server_port}/k8s/clusters/c-1"}}
        write(tmp_path, {"config": {"clusters": [cluster], "contexts": [{"name": "c", "context": {"cluster": "c"}}]}})
        way = connection.through_kubectl.__wrapped__(str(tmp_path / "config"), "c")
        with way.keeper:
            assert Kube(way).request("GET", "/version") == "ours"
        server.shutdown()
