"""The first five minutes: --help and init."""

import shlex

import pytest
import typer
import yaml

from testbed.cli import JOBS, app
from testbed.config.stacks import Stack
from testbed.core import objects
from testbed.core.errors import Refusal
from testbed.review.planning import plan_of
from testbed.scaffold import starter
from tests.support.files import commit, edit, write

KIND = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n"


def deployment(*images):
    pod = {"spec": {"containers": [{"name": f"c{index}", "image": one} for index, one in enumerate(images)]}}
    return objects.make("apps/v1", "Deployment", "manager", spec={"template": pod})


KUBEBUILDER = {
    "go.mod": "module example.com/org/abacus/v2\n",
    "main.go": "",
    "Dockerfile": "FROM scratch\nCOPY go.mod main.go /\n",
    "cmd/agent/Dockerfile": "FROM scratch\nCOPY go.mod /\n",
    "hack/lint/Dockerfile": "FROM scratch\n",
    "vendor/other/Dockerfile": "FROM scratch\n",
    "config/manager/kustomization.yaml": {"resources": ["manager.yaml"]},
    "config/manager/manager.yaml": deployment("busybox:latest", "controller:latest", "example.com/abacus-agent:1"),
    "config/default/kustomization.yaml": {"namespace": "abacus-system", "resources": ["../manager"]},
    "charts/abacus/Chart.yaml": {"apiVersion": "v2", "name": "abacus", "version": "1.0.0"},
}


def init(folder, files, ask=None):
    """What it said, and the settings that it wrote."""
    said = "\n".join(starter.write(write(folder, files), ask))
    [file] = folder.glob("stacks/*")
    return said, {key.partition(":")[2]: value for key, value in yaml.safe_load(file.read_text())["config"].items()}


def test_help_has_every_verb_under_a_job_with_an_example_that_parses(user):
    group, examples = typer.main.get_command(app), [words for job in JOBS.values() for words in job]
    assert sorted(words.split()[0] for words in examples) == sorted(group.commands)
    for verb, *arguments in map(shlex.split, examples):
        group.commands[verb].make_context(verb, arguments)
    said = user.testbed("--help").stdout
    assert all(f"{job}:" in said for job in JOBS) and "$ testbed down sim-kai" in said
    assert "Example: testbed diff --base origin/main" in user.testbed("diff", "--help").stdout


def test_a_kubebuilder_project_gets_a_stack_that_builds_its_own_images(tmp_path):
    said, settings = init(commit(write(tmp_path / "work", KUBEBUILDER)) and tmp_path / "work", {})
    assert settings["addons"] == [
        {
            "name": "abacus",
            "kustomize": "../config/default",
            "namespace": "abacus-system",
            "images": [
                {"name": "controller", "context": ".."},
                {"name": "example.com/abacus-agent", "context": "..", "dockerfile": "cmd/agent/Dockerfile"},
            ],
        }
    ]
    assert "Other Dockerfiles, left out: hack/lint/Dockerfile.\n" in said and "left out: charts/abacus." in said
    plan = plan_of(Stack.fresh("abacus", [], tmp_path / "work/stacks"))
    assert [build.name for build in plan.builds] == ["controller", "abacus-agent"] and "busybox:latest" in plan.images


def test_a_chart_gets_its_tag_and_a_dockerfile_its_context_and_arguments(tmp_path):
    issuer = objects.make("cert-manager.io/v1", "Issuer", "own")
    said, settings = init(
        tmp_path / "My Driver",
        {
            "setup.py": "",
            "versions.mk": "PYTHON ?= 3.12\r\n",
            "deploy/image/Dockerfile": "\ufeffARG PYTHON=undefined\nARG BASE\n"
            "FROM python:$PYTHON\nFROM ${BASE}\nCOPY . .\n",
            "deploy/chart/Chart.yaml": {"apiVersion": "v2", "name": "driver", "version": "1.0.0"},
            "deploy/chart/values.yaml": {"node": {"image": {"repository": "org/my-driver", "tag": "1"}}},
            "deploy/chart/templates/all.yaml": [
                deployment("quay.io/org/my-driver:{{ .Values.node.image.tag }}"),
                issuer,
            ],
            "hack/kind-gpu.yaml": KIND,
            "hack/testing/kind-cluster.yaml": KIND + "featureGates: {Some: true}\n",
        },
    )
    assert settings["kindConfig"] == "../hack/testing/kind-cluster.yaml"
    assert settings["addons"][0]["images"] == [
        {
            "name": "quay.io/org/my-driver",
            "context": "..",
            "dockerfile": "deploy/image/Dockerfile",
            "args": {"PYTHON": "3.12", "BASE": ""},
            "tagValue": "node.image.tag",
        }
    ]
    for doubt in ("build argument BASE.", "CRDs of cert-manager.io", "turns features on", "hack/kind-gpu.yaml"):
        assert doubt in said.partition("To check:")[2]


