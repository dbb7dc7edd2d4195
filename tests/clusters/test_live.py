"""One environment lives through edits, mending, stalls and resets, in the order of this file. It keeps its cluster."""

import json
import threading
from uuid import uuid4

import pytest

from testbed.core.objects import make
from tests.support import inventory, jobs
from tests.support.files import edit, stack, write
from tests.support.user import eventually

STACK = "live"
MARKERS = [f"marker-{uuid4().hex}" for _ in range(3)]  # the search also covers clones of this file


def runner(kind, name, container=(), pod=(), **spec):
    main = {"name": "main", "image": jobs.BUSYBOX, "command": ["sleep", "3600"], **dict(container)}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [main], **dict(pod)}}
    template["spec"]["terminationGracePeriodSeconds"] = 0
    return make("apps/v1", kind, name, spec={"selector": {"matchLabels": {"app": name}}, "template": template, **spec})


def crd(*fields):
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    names = {"kind": "Basket", "plural": "baskets"}
    spec = {"group": "shop.example.com", "scope": "Cluster", "names": names, "versions": [version]}
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", "baskets.shop.example.com", spec=spec)


def job(name, script, **metadata):
    spec = {"template": {"spec": jobs.pod(name, command=["sh", "-c", script])["spec"]}}
    return make("batch/v1", "Job", name, metadata=metadata, spec=spec | ({} if metadata else {"backoffLimit": 0}))


TOKEN = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
SCALER = {"maxReplicas": 2, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}}
SERVER = {
    "command": ["sh", "-c", "echo has $key; exec sleep 3600"],
    "envFrom": [{"configMapRef": {"name": "settings"}}, {"secretRef": {"name": "own"}}],
}
MOVER = make("v1", "ConfigMap", "mover", "web")
ADDONS = [
    {"name": "web", "manifests": "web", "proof": "proof.yaml"},
    {"name": "shop", "chart": "chart", "values": {"status": 0, "password": MARKERS[0]}},
    {"name": "extra", "manifests": "extra.yaml"},
]
FILES = {
    "Pulumi.live.yaml": stack(workload="none", readyTimeout="4m", addons=ADDONS),
    "web/server.yaml": runner("Deployment", "web-server", SERVER),
    "web/settings.yaml": make("v1", "ConfigMap", "settings", data={"LEVEL": "first"}),
    "web/store.yaml": runner(
        "StatefulSet", "store", {"env": [{"name": "EDITION", "value": "first"}]}, updateStrategy={"type": "OnDelete"}
    ),
    "web/scaler.yaml": make("autoscaling/v1", "HorizontalPodAutoscaler", "web", spec=SCALER),
    "web/frozen.yaml": make("v1", "ConfigMap", "frozen", immutable=True, data={"edition": "first"}),
    "web/robot.yaml": [
        make("v1", "Secret", "robot", metadata=TOKEN, type="kubernetes.io/service-account-token"),
        make("v1", "ServiceAccount", "robot"),
        make("v1", "Secret", "own", stringData={"key": MARKERS[1]}),
    ],
    "proof.yaml": [make("v1", "Secret", "web", stringData={"key": MARKERS[2]}), jobs.pod("web")],
    "extra.yaml": [MOVER, runner("Deployment", "extra", replicas=0)],
    "chart/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "0.1.0"},
    "chart/crds/basket.yaml": crd("size"),
    "chart/templates/till.yaml": runner("Deployment", "till", {"env": [{"name": "OPEN", "value": "yes"}]}),
    "chart/templates/migrate.yaml": job("migrate", "echo first; exit {{ .Values.status }}"),
    "chart/templates/password.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: password}, "
    "stringData: {given: {{ .Values.password }}, drawn: x{{ randAlphaNum 12 }} } }",
}


@pytest.fixture(scope="module")
def project(machine):
    return write(machine.cwd / "live project", FILES)


@pytest.fixture(scope="module")
def shell(machine, clone, project):
    return machine.inside(clone).evaluating("--stacks", project)


@pytest.fixture(scope="module")
def before(shell):
    return inventory.take(shell)


@pytest.fixture(scope="module")
def cluster(shell, before):
    shell.testbed("up", STACK)
    return shell.cluster(STACK)


