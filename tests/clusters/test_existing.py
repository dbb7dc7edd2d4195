"""`cluster: existing`, on a kind cluster that testbed did not make. The tests share it, and leave it as it was."""

import json
import shutil

import pytest
import yaml

from testbed.core.data import merged
from testbed.core.objects import make
from tests.clusters.conftest import BYSTANDER
from tests.support import faults, jobs
from tests.support.files import stack, write
from tests.support.projects import chart
from tests.support.user import Cluster

pytestmark = pytest.mark.lab
NAME, STACK = BYSTANDER, "guest"
NODE = f"{NAME}-control-plane"
# Kubernetes makes these for itself, as it goes.
BOOKKEEPING = ("events", "certificatesigningrequests", "componentstatuses")


@pytest.fixture(scope="module")
def theirs(machine, bystander):
    """Its kubeconfig's current context leads nowhere, and its user logs in through an exec plugin."""
    admin = machine.having(KUBECONFIG=machine.cwd / "admin.kubeconfig")
    admin.docker("unpause", bystander)
    admin.run("kind", "export", "kubeconfig", f"--name={NAME}")
    try:
        published = [
            "ghcr.io/kubeflow/trainer/trainer-controller-manager:v2.3.0",
            "registry.k8s.io/jobset/jobset:v0.12.0",
        ]
        admin.run("kind", "load", "docker-image", f"--name={NAME}", jobs.BUSYBOX, *published)
        cluster, config = Cluster(admin), yaml.safe_load((machine.cwd / "admin.kubeconfig").read_text())
        cluster.apply(make("v1", "Namespace", "visitor"), make("v1", "ConfigMap", "theirs", "visitor"))
        config["users"], config["contexts"], config["current-context"] = [], [], "nowhere"
        cluster.kubectl(
            "create", "rolebinding", "tenant", "-n=visitor", "--clusterrole=admin", "--serviceaccount=default:tenant"
        )
        for account in ("admin", "view", "tenant"):
            cluster.kubectl("create", "serviceaccount", account)
            role = {"admin": "cluster-admin", "tenant": "system:basic-user"}.get(account, account)
            cluster.kubectl(
                "create",
                "clusterrolebinding",
                f"guest-{account}",
                f"--clusterrole={role}",
                f"--serviceaccount=default:{account}",
            )
            answer = {"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential"}
            answer["status"] = {"token": cluster.kubectl("create", "token", account).strip()}
            write(machine.cwd, {f"{account}.json": json.dumps(answer)})
            plugin = {
                "apiVersion": answer["apiVersion"],
                "command": "cat",
                "args": [str(machine.cwd / f"{account}.json")],
            }
            config["users"].append({"name": account, "user": {"exec": plugin}})
            config["contexts"].append({"name": account, "context": {"cluster": f"kind-{NAME}", "user": account}})
        write(machine.cwd, {"shared.kubeconfig": config})
        cluster.kubectl("wait", "--for=condition=Available", "deployment/coredns", "-n=kube-system", "--timeout=120s")
        yield cluster
    finally:
        admin.docker("rm", "--force", "--volumes", f"{NAME}-registry", status=None)
        admin.docker("pause", bystander)


@pytest.fixture(scope="module")
def registry(theirs):
    user = theirs.user
    user.docker("run", "-d", f"--name={NAME}-registry", "--network=kind", "--publish=127.0.0.1::5000", "registry:3")
    address = "localhost:" + user.docker("port", f"{NAME}-registry", "5000")[0].rpartition(":")[2]
    script = 'mkdir -p "$0" && cat >"$0/hosts.toml"'
    hosts = f'[host."http://{NAME}-registry:5000"]\n'
    user.docker("exec", "-i", NODE, "sh", "-c", script, f"/etc/containerd/certs.d/{address}", stdin=hosts)
    return address


def uids(cluster):
    kinds = cluster.kubectl("api-resources", "--verbs=list", "--output=name").split()
    found = cluster.get(",".join(kind for kind in kinds if not kind.startswith(BOOKKEEPING)), "--all-namespaces")
    return {(one["kind"], one["metadata"]["name"], one["metadata"]["uid"]) for one in found}