def test_what_does_not_render_gives_way_to_what_does(tmp_path):
    files = {"config/default/kustomization.yaml": {"resources": ["absent.yaml"]}, "k8s/all.yaml": deployment("web")}
    said, settings = init(tmp_path / "shop", files | {"web/Dockerfile": "FROM scratch\nCOPY . .\n", "web/a.html": ""})
    assert settings["addons"] == [
        {"name": "shop", "manifests": "../k8s", "images": [{"name": "web", "context": "../web"}]}
    ]
    assert "config/default did not render" in said


@pytest.mark.parametrize(
    ("file", "module", "stack"),
    [
        ("go.mod", "github.com/kubeflow/trainer/v2", "cpu-default"),
        ("operator/go.mod", "github.com/ai-dynamo/grove/operator", "grove-kai"),
        ("go.mod", "github.com/llm-d/llm-d-router", "inference-sim"),
        ("go.mod", "sigs.k8s.io/gateway-api-inference-extension", "inference-sim"),
    ],
)
def test_a_shipped_workloads_checkout_extends_its_stack(tmp_path, file, module, stack):
    _, settings = init(tmp_path / "fork", {file: f"module {module}\n"})
    assert settings == {"extends": stack, "source": ".."}


def test_the_workflow_runs_that_stack_and_nothing_is_overwritten(user):
    write(user.cwd, {"Dockerfile": "FROM scratch\n"})
    assert "testbed up work\n" in user.testbed("init").stdout
    workflow, stack = user.cwd / ".github/workflows/testbed.yaml", user.cwd / "stacks/Pulumi.work.yaml"
    given = yaml.safe_load(workflow.read_text())["jobs"]["e2e"]["steps"][1]["with"]
    user.testbed("render", given["stack"], "--stacks", given["stacks"])
    workflow.write_text("mine")
    stack.write_text("mine too")
    said = user.testbed("init").stdout
    assert (workflow.read_text(), stack.read_text(), said.count("Kept")) == ("mine", "mine too", 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [({"README.md": ""}, "has no Dockerfile"), ({"Dockerfile": "", ".github": ""}, "in the way"), ({}, "not a folder")],
)
def test_a_folder_that_will_not_do_is_refused_and_left_alone(tmp_path, files, message):
    with pytest.raises(Refusal, match=message):
        starter.write(write(tmp_path / "work", files))
    assert sorted(path.name for path in tmp_path.glob("work/*")) == sorted(files)


SHOP = {
    "Dockerfile": "FROM scratch\n",
    "pack/web.Dockerfile": "ARG FLAVOUR=plain\nFROM scratch AS slim\nCOPY . /app\n",
    "src/index.html": "",
    "overlays/aaa/kustomization.yaml": {"resources": ["all.yaml"]},
    "overlays/aaa/all.yaml": deployment("example.com/shop/web:1"),
    "overlays/real/kustomization.yaml": {"resources": ["all.yaml"]},
    "overlays/real/all.yaml": deployment("example.com/shop/web:1", "example.org/other/web:1"),
    "hack/kind.yaml": KIND,
    "hack/three-nodes.yaml": KIND,
}
WEB = {"name": "example.com/shop/web", "context": "../src", "dockerfile": "../pack/web.Dockerfile"}
WEB |= {"target": "slim", "args": {"FLAVOUR": "sweet"}}
RECIPES = {
    "make": {
        "names.mk": "REPO ?= $(shell whoami)\nIMG ?= $(REPO)/web:$(TAG)\nIMG ?= ignored\n",
        "Makefile": "include names.mk\nimage:\n\t@cd src && $(ENGINE) buildx build --load . -t $(IMG) \\\n"
        "\t  -f ../pack/web.Dockerfile --target=slim --build-arg FLAVOUR=sweet --build-arg UNDECLARED=1\n"
        "undeploy:\n\tkustomize build overlays/aaa | kubectl delete -f -\n"
        "deploy:\n\t$(KUSTOMIZE) build overlays/real | $(KUBECTL) apply -f -\n",
    },
    "shell": {
        "Makefile": "deploy:\n\tkubectl apply -k overlays/aaa\ntest-e2e:\n\tFAST=1 bash ./hack/go.sh\n",
        "hack/go.sh": 'cd "$(dirname "$0")/.."\n: ${WHICH:="real"}\n# kubectl apply -k overlays/aaa\n'
        "cat <<END\nkubectl apply -k overlays/aaa\nEND\npushd pack\n"
        'docker build -t "${REGISTRY:-example.com}/shop/web" -f web.Dockerfile --target slim '
        "--build-arg=FLAVOUR=sweet ../src\npopd\nif ! (kubectl apply -k $ROOT/overlays/$WHICH); then exit 1; fi\n",
    },
    "python": {
        "conftest.py": 'name = "example.com/shop/web"\nrun(["kubectl", "apply", "-k", "overlays/real"])\n'
        'run(["docker", "build", "-t", name, "-f", "pack/web.Dockerfile", "--target", "slim",\n'
        '     "--build-arg", "FLAVOUR=sweet", "src"])\n'
    },
    "workflow": {
        ".github/workflows/e2e.yaml": "env: {WHICH: real}\njobs:\n  test:\n    steps:\n"
        "    - uses: docker/build-push-action@v6\n"
        "      with: {context: src, file: pack/web.Dockerfile, target: slim, build-args: FLAVOUR=sweet,\n"
        "             tags: '${{ vars.REGISTRY }}/web:${{ github.sha }}'}\n"
        "    - {run: 'kubectl apply -k ${{ env.WHICH }}', working-directory: overlays}\n"
    },
    "skaffold": {
        "skaffold.yaml": "build:\n  artifacts:\n  - image: example.com/shop/web\n    context: src\n"
        "    docker: {dockerfile: ../pack/web.Dockerfile, target: slim, buildArgs: {FLAVOUR: sweet}}\n"
        "manifests: {kustomize: {paths: [overlays/aaa]}}\n"
        "profiles: [{name: e2e, manifests: {kustomize: {paths: [overlays/real]}}}]\n"
    },
    "tilt": {
        "Tiltfile": "image = 'example.com/shop/web'\nk8s_yaml(kustomize('overlays/real'))\n"
        "docker_build(image, 'src', dockerfile='pack/web.Dockerfile', target='slim', build_args={'FLAVOUR': 'sweet'})\n"
    },
}


