"""What init takes from scripts that call each other, and that install other projects."""

import pytest

from testbed.core import objects
from tests.unit.test_init import deployment, init

SHOP = {
    "Makefile": "image:\n\tdocker build -t shop .\n",
    "Dockerfile": "FROM scratch\n",
    "probe.Dockerfile": "FROM scratch\n",
    "k8s/all.yaml": deployment("shop"),
}
BUILD = 'docker build -t "$REGISTRY/$PROBE:${TAG:-dev}" -f probe.Dockerfile .\n'
PROBE = {"name": "example.com/probe", "context": "..", "dockerfile": "probe.Dockerfile", "tags": ["dev"]}


def images(folder, files):
    return init(folder / "shop", SHOP | files)[1]["addons"][0]["images"]


def test_a_sourced_file_gives_its_variables_and_not_its_commands(tmp_path):
    files = {
        "hack/e2e.sh": f'source "$(dirname "$0")/lib/all.sh"\n{BUILD}',
        "hack/lib/all.sh": '. "$HERE/all.sh"\n. "$ROOT/names.env"\nidle() {\n  docker build -t idle:1 hack/idle\n}\n',
        "hack/idle/Dockerfile": "FROM scratch\n",
        "names.env": "REGISTRY=example.com\nPROBE=probe\n",
    }
    assert images(tmp_path, files)[1:] == [PROBE]


def test_a_script_inherits_a_workflows_env_and_what_its_caller_exports(tmp_path):
    job = {"steps": [{"run": "hack/all.sh"}]}
    files = {
        ".github/workflows/e2e.yaml": {"env": {"REGISTRY": "example.com"}, "jobs": {"a": job}},
        "hack/all.sh": "export PROBE=probe\nTAG=private\nhack/build.sh\n",
        "hack/build.sh": BUILD,
    }
    assert images(tmp_path, files)[1:] == [PROBE]


URL = "https://github.com/org/locks/releases/download/v1.2.3/all.yaml"
CHART = {"chart": "https://charts.example.com/locks", "version": "1.2.3"}


def with_lock(folder, script, group="acme.locks.io"):
    lock = objects.make(f"{group}/v1", "Lock", "door")
    return init(folder / "shop", SHOP | {"k8s/lock.yaml": lock, "hack/e2e.sh": f"V=1.2.3\n{script}\n"})


@pytest.mark.parametrize("group", ["acme.locks.io", "locks.x-k8s.io"])
@pytest.mark.parametrize(
    ("script", "entry"),
    [
        (
            "helm repo add --force-update ex https://charts.example.com/\n"
            "helm install locks ex/locks -n safe --version $V --set crds.keep=true $MORE",
            CHART | {"namespace": "safe", "values": {"crds": {"keep": True}}},
        ),
        ("helm upgrade -i locks locks --repo=https://charts.example.com --version=$V -n $WHERE", CHART),
        ("helm install locks oci://example.com/locks --version $V", CHART | {"chart": "oci://example.com/locks"}),
        (f"kubectl apply --server-side -f {URL}", {"manifests": URL}),
        ("kubectl apply -k github.com/org/locks/base?ref=v$V", {"kustomize": "github.com/org/locks/base?ref=v1.2.3"}),
    ],
)
def test_a_published_project_whose_crds_are_needed_becomes_an_addon(tmp_path, script, entry, group):
    said, settings = with_lock(tmp_path, script, group)
    own, other = settings["addons"]
    assert own["after"] == ["locks"] and other == {"name": "locks"} | entry and "needs the CRDs" not in said


@pytest.mark.parametrize(
    "script",
    [
        "helm install locks oci://example.com/locks",
        "helm install locks oci://example.com/locks --version '>=1.2.3'",
        "helm install locks oci://$HOST/locks --version $V",
        "helm install locks never-added/locks --version $V",
        f"kubectl apply -f {URL.replace('v1.2.3', '$NEWEST')}",
        f"kubectl apply -f {URL.replace('download/v1.2.3', 'latest/download')}",
        f"kubectl delete -f {URL}",
    ],
)
def test_one_with_no_fixed_address_or_version_is_left_to_the_user(tmp_path, script):
    said, settings = with_lock(tmp_path, script)
    assert len(settings["addons"]) == 1 and "It needs the CRDs of acme.locks.io." in said


def test_one_that_is_not_needed_is_a_comment_and_an_earlier_release_is_none(tmp_path):
    script = f"kubectl apply -f {URL}\nhelm install old oci://example.com/shop --version 0.1.0\n"
    _, settings = init(tmp_path / "shop", SHOP | {"hack/e2e.sh": script})
    text = (tmp_path / "shop/stacks/Pulumi.shop.yaml").read_text()
    assert len(settings["addons"]) == 1 and "0.1.0" not in text
    assert f'\n    # - {{name: locks, manifests: "{URL}"}}  # also installed, as in hack/e2e.sh\n' in text


def test_of_two_versions_the_newer_is_taken(tmp_path):
    script = f"kubectl apply -f {URL}\nhelm install locks oci://example.com/locks --version 1.10.0"
    assert with_lock(tmp_path, script)[1]["addons"][1]["version"] == "1.10.0"
