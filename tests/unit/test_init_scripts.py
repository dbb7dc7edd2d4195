"""What init takes from scripts that call each other."""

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