@pytest.fixture(autouse=True)
def same_cluster(cluster, request):
    identity = uid(cluster, "namespace", "kube-system")
    yield
    assert "destroy" in request.node.name or uid(cluster, "namespace", "kube-system") == identity


def uid(cluster, *arguments):
    return cluster.get(*arguments)["metadata"]["uid"]


def variable(cluster, namespace, target, name):
    return cluster.kubectl("exec", "-n", namespace, target, "--", "sh", "-c", f"echo ${name}").strip()


def test_all_is_there_and_healthy_and_a_second_up_changes_nothing(shell, cluster):
    assert cluster.get("deployment", "web-server", "-n=web")["status"]["readyReplicas"] == 1  # the proof's neighbour
    assert cluster.get("job", "migrate", "-n=shop")["status"]["succeeded"] == 1
    assert "token" in cluster.get("secret", "robot", "-n=web")["data"]
    status = json.loads(shell.testbed("status", STACK, "--json").stdout)
    assert {"cluster", "web", "shop"} <= {part["name"] for part in status["parts"]} and status["seconds_left"] > 3600
    assert shell.testbed("logs", STACK, "shop").stdout.endswith("/main] first\n")
    assert shell.testbed("logs", STACK, "web").stdout.endswith("/main] has [secret]\n")
    written = (state := shell.home / f"state/.pulumi/stacks/testbed/{STACK}.json").stat().st_mtime_ns
    assert "(no change)" in shell.testbed("up", STACK).stderr
    assert state.stat().st_mtime_ns == written  # no Pulumi has run
    assert "(no change)" in shell.testbed("up", STACK, "--set=ttl=25h").stderr
    assert state.stat().st_mtime_ns != written


def test_no_secret_is_anywhere_in_the_home(shell, cluster):
    forms = [form for marker in MARKERS for form in (marker.encode(), jobs.encoded(marker).encode())]
    written = [path for path in shell.home.rglob("*") if path.is_file()]
    assert [path for path in written if any(form in path.read_bytes() for form in forms)] == []
    assert cluster.get("secret", "password", "-n=shop")["data"]["given"] == jobs.encoded(MARKERS[0])


def test_changed_files_give_what_a_fresh_up_would(shell, cluster, project):
    kept = [uid(cluster, kind, name, "-n=web") for kind, name in (("hpa", "web"), ("configmap", "mover"))]
    for name in ("web/settings.yaml", "web/store.yaml", "web/frozen.yaml", "chart/templates/migrate.yaml"):
        edit(project / name, "first", "second")
    edit(project / "web/scaler.yaml", "autoscaling/v1", "autoscaling/v2")
    without_extra = stack(workload="none", readyTimeout="4m", addons=ADDONS[:2])
    write(project, {"web/mover.yaml": MOVER, "chart/crds/basket.yaml": crd("size", "colour")})
    write(project, {"Pulumi.live.yaml": without_extra})
    shell.pulumi("up", STACK)

    assert [uid(cluster, kind, name, "-n=web") for kind, name in (("hpa", "web"), ("configmap", "mover"))] == kept
    assert variable(cluster, "web", "deploy/web-server", "LEVEL") == "second"
    assert variable(cluster, "web", "store-0", "EDITION") == "second"
    assert cluster.get("configmap", "frozen", "-n=web")["data"] == {"edition": "second"}
    assert cluster.kubectl("logs", "job/migrate", "-n=shop") == "second\n"
    assert "colour" in str(cluster.get("crd", "baskets.shop.example.com")["spec"])
    assert cluster.get("deployments", "-n=extra") == []


def test_hand_edits_are_mended_and_what_others_own_is_left(shell, cluster):
    drawn = cluster.get("secret", "password", "-n=shop")["data"]
    cluster.kubectl("create", "configmap", "my-results")
    cluster.kubectl("scale", "deployment/web-server", "--replicas=0", "-n=web")
    cluster.kubectl("set", "env", "deployment/till", "OPEN=no", "DEBUG=1", "-n=shop")
    cluster.kubectl("patch", "deployment/till", "-n=shop", "--field-manager=autoscaler", '-p={"spec":{"replicas":2}}')
    cluster.kubectl("delete", "secret", "password", "-n=shop")
    assert "Deployment web/web-server was scaled to zero" in shell.testbed("status", STACK, status=1).stdout

    assert "Mending shop: Secret shop/password was deleted" in shell.testbed("up", STACK).stderr
    till = cluster.get("deployment", "till", "-n=shop")
    assert till["spec"]["template"]["spec"]["containers"][0]["env"] == [{"name": "OPEN", "value": "yes"}]
    assert till["status"]["readyReplicas"] == 2
    assert cluster.get("deployment", "web-server", "-n=web")["status"]["readyReplicas"] == 1
    assert cluster.get("secret", "password", "-n=shop")["data"] == drawn
    assert cluster.get("configmap", "my-results")
    shell.testbed("status", STACK)