@pytest.fixture
def shell(user, clone, theirs, registry):
    project, kubeconfig = faults.project(user.cwd), theirs.user.cwd / "shared.kubeconfig"
    settings = {"cluster": "existing", "kubeconfig": str(kubeconfig), "context": "admin", "pushTo": registry}
    write(project, {f"Pulumi.{STACK}.yaml": stack(extends=faults.STACK, **settings)})
    before, unwritten = uids(theirs), kubeconfig.read_bytes()
    yield user.inside(clone).evaluating("--stacks", project)
    assert uids(theirs) == before and kubeconfig.read_bytes() == unwritten
    assert not list(user.home.glob(f"environments/tb-{STACK}-*"))


def test_what_is_forbidden_or_someone_elses_is_refused_by_name(shell, theirs, user):
    assert "may not:\n  create " in shell.testbed("up", STACK, "--set=context=view", status=2).stderr
    assert "Did you mean 'admin'" in shell.testbed("up", STACK, "--set=context=admn", status=2).stderr
    write(user.cwd, {"visitor.yaml": make("v1", "ConfigMap", "theirs")})
    assert "not this stack's:\n  ConfigMap visitor/theirs" in shell.testbed("up", STACK, status=2).stderr


def test_trainer_and_a_built_chart_come_and_go_without_their_records(shell, theirs, user):
    shell.testbed("up", STACK, "--set=workload=trainer", "--set=runtimes=torch-distributed")
    cluster = shell.cluster(STACK)
    assert faults.served(cluster).startswith("Hello\nWelcome")
    cluster.kubectl("config", "set-context", "--current", "--namespace", cluster.output("namespace"))
    job = jobs.train_job("hello", 2)
    cluster.apply(job)
    cluster.kubectl("wait", "--for=condition=Complete", "trainjob/hello", "--timeout=120s")
    assert len(cluster.pods("hello", cluster.output("namespace"))) == 2
    shell.testbed("diagnose", STACK, "--output", user.cwd / "evidence")
    [settings] = user.cwd.glob("evidence/*/objects/configmaps.yaml")
    assert "kubeflow-trainer-config" in settings.read_text() and "name: theirs" not in settings.read_text()
    assert "no nodes of its own" in shell.testbed("stop", STACK, status=2).stderr

    [record] = user.home.glob(f"environments/tb-{STACK}-*/cluster.json")
    record.write_text(json.dumps(merged(json.loads(record.read_text()), {"location": {"uid": "another"}})))
    assert "leads to another cluster" in shell.testbed("down", STACK, status=2).stderr
    shutil.rmtree(record.parent)
    shell.pulumi("destroy", STACK)


def test_what_a_removed_chart_keeps_goes_with_the_stack(shell, theirs, user):
    kept = make("v1", "ConfigMap", "kept", metadata={"annotations": {"helm.sh/resource-policy": "keep"}})
    write(user.cwd, chart("keeper", kept))
    addon = {"name": "keeper", "chart": str(user.cwd / "keeper"), "namespace": "visitor"}
    shell.testbed("up", STACK, f"--set=addons={[addon]}")
    shell.testbed("up", STACK, "--set=addons=")
    assert theirs.get("configmap", "kept", "-n=visitor") and not theirs.get("secrets", "-n=visitor")
    shell.testbed("down", STACK)


def test_the_admin_of_one_namespace_brings_an_add_on_up_and_down(shell, theirs, user):
    write(user.cwd, chart("small", make("v1", "ConfigMap", "mine")))
    addon = {"name": "small", "chart": str(user.cwd / "small"), "namespace": "visitor"}
    shell.testbed("up", STACK, "--set=context=tenant", f"--set=addons={[addon]}")
    assert shell.cluster(STACK).output("namespace") == "visitor" and theirs.get("configmap", "mine", "-n=visitor")
    shell.testbed("down", STACK)


def test_a_killed_up_leaves_nothing(shell, theirs, user):
    faults.add_hook(user.cwd, "sleep 600", events="pre-install")
    up = shell.start("pulumi", "up", "--stack", STACK, "--yes", "--skip-preview")
    up.until(lambda: theirs.pods("hook", "guestbook"), interval=0.5).kill()
    up.wait()
    shell.testbed("down", STACK)
