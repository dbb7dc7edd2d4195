"""A project that has deleted its script. The tests share its cluster, and run in order."""

import json

import pytest

from testbed.core.objects import GPU, make
from tests.support import inventory, jobs
from tests.support.files import edit, stack, write
from tests.support.projects import chart
from tests.support.user import eventually

pytestmark = pytest.mark.lab
NAME = "shop"
SERVE = 'echo "$TEXT $(cat /page)" >/tmp/index.html; httpd -f -p 8080 -h /tmp'


def server(name, image, text):
    labels, probe = {"app": name}, {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
    env = [{"name": "TEXT", "value": "twice"}, {"name": "TEXT", "value": text}]
    container = {"name": "main", "image": image, "command": ["sh", "-c", SERVE], "env": env, "readinessProbe": probe}
    template = {"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}}
    return [
        make("apps/v1", "Deployment", name, spec={"selector": {"matchLabels": labels}, "template": template}),
        make("v1", "Service", name, spec={"selector": labels, "ports": [{"port": 80, "targetPort": 8080}]}),
    ]


@pytest.fixture(scope="module")
def shop(machine):
    hook = jobs.pod("hook", metadata={"annotations": {"helm.sh/hook": "pre-upgrade"}})
    web = {
        "name": "web",
        "manifests": "../web.yaml",
        "images": [{"name": "example.com/web", "context": "../app"}],
        "variables": {"GREETING": 'a: "b" #c 🚀'},
        "forward": [{"service": "web"}],
        "commands": [
            {"run": ["cp", "../web.in", "../web.yaml"], "when": "before", "inputs": "../web.in"},
            {"run": ["kubectl", "create", "configmap", "once"], "inputs": "../web.in"},
        ],
    }
    api = {
        "name": "api",
        "chart": "../new",
        "upgradeFrom": {"chart": "../old"},
        "images": [
            {
                "name": "example.com/api",
                "context": "../app",
                "command": ["docker", "build", "-t", "$IMAGE", "."],
                "inputs": "Dockerfile",
            }
        ],
        "patches": [{"patch": make("apps/v1", "Deployment", "api", spec={"revisionHistoryLimit": 2})}],
        "forward": [{"service": "api", "port": 80, "env": "API"}],
    }
    racks = [{"label": "example.com/rack", "nodes": 2}]
    files = {
        f"stacks/Pulumi.{NAME}.yaml": stack(
            workload="none", hardware="sim", workers=1, fakeNodes=2, topology=racks, addons=[web, api]
        ),
        "web.in": server("web", "example.com/web:dev", "${GREETING}"),
        "app/Dockerfile": f"FROM {jobs.BUSYBOX}\nCOPY page /\n",
        "app/page": "one",
    }
    files |= chart("old", server("api", jobs.BUSYBOX, "old")) | chart(
        "new", [*server("api", "example.com/api", "new"), hook]
    )
    user = machine.inside(write(machine.cwd / NAME, files))
    with inventory.unchanged(user):
        user.testbed("build", NAME, "--output=builds")
        built = user.docker("images", "--quiet", "example.com/*")
        user.docker("rmi", "--force", *built)
        assert "built here" not in user.testbed("up", NAME, "--builds=builds").stderr
        assert not user.docker("images", "--quiet", "example.com/web")
        yield user.cluster(NAME)
        assert "Name what to remove" in user.evaluating(NAME).testbed("down", status=2).stderr
        user.testbed("down", NAME)


def page(shop, variable="WEB_ADDRESS"):
    return shop.user.run("curl", "--silent", "--noproxy", "*", f"http://{shop.user.env[variable]}").stdout.strip()


def test_an_edit_reaches_the_forward_and_a_tests_own_pod(shop):
    assert page(shop) == 'a: "b" #c 🚀 one'
    write(shop.user.cwd, {"app/page": "two"})
    said = shop.user.testbed("up", "--builds=builds").stderr
    assert "Building web, because of page" in said and "create the cluster" not in said and "running `cp" not in said
    assert page(shop).endswith("two")
    for policy in ("Always", "Never"):
        own = jobs.pod("own", image="example.com/web:dev", imagePullPolicy=policy, command=["grep", "two", "/page"])
        assert jobs.outcome(shop, own) == "Succeeded"


def test_faults_show_at_once_and_up_heals_them(shop):
    def nodes():
        def ready(node):
            return {one["type"]: one["status"] for one in node["status"]["conditions"]}["Ready"]

        return [
            (ready(node), node["status"]["allocatable"].get(GPU)) for node in shop.get("nodes", "-l=example.com/rack")
        ]

    before = nodes()
    for flags in (["--node=worker", "--no-evict"], ["--node=kwok-node-0"], ["--node=kwok-node-1", "--gpu=1"]):
        shop.user.testbed("fail", *flags)
    assert (before, nodes()) == ([("True", "2")] * 3, [("False", "2"), ("True", "1"), ("False", "2")])
    problems = json.loads(shop.user.testbed("status", "--json", status=1).stdout)["parts"][0]["problems"]
    assert len(problems) == 3 and all("failed on purpose" in one for one in problems)
    shop.user.testbed("up")
    assert nodes() == before
    eventually(lambda: page(shop).endswith("two"))


def test_an_upgrade_runs_hooks_and_patches_under_helm_3_and_says_what_restarted(shop, helm_3):
    user = shop.user.finding(helm_3)
    assert user.run("helm", "version", "--short").stdout.startswith("v3") and page(shop, "API") == "old"
    assert user.testbed("upgrade").stdout.endswith("These restarted:\n  Deployment api/api\n")
    assert page(shop, "API") == "new two" and shop.get("pod", "hook", "-n=api")["status"]["phase"] == "Succeeded"
    assert shop.get("deployment", "api", "-n=api")["spec"]["revisionHistoryLimit"] == 2
    assert (
        "is healthy" in user.testbed("status").stdout
        and "has been upgraded" in user.testbed("upgrade", status=2).stderr
    )


def test_up_goes_on_from_the_upgrade(shop):
    edit(shop.user.cwd / "new/templates/all.yaml", "value: new", "value: newer")
    shop.user.testbed("up")
    assert page(shop, "API") == "newer two"