def test_a_failed_job_or_hook_fails_up_with_its_log_and_a_cut_off_helm_recovers(shell, cluster, project):
    assert "Job shop/migrate: it failed" in shell.testbed("up", STACK, "--set=values.shop.status=1", status=1).stderr
    hook = job("hook", "echo no database; exit 3", annotations={"helm.sh/hook": "pre-upgrade"})
    write(project, {"chart/templates/hook.yaml": hook})
    said = shell.testbed("up", STACK, "--set=values.shop.status=", status=1).stderr
    assert "a hook failed" in said and "no database" in said
    assert cluster.get("secrets", "-n=shop", "--selector=status=pending-upgrade")
    (project / "chart/templates/hook.yaml").unlink()
    shell.testbed("up", STACK)
    assert cluster.user.run("helm", "list", "--short", "--deployed", "-n=shop").stdout == "shop\n"


def test_a_chart_takes_over_nothing_of_the_users_however_often_it_tries(shell, cluster, project):
    cluster.kubectl("create", "configmap", "ledger", "-n=shop", "--from-literal=owner=me", "--field-manager=helm")
    write(project, {"chart/templates/ledger.yaml": make("v1", "ConfigMap", "ledger", data={"owner": "chart"})})
    for _ in range(2):
        assert "ConfigMap shop/ledger exists, and is not this stack's" in shell.testbed("up", STACK, status=1).stderr
    (project / "chart/templates/ledger.yaml").unlink()
    shell.testbed("up", STACK)
    assert cluster.get("configmap", "ledger", "-n=shop")["data"] == {"owner": "me"}


def test_a_stopped_environment_resumes_and_a_stalled_one_is_waited_for(shell, cluster):
    node = shell.node()
    shell.testbed("stop", STACK)
    assert not shell.node() and "is stopped" in shell.testbed("status", STACK, status=1).stdout
    shell.testbed("up", STACK)
    assert variable(cluster, "web", "deploy/web-server", "LEVEL") == "second"

    shell.docker("exec", node, "pkill", "-STOP", "kube-apiserver")
    (later := threading.Timer(15, shell.docker, ["exec", node, "pkill", "-CONT", "kube-apiserver"])).start()
    shell.testbed("up", STACK)
    later.join()
    assert cluster.get("configmap", "my-results")


def test_a_reused_environment_is_reset_first(shell, cluster):
    stuck = {"finalizers": ["example.com/never"]}
    cluster.apply(make("v1", "Namespace", "junk"), make("v1", "ConfigMap", "stuck", "junk", metadata=stuck))
    cluster.apply(make("shop.example.com/v1", "Basket", "left", metadata=stuck), runner("Deployment", "left"))
    eventually(lambda: cluster.pods("left"))
    cluster.kubectl("cordon", shell.node())
    cluster.kubectl("taint", "nodes", shell.node(), "test=left:NoSchedule")
    look = "kubectl get ns,baskets,cm,deploy,pods -oname; kubectl get nodes -ojsonpath={..spec}"
    seen = shell.testbed("run", STACK, "--reuse", "--", "sh", "-c", look).stdout
    assert "namespace/web" in seen
    assert [word for word in ("junk", "left", "my-results", "unschedulable") if word in seen] == []
    shell.testbed("status", STACK)


def test_a_refused_run_spares_it_and_destroy_leaves_nothing(shell, cluster, before):
    absent = "--set=addons=[{name: a, manifests: absent.yaml}]"
    said = shell.testbed("run", STACK, absent, "--", "true", status=2).stderr
    assert "uses it and keeps it" in said and "absent.yaml does not exist" in said
    assert shell.listed()[STACK]["health"] == "ready"
    shell.pulumi("destroy", STACK)
    assert inventory.difference(shell, before) == set()
