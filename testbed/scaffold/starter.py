"""The stack file and the workflow that a project starts from."""

import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path

from testbed.config import pins
from testbed.core import objects, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal
from testbed.scaffold.survey import Install, Survey, tag_value
from testbed.sources.dockerfile import copied
from testbed.sources.dockerfile import instructions as instructions_of

_STACKS = Path("stacks")
_WORKFLOW = Path(".github/workflows/testbed.yaml")
# By a Go module's folder and name.
_SHIPPED = {
    (".", "github.com/kubeflow/trainer"): "cpu-default",
    ("operator", "github.com/ai-dynamo/grove/operator"): "grove-kai",
    (".", "github.com/llm-d/llm-d-router"): "inference-sim",
    (".", "sigs.k8s.io/gateway-api-inference-extension"): "inference-sim",
}
_NO_ACTION = "OWNER/testbed@COMMIT"
_MOST_OTHERS = 5
_RECIPE = re.compile(r"(docker|container|make)file|\.(mk|md)$", re.IGNORECASE)
_WORKFLOW_TEXT = """\
name: testbed

on:
  pull_request:
  push: # only the default branch keeps the builder's layers for later runs
    branches: [main, master]

permissions:
  contents: read

concurrency:
  group: testbed-${{{{ github.ref }}}}
  cancel-in-progress: true

jobs:
  # It builds once, however many jobs test the images.
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: {action}
        with:
          stack: "{stack}"
          stacks: {folder}
          build: true
          builds: builds
  e2e:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: {action}
        with:
          stack: "{stack}"
          stacks: {folder}
          builds: builds
          command: kubectl get pods --all-namespaces # your tests go here
      - name: Show what the pull request changes
        if: ${{{{ !cancelled() && github.event_name == 'pull_request' }}}}
        env:
          BASE: ${{{{ github.event.pull_request.base.sha }}}}
        run: testbed diff {stack} --stacks {folder} --base "$BASE" --markdown >>"$GITHUB_STEP_SUMMARY"
"""


@dataclass
class _Draft:
    survey: Survey
    chosen: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def settings(self) -> Data:
        survey = self.survey
        for (folder, module), stack in _SHIPPED.items():
            if survey.module(folder) == module:
                self.chosen.append(f"the shipped stack {stack}, built from this checkout")
                return {"extends": stack, "source": ".."}
        install = survey.install()
        if not (install or survey.dockerfiles):
            raise Refusal(
                f"{survey.root} has no Dockerfile, chart, kustomization or folder of manifests. "
                "Run `testbed init` in your project's top folder."
            )
        settings: Data = {"workload": "none"}
        if config := survey.kind_config(install.path if install else Path()):
            settings["kindConfig"] = _from_stacks(config)
            self.chosen.append(f"the kind configuration {config}")
            if survey.document(config).keys() & {"featureGates", "runtimeConfig"}:
                self.doubts.append(
                    f"{config} turns features on. If Kubernetes {pins.KUBERNETES} lacks one, set `testbed:kubernetes`."
                )
        addon = self._addon(install) if install else self._image_alone()
        used = {config, install and install.path}
        self._others("kind configurations", [path for path in survey.kind_configs if path not in used])
        self._others("ways to install", [one.path for one in survey.installs if one.path not in used])
        return settings | {"addons": [addon]}

    def _others(self, what: str, paths: list[Path]) -> None:
        if paths:
            more = f" and {len(paths) - _MOST_OTHERS} more" if paths[_MOST_OTHERS:] else ""
            self.doubts.append(f"Other {what}, left out: {', '.join(map(str, paths[:_MOST_OTHERS]))}{more}.")

    def _image_alone(self) -> Data:
        self.doubts.append("Nothing to install was found. Give the add-on `manifests`, `kustomize` or `chart`.")
        return {"name": self.survey.name, "images": [self._image(self.survey.name, self.survey.dockerfiles[0])]}

    def _addon(self, install: Install) -> Data:
        survey = self.survey
        addon: Data = {"name": survey.name, install.key: _from_stacks(install.path)}
        noun = {"chart": "chart", "kustomize": "kustomization", "manifests": "manifests in"}[install.key]
        self.chosen.append(f"the {noun} {install.path}")
        for one in (one for one in survey.installs if one.error):
            self.doubts.append(f"{one.path} did not render. {' '.join(one.error.split())[:400]}")
        places = [dig(item, "metadata.namespace") for item in install.items if objects.is_workload(item)]
        if (namespace := next(filter(None, places), survey.name)) != survey.name:
            addon["namespace"] = namespace
        built = dict(survey.built(install))
        values = survey.document(install.path / "values.yaml") if install.key == "chart" else {}
        for name, dockerfile in built.items():
            tag = {"tagValue": found} if (found := tag_value(values, name)) else {}
            addon.setdefault("images", []).append(self._image(name, dockerfile) | tag)
        if survey.dockerfiles and not built:
            self.doubts.append(
                "No image that it runs seems to be yours, so nothing is built. List yours under `images`."
            )
        self._others("Dockerfiles", [path for path in survey.dockerfiles if path not in built.values()])
        defined = {dig(item, "spec.group") for item in install.items if objects.is_crd(item)}
        if foreign := sorted({objects.group(item) for item in install.items if objects.is_custom(item)} - defined):
            self.doubts.append(
                f"It needs the CRDs of {', '.join(foreign)}. Add an add-on for them, and name it in `after`."
            )
        return addon

    def _image(self, name: str, dockerfile: Path) -> Data:
        instructions = list(instructions_of(self.survey.text(dockerfile)))
        context = self._context(dockerfile, list(_copied(instructions)))
        self.chosen.append(f"the image {name}, from {dockerfile} with the context {context}")
        image: Data = {"name": name, "context": _from_stacks(context)}
        if (relative := str(dockerfile.relative_to(context))) != "Dockerfile":
            image["dockerfile"] = relative
        args = {arg: self._argument(arg, dockerfile) for arg in _required(instructions)}
        return image | ({"args": args} if args else {})

    def _context(self, dockerfile: Path, sources: list[str]) -> Path:
        """The nearest folder that has all that is copied. For `COPY .`, that is more than recipes."""

        def fits(folder: Path) -> bool:
            inside = [path for path in self.survey.files if path.parent == folder or folder == dockerfile.parent]
            has_content = any(path.is_relative_to(folder) and not _RECIPE.search(path.name) for path in inside)
            is_enough = has_content or set(sources) != {"."} or folder == Path()
            return is_enough and all(
                source == "." or any((self.survey.root / folder).glob(source)) for source in sources
            )

        if not (found := next(filter(fits, dockerfile.parents), None)):
            self.doubts.append(f"{dockerfile} copies files that are not here. Make them before `up`, or set `context`.")
        return found or Path()

    def _argument(self, name: str, dockerfile: Path) -> str:
        """A value that the Dockerfile leaves to `make`."""
        beside = [path for path in self.survey.files if path.parent in dockerfile.parents]
        for file in reversed([path for path in beside if path.name == "Makefile" or path.suffix == ".mk"]):
            if found := re.search(rf"^{name}\s*[?:]?=[ \t]*([^\s$#]+)\s*$", self.survey.text(file), re.MULTILINE):
                self.chosen.append(f"the build argument {name}, from {file}")
                return found[1]
        self.doubts.append(f"{dockerfile} needs the build argument {name}. Fill it in under `args`.")
        return ""


