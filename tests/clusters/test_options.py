"""A Pulumi user's options, on the real engine."""

import pytest

from tests.support import inventory
from tests.support.files import write
from tests.support.projects import chart, config_map
from tests.support.user import Cluster

pytestmark = pytest.mark.lab
PROGRAM = """
import os

import pulumi
from testbed.components import Addon, Cluster


def stamp(args):
    if args.type_.endswith(":ConfigMap"):
        data = args.props["data"] | {"stamps": args.props["data"].get("stamps", "") + os.environ.get("STAMP", "x")}
        opts = args.opts.merge(pulumi.ResourceOptions(ignore_changes=["data.theirs"] if "kept" in args.name else None))
        return pulumi.ResourceTransformResult(args.props | {"data": data}, opts)


cluster = Cluster("c", {}, pulumi.ResourceOptions(protect=os.environ.get("PROTECT") != "no"))
parents = pulumi.ResourceOptions(transforms=[stamp] if os.environ.get("PARENT") else [])
parent = pulumi.ComponentResource("my:index:Parent", "p", opts=parents)
own = pulumi.ResourceOptions(transforms=[stamp], protect=os.environ.get("PROTECT") != "no")
Addon("app", {"cluster": cluster, "manifests": ["app.yaml"], "chart": "chart"}, own)
Addon("other", {"cluster": cluster, "manifests": ["other.yaml"]}, pulumi.ResourceOptions(parent=parent))
pulumi.export("kubeconfig", cluster.kubeconfig)
"""


def test_transforms_ignore_changes_target_and_protect(user, request):
    plain = [config_map("kept", theirs="a"), config_map("plain", key="a")]
    files = {
        "Pulumi.yaml": {"name": "mine", "runtime": "python"},
        "__main__.py": PROGRAM,
        "other.yaml": config_map("other", key="a"),
    }
    files |= {"app.yaml": [*plain, config_map("dropped", key="a")]} | chart(
        "chart", config_map("charted-kept", theirs="a")
    )
    shell = user.inside(write(user.cwd, files)).evaluating()
    shell.run("pulumi", "stack", "init", "dev")

    request.addfinalizer(
        lambda: shell.run("sh", "-c", "pulumi state unprotect --all --yes && pulumi destroy --yes", status=None)
    )

    def held():
        return {
            one["metadata"]["name"]: one["data"]
            for one in cluster.get("configmaps", "-n=app")
            if "stamps" in one["data"]
        }

    with inventory.unchanged(shell):
        shell.pulumi("up", "dev")
        cluster = Cluster(shell.having(KUBECONFIG=shell.run("pulumi", "stack", "output", "kubeconfig").stdout.strip()))
        assert [one["stamps"] for one in held().values()] == ["x"] * 4
        for name in ("kept", "charted-kept"):
            cluster.kubectl("patch", "configmap", name, "-n=app", '--patch={"data": {"theirs": "b"}}')
        shell = shell.having(STAMP="y")
        shell.run("pulumi", "up", "--yes", "--skip-preview", "--target=**::c/guard")
        assert shell.listed()["mine/dev/c"]["health"] != "ready" and held()["plain"]["stamps"] == "x"

        write(user.cwd, {"app.yaml": plain})
        preview = shell.run("pulumi", "preview", "--diff").stdout
        assert "charted-kept" in preview and preview.count('"x" => "y"') == 3

        shell.pulumi("up", "dev")
        kept = {"theirs": "b", "stamps": "y"}
        assert held() == {"kept": kept, "charted-kept": kept, "plain": {"key": "a", "stamps": "y"}}
        assert "transform of a parent" in shell.having(PARENT="yes").pulumi("preview", "dev", status=None).said

        assert shell.pulumi("destroy", "dev", status=None).returncode
        assert "protect" in shell.testbed("down", "mine/dev/c", status=2).stderr
        assert len(held()) == 3
        shell.having(PROTECT="no").pulumi("up", "dev")
        shell.pulumi("destroy", "dev")