def never(question, answers):
    raise AssertionError(question)


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_projects_own_files_come_before_a_likeness_of_names(tmp_path, recipe):
    files = {name: text for name, text in SHOP.items() if not name.startswith("hack")} | RECIPES[recipe]
    said, settings = init(tmp_path / "shop", files, never)
    assert settings["addons"] == [{"name": "shop", "kustomize": "../overlays/real", "images": [WEB]}]
    assert "overlays/real (as in " in said


def test_a_helm_command_gives_the_release_and_its_values_and_chartpress_the_image(tmp_path):
    press = {"imageName": "example.com/shop/web", "contextPath": "../src", "dockerfilePath": "../pack/web.Dockerfile"}
    files = {
        "charts/web/Chart.yaml": {"apiVersion": "v2", "name": "web", "version": "1.0.0"},
        "charts/web/templates/all.yaml": deployment("example.com/shop/web:1"),
        "charts/chartpress.yaml": {"charts": [{"name": "web", "images": {"web": press}}]},
        "ci/values.yaml": "{}",
        "ci/e2e.sh": "$KIND create cluster --config=$PWD/hack/three-nodes.yaml\n"
        "helm upgrade --install -n store front ./charts/web -f ci/values.yaml --set a.b=2,c=false --set d=$UNSET\n",
    }
    _, settings = init(tmp_path / "shop", SHOP | files, never)
    assert settings["kindConfig"] == "../hack/three-nodes.yaml"
    assert settings["addons"][0] == {
        "name": "front",
        "chart": "../charts/web",
        "namespace": "store",
        "valuesFiles": ["../ci/values.yaml"],
        "values": {"a": {"b": 2}, "c": False},
        "images": [{key: WEB[key] for key in ("name", "context", "dockerfile")}],
    }


def test_what_a_script_installs_for_its_tests_is_not_the_project(tmp_path):
    files = {"db/all.yaml": deployment("redis:latest"), "e2e.sh": "kubectl apply -f db\n"}
    files["Makefile"] = "image:\n\tdocker build -t shop .\ndeploy:\n\tkubectl apply -f run\n"
    _, settings = init(tmp_path / "shop", files | {"Dockerfile": "FROM scratch\n", "run/all.yaml": deployment("shop")})
    assert settings["addons"][0]["manifests"] == "../run"