def _from_stacks(path: Path) -> str:
    return os.path.relpath(path, _STACKS)


def _copied(instructions: list[tuple[str, str]]) -> Iterator[str]:
    sources = (source for name, text in instructions if name in ("COPY", "ADD") for source in copied(name, text))
    plain = (source for source in sources if not re.search(r"\$|://|\*\*", source))
    return (os.path.normpath(f"/{source}").lstrip("/") or "." for source in plain)


def _required(instructions: list[tuple[str, str]]) -> list[str]:
    """The arguments that a FROM needs, and that have no real default."""
    bases = " ".join(re.sub(r"--\S+", "", text) for name, text in instructions if name == "FROM")
    declared = [text.partition("=") for name, text in instructions if name == "ARG"]
    defaults = {name.strip(): default.strip("\"' ") for name, _, default in reversed(declared)}
    used = dict.fromkeys(re.findall(r"\$\{?(\w+)\b(?!:)", bases) + re.findall(r"\$(\w+):", bases))
    return [
        name
        for name in used
        if defaults.get(name) in ("", "undefined") and not re.match("TARGET|BUILD(OS|AR|PL)", name)
    ]


def _action() -> str:
    """This release as an action, if pip installed it from GitHub."""
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("testbed").read_text("direct_url.json") or "{}")
        found = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
        if found and (commit := dig(origin, "vcs_info.commit_id")):
            return f"{found[1]}@{commit}"
    return _NO_ACTION


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        return file.write(text) > 0
    return False


def _section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def write(checkout: Path) -> list[str]:
    """Returns what to tell the user."""
    if not checkout.is_dir():
        raise Refusal(f"{checkout} is not a folder. Give your project's top folder.")
    survey = Survey(checkout.resolve())
    for folder in (_STACKS, *_WORKFLOW.parents):
        if os.path.lexists(survey.root / folder) and not (survey.root / folder).is_dir():
            raise Refusal(f"{checkout / folder} is in the way: it has to be a folder. Move it.")
    draft, action, name = _Draft(survey), _action(), survey.name
    config = {f"testbed:{key}": value for key, value in draft.settings().items()}
    stack = (
        f"# testbed up {name} --stacks {_STACKS}\n# Paths start at this folder.\n{yamlfile.dump({'config': config})}"
    )
    stack_file = _STACKS / f"Pulumi.{name}.yaml"
    texts = {stack_file: stack, _WORKFLOW: _WORKFLOW_TEXT.format(action=action, stack=name, folder=_STACKS)}
    written = [path for path, text in texts.items() if _create(survey.root / path, text)]
    chosen, doubts = (draft.chosen, draft.doubts) if stack_file in written else ([], [])
    if _WORKFLOW in written:
        doubts.append(f"In {_WORKFLOW}, give `command` your tests. They must use the cluster that KUBECONFIG names.")
        if action == _NO_ACTION:
            doubts.append(f"In {_WORKFLOW}, replace {_NO_ACTION} with testbed's repository and a commit.")
        if any((folder / ".git").exists() for folder in survey.root.parents) and not (survey.root / ".git").exists():
            doubts.append("GitHub reads workflows only at the repository's top. Move it there, and mend its paths.")
    flags = f"{name} --stacks {shlex.quote(str(checkout / _STACKS))}"
    return [
        *(f"Wrote {path}" if path in written else f"Kept {path}, which exists already" for path in texts),
        *_section("Chosen:", [f"- {line}" for line in chosen]),
        *_section("To check:", [f"- {line}" for line in doubts]),
        *_section("Next:", [f"testbed check {flags}", f"testbed up {flags}"]),
    ]