def test_images_that_only_settings_or_tests_name_are_built_too(tmp_path):
    named = objects.make("v1", "ConfigMap", "settings", data={"all": "worker: example.com/shop/worker:2"})
    files = {f"{name}/Dockerfile": "FROM scratch\n" for name in ("a", "b", "c", "d")}
    files["Makefile"] = (
        "all:\n\tdocker build -t $(R)/shop a\n\tdocker build -t $(R)/worker b\n\tdocker build -t spare d\n"
    )
    files["e2e.sh"] = "docker build -t probe:dev c\n"
    _, settings = init(tmp_path / "shop", files | {"k8s/all.yaml": [deployment("example.com/shop"), named]})
    assert settings["addons"][0]["images"] == [
        {"name": "example.com/shop", "context": "../a"},
        {"name": "example.com/shop/worker", "context": "../b"},
        {"name": "probe", "context": "../c", "tags": ["dev"]},
    ]
    assert "# - {name: spare, context: ../d}" in (tmp_path / "shop/stacks/Pulumi.shop.yaml").read_text()


@pytest.mark.parametrize("has_ko", [False, True])
def test_a_ko_reference_is_built_by_a_dockerfile_unless_the_project_uses_ko(tmp_path, has_ko):
    files = {
        "go.mod": "module example.com/shop\n",
        "Dockerfile": "FROM scratch\nRUN go build ./cmd/web\n",
        "k8s/all.yaml": deployment("ko://example.com/shop/cmd/web"),
    }
    init(tmp_path, files | ({".ko.yaml": ""} if has_ko else {}))
    [build] = plan_of(Stack.fresh("shop", [], tmp_path / "stacks")).builds
    assert build.command[:1] == (["ko"] if has_ko else [])


def test_a_bundle_is_no_image_and_copying_everything_means_the_project(tmp_path):
    files = {
        "bundle.Dockerfile": "FROM scratch\nLABEL operators.operatorframework.io.bundle.package.v1=shop\n",
        "pyproject.toml": "",
        "ship/Dockerfile": "FROM scratch\nCOPY . /app\n",
        "ship/k8s/all.yaml": deployment("shop"),
    }
    _, settings = init(tmp_path / "shop", files, never)
    assert settings["addons"][0]["images"] == [{"name": "shop", "context": "..", "dockerfile": "ship/Dockerfile"}]


def test_a_doubt_is_asked_about_or_else_written_as_a_comment_that_works(tmp_path):
    asked = []
    _, settings = init(tmp_path / "asked/shop", SHOP, lambda question, answers: asked.append(question) or 1)
    assert settings["addons"][0]["kustomize"] == "../overlays/real" and "kindConfig" not in settings
    assert "What do the tests install?" in asked and "Which kind configuration do the tests use?" in asked
    starter.write(tmp_path / "asked/shop", never)

    said, settings = init(tmp_path / "shop", SHOP)
    assert settings["addons"][0]["kustomize"] == "../overlays/aaa" and "others as comments" in said
    file = tmp_path / "shop/stacks/Pulumi.shop.yaml"
    edit(file, "kustomize: ../overlays/aaa\n      # ", "")
    assert "example.org/other/web:1" in plan_of(Stack.fresh("shop", [], file.parent)).images


def test_odd_recipes_are_passed_over_and_none_is_run(tmp_path):
    files = {
        "Makefile": "include Makefile\nA = $(A)$(A)$(A)\nB := $(shell touch ran)\ndeploy:\n\tdocker build -t $(A) '\n"
        "\tdocker build -t x -f /etc/hostname /\n\tkubectl apply -k ../..\n\thelm install\n\tcd\n",
        "e2e.sh": "./e2e.sh\npopd\necho $(touch ran)\ndocker build -t\ncat <<NEVER\n",
        "Tiltfile": "docker_build()\nhelm(7, values=3)\nk8s_yaml([[1]])\n",
        "conftest.py": "def (\n",
        "skaffold.yaml": {"build": {"artifacts": [1, {"docker": []}]}, "profiles": "x", "deploy": {"helm": 2}},
        "chartpress.yaml": "- [",
        ".github/workflows/a.yaml": {"jobs": {"a": None, "b": {"steps": [1, {"with": 2, "env": "x", "run": 3}]}}},
        "Dockerfile": "FROM scratch\n",
    }
    _, settings = init(tmp_path / "shop", files)
    assert settings["addons"] == [{"name": "shop", "images": [{"name": "shop", "context": ".."}]}]
    assert not list(tmp_path.rglob("ran"))


def test_a_kind_configuration_for_one_suite_is_only_offered(tmp_path):
    recipes = "e2e-big:\n\tkind create cluster --config hack/three-nodes.yaml\ne2e:\n\t$(KIND) create cluster\n"
    said, settings = init(tmp_path / "shop", SHOP | {"Makefile": recipes})
    assert "kindConfig" not in settings and "Took none" in said
    assert "# testbed:kindConfig: ../hack/three-nodes.yaml" in (tmp_path / "shop/stacks/Pulumi.shop.yaml").read_text()
